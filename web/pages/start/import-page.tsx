import { useNavigate } from 'react-router';
import { deleteDataset } from '../../../src/api/datasets.ts';
import { importLabels } from '../../../src/api/labels.ts';
import { useEndpointMutation } from '../../service/queries.ts';
import { useOverview } from '../../service/use-overview.ts';
import { Checkbox, Field } from '../../ui/controls.tsx';
import { formatCount } from '../../ui/format.ts';
import { createSubmitHandler, getFormText } from '../../ui/forms.ts';
import { Card, PageHead } from '../../ui/page.tsx';
import { ErrorNotice, Loading, Notice } from '../../ui/states.tsx';
import { AutoLabelCard, DuplicatesCard } from './dataset-cards.tsx';
import { ImportPanel } from './import-panel.tsx';
import { clearImportStatus } from './upload.ts';

function LabelImport({ dataset }: { dataset: string }) {
  const labelImport = useEndpointMutation(importLabels);
  function uploadLabels(input: HTMLInputElement): void {
    const [file] = input.files ?? [];
    if (file) labelImport.mutate({ params: { dataset }, query: { filename: file.name }, upload: file });
    // So that the same file can be chosen again once it is corrected.
    input.value = '';
  }
  return (
    <Card title="Labels">
      <Field
        label="A filled-in audit sheet, or label rows as CSV, .xlsx, Parquet or JSON Lines"
        hint="Rows have trajectory, taxonomy, unit, label and rater. A new rater is a person unless rater_kind says model."
      >
        <input type="file" onChange={({ target }) => uploadLabels(target)} />
      </Field>
      {labelImport.isPending && <Loading>Storing</Loading>}
      <ErrorNotice error={labelImport.error} />
      {labelImport.isSuccess && <Notice>Stored {formatCount(labelImport.data.stored, 'label')}.</Notice>}
    </Card>
  );
}

function DatasetDeletion({ dataset }: { dataset: string }) {
  const navigate = useNavigate();
  const deletion = useEndpointMutation(deleteDataset, () => {
    clearImportStatus();
    return navigate('/', { flushSync: true });
  });
  function confirmDeletion(form: FormData): void {
    if (getFormText(form, 'name') !== dataset) return;
    deletion.mutate({ params: { dataset }, query: { delete_labels: form.has('labels') } });
  }
  return (
    <details className="card">
      <summary>Delete this dataset</summary>
      <form className="stack" onSubmit={createSubmitHandler(confirmDeletion)}>
        <Field label={`Type "${dataset}" to delete its runs, labels and audits permanently`}>
          <input
            name="name"
            required
            autoComplete="off"
            onChange={({ target }) => target.setCustomValidity(target.value === dataset ? '' : 'This is not its name.')}
          />
        </Field>
        <Checkbox name="labels">Also its human labels</Checkbox>
        <ErrorNotice error={deletion.error} />
        <button type="submit" className="button danger" disabled={deletion.isPending}>
          Delete
        </button>
      </form>
    </details>
  );
}

export function Component() {
  const { dataset } = useOverview();
  return (
    <div className="stack narrow">
      <PageHead
        title="Import"
        about="A run that is already stored is not added again, and a grown log extends its run."
      />
      <ImportPanel dataset={dataset} />
      <DuplicatesCard dataset={dataset} />
      <LabelImport dataset={dataset} />
      <AutoLabelCard dataset={dataset} />
      <DatasetDeletion dataset={dataset} />
    </div>
  );
}
