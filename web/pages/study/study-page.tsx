import { getReport, getReportFile } from '../../../src/api/reports.ts';
import { formatSettingValue } from '../../../src/charts/setting-text.ts';
import { useEndpoint } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';
import { useDataset, useQueryParams } from '../../service/url.ts';
import { useOverview } from '../../service/use-overview.ts';
import { ToolbarSelect } from '../../ui/controls.tsx';
import { Download } from '../../ui/download.tsx';
import { formatCount, formatHeading } from '../../ui/format.ts';
import { GroupBy } from '../../ui/group-by.tsx';
import { PageHead } from '../../ui/page.tsx';
import { QueryResult } from '../../ui/states.tsx';
import { WhereFilters } from '../../ui/where-filters.tsx';
import { LabellingNotice } from '../jobs/labelling-notice.tsx';
import { Sections } from './sections.tsx';
import { IgnoreToggles, RaterSelect, RemedyButton, useStudyQuery } from './study-controls.tsx';

function BaselineChoice() {
  const view = useQueryParams();
  const options = useOverview().varying.flatMap(({ key, values }) =>
    values.map((value) => ({
      value: `${key}=${value}`,
      name: `${formatHeading(key)}: ${formatSettingValue(key, value)}`,
    })),
  );
  return (
    <ToolbarSelect
      label="Baseline"
      none="Automatic"
      value={view.get('compare')}
      options={options}
      onChange={(compare) => view.set({ compare })}
    />
  );
}

export function Component() {
  const view = useQueryParams();
  const dataset = useDataset();
  const query = { ...useStudyQuery(), by: view.all('by'), compare: view.all('compare') };
  const report = useEndpoint(getReport, { params: { dataset }, query });
  const loadFile = (file: string) => createSessionClient().send(getReportFile, { params: { dataset, file }, query });
  const { data } = report;
  return (
    <>
      <PageHead
        title="Study"
        about={
          data &&
          `${formatCount(data.runs, 'run')} in ${formatCount(data.rows.length, 'setting')}${data.child_runs > 0 ? `; ${formatCount(data.child_runs, 'subagent run')} left out` : ''}`
        }
      >
        <RaterSelect />
        <Download filename="report.html" load={() => loadFile('report.html')}>
          Whole report
        </Download>
      </PageHead>
      <LabellingNotice />
      <div className="row">
        <GroupBy by={query.by.length > 0 ? query.by : (data?.by ?? [])} onChange={(by) => view.set({ by })} />
        <WhereFilters where={query.where} onChange={(where) => view.set({ where })} />
        {(view.get('section') === 'comparisons' || query.compare.length > 0) && (
          <>
            <BaselineChoice />
            <IgnoreToggles comparedKey={query.compare[0]?.split('=')[0]} />
          </>
        )}
      </div>
      <QueryResult call={report}>{(response) => <Sections report={response} loadFile={loadFile} />}</QueryResult>
      <RemedyButton error={report.error} />
    </>
  );
}
