import { FolderOpen, SearchX } from 'lucide-react';
import { useState } from 'react';
import { Link } from 'react-router';
import { browseRuns } from '../../../src/api/browse.ts';
import { exportLabels } from '../../../src/api/labels.ts';
import { dataTableFormats, dataTableNames, exportDataTable } from '../../../src/api/reports.ts';
import { Legend } from '../../labels/label.tsx';
import { toTaxonomyOption } from '../../labels/taxonomies.ts';
import { useEndpoint } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';
import { buildDatasetPath, useQueryParams } from '../../service/url.ts';
import { listRaterNames, useOverview } from '../../service/use-overview.ts';
import { ToolbarSelect } from '../../ui/controls.tsx';
import { Download } from '../../ui/download.tsx';
import { formatCount, formatHeading } from '../../ui/format.ts';
import { PageHead } from '../../ui/page.tsx';
import { EmptyState, Notice, QueryResult } from '../../ui/states.tsx';
import { LabellingNotice } from '../jobs/labelling-notice.tsx';
import { isFiltered, pageSize, RunFilters, useRunQuery } from './run-filters.tsx';
import { RunTable } from './run-table.tsx';

/** Downloads the runs that match `where` as flat tables. */
function TableDownloads({ dataset, where }: { dataset: string; where: string[] }) {
  const [format, setFormat] = useState<(typeof dataTableFormats)[number]>('csv');
  return (
    <>
      {dataTableNames.map((table) => (
        <Download
          key={table}
          filename={`${table}.${format}`}
          load={() =>
            createSessionClient().send(exportDataTable, { params: { dataset, table }, query: { where, format } })
          }
        >
          {formatHeading(table)} table
        </Download>
      ))}
      <ToolbarSelect
        label="Table format"
        value={format}
        options={dataTableFormats}
        onChange={(value) => setFormat(value as typeof format)}
      />
    </>
  );
}

export function RunsPage() {
  const { set } = useQueryParams();
  const { dataset, automatedRaters, taxonomies } = useOverview();
  const query = useRunQuery();
  const params = { dataset };
  const firstPage = useEndpoint(browseRuns, { params, query: { ...query, offset: 0, limit: pageSize } });
  const { total, rater, subagents = 0, unlabelled = 0 } = firstPage.data ?? {};
  const subagentNote = subagents > 0 && `, including ${formatCount(subagents, 'subagent run')} that reports leave out`;

  const stripTaxonomies = taxonomies.filter(({ unit }) => unit !== 'run');
  const shown = stripTaxonomies.filter(({ id }) => id === (query.taxonomy ?? id));
  const raters = listRaterNames(automatedRaters.filter(({ taxonomy }) => shown.some(({ id }) => id === taxonomy)));
  return (
    <>
      <PageHead
        title="Runs"
        about={
          <span role="status">
            {total !== undefined && formatCount(total, 'run')}
            {subagentNote}
          </span>
        }
      >
        {stripTaxonomies.length > 1 && (
          <ToolbarSelect
            label="Taxonomy"
            none="Each run's own"
            value={query.taxonomy}
            options={stripTaxonomies.map(toTaxonomyOption)}
            onChange={(taxonomy) => set({ taxonomy, rater: '' })}
          />
        )}
        {raters.length > 0 && (
          <ToolbarSelect
            label="Labels by"
            value={query.rater ?? rater ?? ''}
            options={raters}
            onChange={(name) => set({ rater: name, disputed: '', against: '' })}
          />
        )}
        {taxonomies.length > 0 && (
          <Download
            filename="labels.csv"
            load={() => createSessionClient().send(exportLabels, { params, query: { format: 'csv' } })}
          >
            All labels
          </Download>
        )}
        <TableDownloads dataset={dataset} where={query.where} />
      </PageHead>
      <LabellingNotice />
      <RunFilters query={query} shownRater={rater} />
      {unlabelled > 0 && (
        <Notice tone="warn">
          {formatCount(unlabelled, 'run')} could not be searched, because {unlabelled === 1 ? 'it has' : 'they have'} no
          labels
          {rater && ` from ${rater}`}. <Link to={buildDatasetPath(dataset, 'jobs')}>Label runs</Link>
        </Notice>
      )}
      <QueryResult call={firstPage}>
        {(page) =>
          page.total > 0 ? (
            <>
              <div className="row legends">
                {shown.map((taxonomy) => (
                  <Legend key={taxonomy.id} taxonomy={taxonomy} />
                ))}
                {page.runs.some(({ strip }) => strip?.disputed.length) && (
                  <span className="strip-key">Another rater disagrees</span>
                )}
              </div>
              <RunTable query={query} firstPage={page} />
            </>
          ) : isFiltered(query) ? (
            <EmptyState
              icon={SearchX}
              title={unlabelled > 0 ? 'No labelled run matches' : 'No run passes these filters'}
            />
          ) : (
            <EmptyState icon={FolderOpen} title="This dataset has no runs">
              <Link className="button primary" to={buildDatasetPath(dataset, 'import')}>
                Import runs
              </Link>
            </EmptyState>
          )
        }
      </QueryResult>
    </>
  );
}
