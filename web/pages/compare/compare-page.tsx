import { GitCompareArrows } from 'lucide-react';
import { Link } from 'react-router';
import { type Comparisons, getComparisons, type TaskDifference } from '../../../src/api/compare.ts';
import { formatChange, formatInterval, formatList, formatValue } from '../../../src/charts/format.ts';
import { formatCoverage } from '../../../src/charts/rows.ts';
import { formatSettingValue } from '../../../src/charts/setting-text.ts';
import {
  buildBehaviourTables,
  buildGapTables,
  type ExplainedComparison,
  formatEnding,
  listExplainedComparisons,
} from '../../../src/charts/tables/explanation-tables.ts';
import { buildComparisonTables } from '../../../src/charts/tables/index.ts';
import { useEndpoint } from '../../service/queries.ts';
import { buildDatasetPath, useDataset, useQueryParams } from '../../service/url.ts';
import { useOverview } from '../../service/use-overview.ts';
import { type Option, TextFilter, ToolbarSelect } from '../../ui/controls.tsx';
import { formatCount, formatHeading } from '../../ui/format.ts';
import { Card, PageHead, Scroller } from '../../ui/page.tsx';
import { EmptyState, QueryResult } from '../../ui/states.tsx';
import { WhereFilters } from '../../ui/where-filters.tsx';
import { LabellingNotice } from '../jobs/labelling-notice.tsx';
import { ReportTable } from '../study/report-table.tsx';
import { Cautions, IgnoreToggles, RaterSelect, RemedyButton, useStudyQuery } from '../study/study-controls.tsx';

function TaskList({ title, about, tasks }: { title: string; about: string; tasks: TaskDifference[] }) {
  const dataset = useDataset();
  return (
    <Card title={`${title}: ${formatCount(tasks.length, 'task')}`} about={about}>
      {tasks.length > 0 && (
        <Scroller label={title}>
          <table className="plain" aria-label={title}>
            <thead>
              <tr>
                <th>Task</th>
                <th>Losing run</th>
                <th className="numeric">Points</th>
              </tr>
            </thead>
            <tbody>
              {tasks.map(({ task, baseline_run, value_run, ending, difference }) => (
                <tr key={task}>
                  <td>
                    <Link to={buildDatasetPath(dataset, 'compare/runs', { left: baseline_run, right: value_run })}>
                      {task}
                    </Link>
                  </td>
                  <td>{formatEnding(ending)}</td>
                  <td className="numeric">{formatChange(difference, 'points')}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </Scroller>
      )}
    </Card>
  );
}

function Explanation({ comparison }: { comparison: ExplainedComparison }) {
  const { success, title, baselineName, valueName, also_differs } = comparison;
  const [value, baseline] = [success.value, success.baseline].map((rate) => formatValue(rate, 'percent'));
  return (
    <>
      <Card title={title} about={also_differs.length > 0 && `The runs also differ in ${formatList(also_differs)}.`}>
        {success.n > 0 ? (
          <p>
            <b className="headline">{formatChange(success.difference, 'points')} points</b>{' '}
            {formatInterval(success.ci95, 'points')}: {value} against {baseline} on{' '}
            {formatCount(success.n, 'paired task')}, adjusted p {formatValue(success.p_adjusted, 'p')}
            {!success.significant && ', not significant'}.
          </p>
        ) : (
          <p>No task has a known outcome on both sides.</p>
        )}
      </Card>
      <div className="halves">
        {buildGapTables(comparison).map((table) => (
          <ReportTable key={table.id} table={table} />
        ))}
      </div>
      {success.n > 0 && (
        <div className="halves task-lists">
          <TaskList
            title="Won"
            about={`Where ${valueName} did better. A task opens both runs.`}
            tasks={comparison.won_tasks}
          />
          <TaskList title="Lost" about={`Where ${baselineName} did better.`} tasks={comparison.lost_tasks} />
        </div>
      )}
      <div className="halves wide-tables">
        {buildBehaviourTables(comparison).map((table) => (
          <ReportTable key={table.id} table={table} />
        ))}
      </div>
    </>
  );
}

function ComparisonResults({ response }: { response: Comparisons }) {
  const view = useQueryParams();
  const comparisons = listExplainedComparisons(response.families);
  const selected = comparisons.find(({ title }) => title === view.get('comparison')) ?? comparisons[0];
  return (
    <>
      <Cautions cautions={response.cautions} />
      {comparisons.length > 1 && (
        <div className="row">
          <ToolbarSelect
            label="Comparison"
            value={selected?.title}
            options={comparisons.map(({ title }) => title)}
            onChange={(comparison) => view.set({ comparison })}
          />
        </div>
      )}
      {selected && <Explanation comparison={selected} />}
      {buildComparisonTables({ ...response, sources: [] }).map((table) => (
        <ReportTable key={table.id} table={table} />
      ))}
      <p className="faint small">{response.sources.map(formatCoverage).join('. ')}</p>
    </>
  );
}

/** The keys that can differ between two runs of one task, with their values where those are known. */
function useComparableKeys(): Map<string, Option[]> {
  const { varying, keys, taxonomies } = useOverview();
  const settingKeys = varying.filter(({ key }) => key !== 'benchmark');
  const valuesByKey = new Map<string, Option[]>(
    settingKeys.map(({ key, values }) => [
      key,
      values.map((value) => ({ value: String(value), name: formatSettingValue(key, value) })),
    ]),
  );
  valuesByKey.set('outcome', ['unresolved', 'resolved']).set('stop_reason', []).set('trial', []);
  for (const { key } of keys.filter(({ key, source }) => source === 'rater' && !key.includes('~'))) {
    const labels = taxonomies.find(({ id }) => id.replaceAll('-', '_') === key)?.labels ?? [];
    valuesByKey.set(
      key,
      labels.map(({ symbol }) => symbol),
    );
  }
  return valuesByKey;
}

export function Component() {
  const view = useQueryParams();
  const dataset = useDataset();
  const valuesByKey = useComparableKeys();
  const by = view.get('by') ?? valuesByKey.keys().next().value;
  const values = valuesByKey.get(by ?? '') ?? [];
  const baseline = view.get('baseline') ?? (typeof values[0] === 'object' ? values[0].value : values[0]);
  const query = { ...useStudyQuery(), by, baseline };
  const call = useEndpoint(getComparisons, { params: { dataset }, query }, { enabled: baseline !== undefined });
  const setBaseline = (value: string) => view.set({ by, baseline: value, comparison: '' });
  return (
    <>
      <PageHead title="Compare">
        <RaterSelect />
      </PageHead>
      <LabellingNotice />
      <div className="row">
        <ToolbarSelect
          label="Compare by"
          value={by}
          options={[...valuesByKey.keys()].map((key) => ({ value: key, name: formatHeading(key) }))}
          onChange={(key) => view.set({ by: key, baseline: '', comparison: '' })}
        />
        {values.length > 0 ? (
          <ToolbarSelect label="Baseline" value={baseline} options={values} onChange={setBaseline} />
        ) : (
          <TextFilter aria-label="Baseline" placeholder="Baseline value" value={baseline} onChange={setBaseline} />
        )}
        <IgnoreToggles comparedKey={by} />
        <WhereFilters where={query.where} onChange={(where) => view.set({ where })} />
      </div>
      {baseline === undefined ? (
        <EmptyState icon={GitCompareArrows} title="Enter a baseline value" />
      ) : (
        <QueryResult call={call}>{(response) => <ComparisonResults response={response} />}</QueryResult>
      )}
      <RemedyButton error={call.error} />
    </>
  );
}
