import { useMutation } from '@tanstack/react-query';
import { LoaderCircle } from 'lucide-react';
import { useState } from 'react';
import type { EndpointInput } from '../../../src/api/client.ts';
import { createJob, estimateJob } from '../../../src/api/jobs.ts';
import { toTaxonomyOption, useTaxonomies } from '../../labels/taxonomies.ts';
import { useEndpointMutation } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';
import { useDataset, useQueryParams } from '../../service/url.ts';
import { Checkbox, Field, Options, Toggles } from '../../ui/controls.tsx';
import { createSubmitHandler, getFormNumber, getFormText } from '../../ui/forms.ts';
import { Card } from '../../ui/page.tsx';
import { ErrorNotice } from '../../ui/states.tsx';
import { WhereFilters } from '../../ui/where-filters.tsx';
import { EstimateSummary, ModelFields, parseModelOptions } from './model-fields.tsx';

type JobBody = EndpointInput<typeof createJob>['body'];

const judges = {
  rules: { name: 'Rules', about: 'Reads each command and tool call. Free, and calls no model.' },
  llm: { name: 'Model', about: 'A language model labels every unit.' },
  cascade: {
    name: 'Cascade',
    about: 'Keeps the labels of rules that a sample shows to agree with the model. The model labels the rest.',
  },
};
type Judge = keyof typeof judges;

/** A model job is created from the request that was estimated; any change to the form discards the estimate. */
export function NewJob() {
  const dataset = useDataset();
  // A link names a custom taxonomy, which only a model can label.
  const linkedTaxonomy = useQueryParams().get('taxonomy');
  const [judge, setJudge] = useState<Judge>(linkedTaxonomy ? 'llm' : 'rules');
  const [where, setWhere] = useState<string[]>([]);
  const estimateMutation = useMutation({
    mutationFn: (body: JobBody) => createSessionClient().call(estimateJob, { body }),
  });
  const createMutation = useEndpointMutation(createJob, estimateMutation.reset);
  const usesModel = judge !== 'rules';

  function submitForm(form: FormData): void {
    const body = {
      dataset,
      judge,
      where,
      taxonomy: getFormText(form, 'taxonomy'),
      min_agreement: getFormNumber(form, 'min_agreement'),
      ...(usesModel && { ...parseModelOptions(form), rationales: form.has('rationales') || undefined }),
    };
    // Submitting only estimates a paid job, so neither a repeated Enter nor a double click can start it.
    if (usesModel) estimateMutation.mutate(body);
    else createMutation.mutate({ body });
  }
  function discardEstimate(): void {
    estimateMutation.reset();
    createMutation.reset();
  }

  return (
    <Card title="New job">
      <form className="stack" onSubmit={createSubmitHandler(submitForm)} onChange={discardEstimate}>
        <Toggles
          label="Judge"
          pressed={[judge]}
          options={Object.entries(judges).map(([value, { name }]) => ({ value, name }))}
          onChange={(value) => {
            setJudge(value as Judge);
            discardEstimate();
          }}
        />
        <small>{judges[judge].about}</small>
        <Field label="Taxonomy">
          <select name="taxonomy" defaultValue={linkedTaxonomy}>
            <Options
              of={[{ value: '', name: 'Those of each kind of run' }, ...useTaxonomies().map(toTaxonomyOption)]}
            />
          </select>
        </Field>
        <div className="row" role="group" aria-label="Runs to label">
          <WhereFilters
            byOutcome
            where={where}
            onChange={(filters) => {
              setWhere(filters);
              discardEstimate();
            }}
          />
        </div>
        {usesModel && <ModelFields />}
        {usesModel && <Checkbox name="rationales">Ask for a reason with each label</Checkbox>}
        {judge === 'cascade' && (
          <Field label="Minimum agreement with the model">
            <input name="min_agreement" type="number" min={0.5} max={1} step="any" placeholder="0.95" />
          </Field>
        )}
        <button
          type="submit"
          className={estimateMutation.isSuccess ? 'button' : 'button primary'}
          disabled={createMutation.isPending}
        >
          {(estimateMutation.isPending || createMutation.isPending) && <LoaderCircle className="spin" />}
          {usesModel ? 'Estimate the cost' : 'Start the job'}
        </button>
        {estimateMutation.isSuccess && (
          <>
            <EstimateSummary estimate={estimateMutation.data} />
            <button
              type="button"
              className="button primary"
              disabled={createMutation.isPending}
              onClick={() => createMutation.mutate({ body: estimateMutation.variables })}
            >
              Start the job
            </button>
          </>
        )}
        <ErrorNotice error={estimateMutation.error ?? createMutation.error} />
      </form>
    </Card>
  );
}
