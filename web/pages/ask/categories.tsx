import { useMutation } from '@tanstack/react-query';
import { LoaderCircle } from 'lucide-react';
import { Link } from 'react-router';
import type { EndpointInput } from '../../../src/api/client.ts';
import { type AnswerSource, proposeCategories } from '../../../src/api/questions.ts';
import { addTaxonomy } from '../../../src/api/taxonomies.ts';
import { useEndpointMutation } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';
import { buildDatasetPath, useDataset } from '../../service/url.ts';
import { Field } from '../../ui/controls.tsx';
import { formatCount } from '../../ui/format.ts';
import { createSubmitHandler, getFormText } from '../../ui/forms.ts';
import { Card } from '../../ui/page.tsx';
import { ErrorNotice, Notice } from '../../ui/states.tsx';

/** Proposes categories for the text answers or causes of `source`, and saves the edited file as a taxonomy. */
export function Categories({ source }: { source: AnswerSource }) {
  const dataset = useDataset();
  const save = useEndpointMutation(addTaxonomy);
  const proposal = useMutation({
    mutationFn: (input: EndpointInput<typeof proposeCategories>) =>
      createSessionClient().call(proposeCategories, input),
    onSuccess: () => save.reset(),
  });
  const propose = (form: FormData) =>
    proposal.mutate({ params: { dataset }, body: { ...source, model: getFormText(form, 'model') ?? '' } });
  const saveFile = (form: FormData) =>
    save.mutate({ query: { filename: 'categories.yaml' }, upload: new Blob([getFormText(form, 'file') ?? '']) });

  return (
    <Card title="Categories" about="A model reads up to 300 of these answers in one request, and proposes categories.">
      <form className="row" onSubmit={createSubmitHandler(propose)}>
        <input
          name="model"
          aria-label="Model for the categories"
          placeholder="Model name"
          required
          spellCheck={false}
        />
        <button type="submit" className="button" disabled={proposal.isPending}>
          {proposal.isPending && <LoaderCircle className="spin" />} Propose categories
        </button>
      </form>
      {proposal.data && (
        <form
          key={proposal.data.file}
          className="stack"
          onSubmit={createSubmitHandler(saveFile)}
          onChange={() => save.reset()}
        >
          <Field
            label="Taxonomy file"
            hint={`From ${formatCount(proposal.data.texts_read, 'answer')}, for ${proposal.data.spent}. Edit it freely.`}
          >
            <textarea
              name="file"
              className="category-file"
              rows={14}
              spellCheck={false}
              defaultValue={proposal.data.file}
            />
          </Field>
          <button type="submit" className="button primary" disabled={save.isPending}>
            Save as a taxonomy
          </button>
        </form>
      )}
      {save.data && (
        <Notice>
          Saved as <code>{save.data.id}</code>.{' '}
          <Link to={buildDatasetPath(dataset, 'jobs', { taxonomy: save.data.id })}>Label the runs with it</Link>
        </Notice>
      )}
      <ErrorNotice error={proposal.error ?? save.error} />
    </Card>
  );
}
