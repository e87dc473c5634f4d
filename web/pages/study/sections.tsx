import { ChartNoAxesColumn } from 'lucide-react';
import { useMemo } from 'react';
import type { Report } from '../../../src/api/reports.ts';
import type { Chart } from '../../../src/charts/figures/chart.ts';
import { buildReportCharts } from '../../../src/charts/figures/index.ts';
import { formatEstimate } from '../../../src/charts/format.ts';
import { formatKappaWeighting } from '../../../src/charts/rows.ts';
import { buildReportTables, type ReportTableData } from '../../../src/charts/tables/index.ts';
import { useQueryParams } from '../../service/url.ts';
import { Toggles } from '../../ui/controls.tsx';
import { Figure } from '../../ui/figure.tsx';
import { formatHeading, formatNumber } from '../../ui/format.ts';
import { Card, DescriptionList } from '../../ui/page.tsx';
import { EmptyState } from '../../ui/states.tsx';
import { type LoadReportFile, ReportTable } from './report-table.tsx';
import { Cautions } from './study-controls.tsx';

/** Empty-state text of each section. */
const sections = {
  profiles: 'Profiles need labelled turns or actions.',
  measures: 'No run passes these filters.',
  comparisons: 'Choose a baseline. Runs are paired when they share a task and every other setting key.',
  shares: 'Shares need labels.',
  methods: '',
};
type Section = keyof typeof sections;

const sectionByChartKind: Record<Chart['kind'], Section> = {
  profile: 'profiles',
  success: 'measures',
  window: 'measures',
  comparison: 'comparisons',
  shares: 'shares',
  stages: 'shares',
  confusion: 'methods',
  kappa: 'methods',
};

function getTableSection({ id }: ReportTableData): Section {
  return id.startsWith('compare-') ? 'comparisons' : id.startsWith('shares-') ? 'shares' : 'measures';
}

/** Shows each taxonomy's rater, coverage and audit status. */
function Sources({ sources, audits }: Report) {
  const facts = sources.map(({ taxonomy, title, rater, labelled, units }) => {
    const audit = audits.find((entry) => entry.taxonomy === taxonomy);
    const against = audit?.raters.every(({ kind }) => kind === 'human') ? 'people' : 'a model';
    const { kappa = null, ci95 = null } = audit?.agreement ?? {};
    const check = audit
      ? `κ ${formatEstimate(kappa, ci95, 'fine')}${formatKappaWeighting(audit.agreement, 'fine')} against ${against}`
      : 'not audited';
    return [title, `${rater.name}, ${formatNumber(labelled)} of ${formatNumber(units)} labelled, ${check}`] as const;
  });
  return <DescriptionList of={Object.fromEntries(facts)} />;
}

export function Sections({ report, loadFile }: { report: Report; loadFile: LoadReportFile }) {
  const view = useQueryParams();
  const all = useMemo(() => ({ charts: buildReportCharts(report), tables: buildReportTables(report) }), [report]);
  const names = Object.keys(sections) as Section[];
  const first = all.charts.some(({ kind }) => kind === 'profile') ? 'profiles' : 'measures';
  const section = names.find((name) => name === view.get('section')) ?? first;
  const charts = all.charts.filter(({ kind }) => sectionByChartKind[kind] === section);
  const tables = all.tables.filter((table) => getTableSection(table) === section);

  return (
    <>
      <Sources {...report} />
      <Cautions cautions={report.cautions} />
      <div className="tabs">
        <Toggles
          label="Section"
          pressed={[section]}
          options={names.map((value) => ({ value, name: formatHeading(value) }))}
          onChange={(name) => view.set({ section: name })}
        />
      </div>
      {section === 'methods' && (
        <Card title="Methods">
          {report.methods.map((paragraph) => (
            <p key={paragraph} className="reading">
              {paragraph}
            </p>
          ))}
        </Card>
      )}
      <div className="figures">
        {charts.map((chart) => (
          <Figure key={chart.id} chart={chart} />
        ))}
      </div>
      {tables.map((table) => (
        <ReportTable key={table.id} table={table} loadFile={loadFile} />
      ))}
      {charts.length + tables.length === 0 && sections[section] && (
        <EmptyState icon={ChartNoAxesColumn} title={`No ${section} yet`}>
          <p>{sections[section]}</p>
        </EmptyState>
      )}
    </>
  );
}
