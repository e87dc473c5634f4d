import { Link } from 'react-router';
import { listDatasets } from '../../../src/api/datasets.ts';
import type { EndpointResponse } from '../../../src/api/endpoint.ts';
import { examplesDataset, loadExamples } from '../../../src/api/import.ts';
import { useEndpoint, useEndpointMutation, useSuspenseEndpoint } from '../../service/queries.ts';
import { buildDatasetPath, useQueryParams } from '../../service/url.ts';
import { TextFilter } from '../../ui/controls.tsx';
import { formatDateTime, formatNumber, formatShare } from '../../ui/format.ts';
import { Card, PageHead } from '../../ui/page.tsx';
import { ErrorNotice, QueryResult } from '../../ui/states.tsx';
import { ImportPanel } from './import-panel.tsx';
import { ImportSummary } from './import-summary.tsx';
import { toImportReport } from './upload.ts';

const limit = 100;

function DatasetTable({ datasets, next }: EndpointResponse<typeof listDatasets>) {
  if (datasets.length === 0) return <p className="faint">No dataset has such a name.</p>;
  return (
    <table className="plain" aria-label="Datasets">
      {next && <caption>Only the first {limit} are listed. Search for the others.</caption>}
      <thead>
        <tr>
          <th>Name</th>
          <th className="numeric">Runs</th>
          <th className="numeric">Settings</th>
          <th className="numeric">Resolved, where known</th>
          <th className="numeric">Created</th>
        </tr>
      </thead>
      <tbody>
        {datasets.toReversed().map(({ name, runs, settings, resolved, unresolved, created_at }) => (
          <tr key={name}>
            <th scope="row">
              <Link to={buildDatasetPath(name)}>{name}</Link>
            </th>
            <td className="numeric">{formatNumber(runs)}</td>
            <td className="numeric">{formatNumber(settings)}</td>
            <td className="numeric">
              {formatShare(resolved + unresolved > 0 ? resolved / (resolved + unresolved) : null)}
            </td>
            <td className="numeric faint">{formatDateTime(created_at)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Datasets() {
  const view = useQueryParams();
  const search = view.get('search');
  const filter = (
    <TextFilter
      aria-label="Search datasets"
      placeholder="Search"
      value={search}
      onChange={(text) => view.set({ search: text })}
    />
  );
  return (
    <Card title="Datasets" actions={filter}>
      <QueryResult call={useEndpoint(listDatasets, { query: { limit, search } })}>
        {(response) => <DatasetTable {...response} />}
      </QueryResult>
    </Card>
  );
}

function suggestDatasetName(existingNames: string[]): string {
  for (let number = 1; ; number++) if (!existingNames.includes(`study-${number}`)) return `study-${number}`;
}

export function Component() {
  const names = useSuspenseEndpoint(listDatasets, { query: { limit } }).datasets.map(({ name }) => name);
  const examples = useEndpointMutation(loadExamples);
  return (
    <div className="stack narrow">
      <PageHead title="See what your agents did" about="Label every step, audit the labels, and compare settings.">
        <button
          type="button"
          className={names.length === 0 ? 'button primary' : 'button'}
          disabled={examples.isPending}
          onClick={() => examples.mutate({})}
        >
          Load the examples
        </button>
      </PageHead>
      <ErrorNotice error={examples.error} />
      {examples.isSuccess && <ImportSummary dataset={examplesDataset} report={toImportReport(examples.data)} />}
      {names.length > 0 && <Datasets />}
      <ImportPanel suggestedName={suggestDatasetName(names)} />
    </div>
  );
}
