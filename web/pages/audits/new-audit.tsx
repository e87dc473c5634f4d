import { useState } from 'react';
import { type AuditDesign, createAudit } from '../../../src/api/audits.ts';
import { toTaxonomyOption, useTaxonomies } from '../../labels/taxonomies.ts';
import { useEndpointMutation } from '../../service/queries.ts';
import { useOverview } from '../../service/use-overview.ts';
import { Field, Options, Toggles } from '../../ui/controls.tsx';
import { createSubmitHandler, getFormList, getFormNumber, getFormText } from '../../ui/forms.ts';
import { Card } from '../../ui/page.tsx';
import { ErrorNotice } from '../../ui/states.tsx';
import { WhereFilters } from '../../ui/where-filters.tsx';
import type { AnnotatorToken } from './audit-card.tsx';

const designs = {
  units: { name: 'Scattered steps', size: 300, about: 'Steps from many runs give the most precision for each label.' },
  runs: { name: 'Whole runs', size: 30, about: 'Every step of each run that is drawn, in order.' },
};

export function NewAudit({ onCreated }: { onCreated: (audit: string, signIns: AnnotatorToken[]) => void }) {
  const { dataset, taxonomies: labelled } = useOverview();
  const [design, setDesign] = useState<AuditDesign>('units');
  const [where, setWhere] = useState<string[]>([]);
  const creation = useEndpointMutation(createAudit, ({ id, tokens }) => onCreated(id, tokens));

  function submitAudit(form: FormData): void {
    const body = {
      people: getFormList(form, 'people'),
      name: getFormText(form, 'name'),
      taxonomy: getFormText(form, 'taxonomy'),
      size: getFormNumber(form, 'size'),
      overlap: (getFormNumber(form, 'overlap') ?? 0) / 100,
      seed: getFormNumber(form, 'seed'),
    };
    creation.mutate({ params: { dataset }, body: { ...body, design, where } });
  }

  return (
    <Card title="New audit">
      <form className="stack" onSubmit={createSubmitHandler(submitAudit)}>
        <Field label="People" hint="Names, with commas between them.">
          <input name="people" required />
        </Field>
        <Field label="Taxonomy">
          <select name="taxonomy" defaultValue={labelled[0]?.id}>
            <Options of={useTaxonomies().map(toTaxonomyOption)} />
          </select>
        </Field>
        <Toggles
          label="Design"
          pressed={[design]}
          options={Object.entries(designs).map(([value, { name }]) => ({ value, name }))}
          onChange={(value) => setDesign(value as AuditDesign)}
        />
        <small>{designs[design].about} Each setting gets an equal part.</small>
        <div className="fields">
          <Field label="How many">
            <input name="size" type="number" min={1} placeholder={String(designs[design].size)} />
          </Field>
          <Field label="Labelled by all, %">
            <input name="overlap" type="number" min={0} max={100} required defaultValue={20} />
          </Field>
        </div>
        <div className="fields">
          <Field label="Audit name">
            <input name="name" maxLength={100} placeholder="Optional" />
          </Field>
          <Field label="Seed">
            <input name="seed" type="number" min={0} placeholder="Random" />
          </Field>
        </div>
        <div className="row" role="group" aria-label="Runs to draw from">
          <WhereFilters where={where} onChange={setWhere} />
        </div>
        <ErrorNotice error={creation.error} />
        <button type="submit" className="button primary" disabled={creation.isPending}>
          Draw the sample
        </button>
      </form>
    </Card>
  );
}
