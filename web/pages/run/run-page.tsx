import { useState } from 'react';
import { Link, useParams } from 'react-router';
import { getPatches, getRun } from '../../../src/api/browse.ts';
import { formatSettingValue } from '../../../src/charts/setting-text.ts';
import { toTaxonomyOption, useTaxonomies } from '../../labels/taxonomies.ts';
import { useEndpoint, useSuspenseEndpoint } from '../../service/queries.ts';
import { buildDatasetPath, buildRunPath, useQueryParams } from '../../service/url.ts';
import { Prose } from '../../steps/collapsible-text.tsx';
import { Patches } from '../../steps/patch.tsx';
import { Toggles } from '../../ui/controls.tsx';
import { formatCount, formatDollars, formatHeading, formatNumber } from '../../ui/format.ts';
import { OutcomeBadge } from '../../ui/outcome.tsx';
import { Card, DescriptionList, PageHead } from '../../ui/page.tsx';
import { Notice, QueryResult } from '../../ui/states.tsx';
import { getRunTitle } from '../runs/run-row.tsx';
import { type CredentialsRequest, type Run, type RunParams, StepList } from './steps.tsx';
import { Verdicts } from './verdicts.tsx';

export function RunMetadataList({ run, dataset }: { run: Run; dataset: string }) {
  const setting = Object.entries(run.setting).map(
    ([key, value]) => [formatHeading(key), formatSettingValue(key, value)] as const,
  );
  const children = run.children.map(({ id, name }) => (
    <Link key={id} to={buildRunPath(dataset, id)}>
      {name}
    </Link>
  ));
  return (
    <DescriptionList
      of={{
        Outcome: <OutcomeBadge outcome={run.outcome} />,
        Task: run.task && (
          <Link to={buildDatasetPath(dataset, '', { where: `task=${run.task}` })} title="All runs of this task">
            {run.task}
          </Link>
        ),
        Trial: run.trial,
        ...Object.fromEntries(setting),
        Turns: formatNumber(run.turns),
        Actions: formatNumber(run.actions),
        Cost: run.cost_usd !== null && formatDollars(run.cost_usd),
        Stopped: run.stop_reason,
        'Subagent of': run.parent && <Link to={buildRunPath(dataset, run.parent)}>its parent run</Link>,
        Subagents: children.length > 0 && <span className="row">{children}</span>,
      }}
    />
  );
}

/** One card for each run-level taxonomy in which `run` has a label. */
export function RunVerdicts({ run }: { run: Run }) {
  return useTaxonomies().map((taxonomy) => {
    const ratings = run.ratings.filter((rating) => rating.taxonomy === taxonomy.id);
    if (taxonomy.unit !== 'run' || ratings.length === 0) return null;
    return (
      <Card key={taxonomy.id} title={taxonomy.title}>
        <Verdicts taxonomy={taxonomy} ratings={ratings} unit={1} trajectory={run.id} />
      </Card>
    );
  });
}

function RunPatches({ params, credentials }: { params: RunParams; credentials: CredentialsRequest }) {
  return (
    <QueryResult call={useEndpoint(getPatches, { params, query: credentials })}>
      {({ patch, gold_patch }) => <Patches patch={patch} gold={gold_patch} />}
    </QueryResult>
  );
}

const tabs = [
  { value: '', name: 'Steps' },
  { value: 'patches', name: 'Patches' },
];

function RunDetail({ params }: { params: RunParams }) {
  // Not in the URL, so that a shared link never opens unmasked.
  const [credentials, setCredentials] = useState<CredentialsRequest>();
  const run = useSuspenseEndpoint(getRun, { params, query: credentials });
  const view = useQueryParams();
  const rated = useTaxonomies().filter(({ id }) => run.ratings.some(({ taxonomy }) => taxonomy === id));
  const stepTaxonomies = rated.filter(({ unit }) => unit !== 'run');
  const taxonomy = stepTaxonomies.find(({ id }) => id === view.get('taxonomy')) ?? stepTaxonomies[0];
  const filterRatings = (id: string | undefined) => run.ratings.filter((rating) => rating.taxonomy === id);
  const tab = view.get('tab') ?? '';

  return (
    <>
      <PageHead title={getRunTitle(run)} about={getRunTitle(run) !== run.name && run.name}>
        {stepTaxonomies.length > 1 && (
          <Toggles
            label="Taxonomy"
            pressed={[taxonomy?.id]}
            options={stepTaxonomies.map(toTaxonomyOption)}
            onChange={(id) => view.set({ taxonomy: id, unit: '' })}
          />
        )}
        {run.has_patches && (
          <Toggles label="Show" pressed={[tab]} options={tabs} onChange={(to) => view.set({ tab: to })} />
        )}
      </PageHead>
      <RunMetadataList run={run} dataset={params.dataset} />
      {run.credentials > 0 && (
        <Notice tone={credentials ? 'warn' : 'info'}>
          {formatCount(run.credentials, 'credential')} {credentials ? 'shown on this page only' : 'masked'}.{' '}
          <button
            type="button"
            className="link"
            onClick={() => setCredentials(credentials ? undefined : { show_credentials: true })}
          >
            {credentials ? 'Mask credentials' : 'Show credentials'}
          </button>
        </Notice>
      )}
      <div className="halves wide-first">
        <Card title="Task">
          <Prose text={run.task_text.trim() || 'The log holds no task text.'} lines={3} />
        </Card>
        <RunVerdicts run={run} />
      </div>
      {tab === 'patches' ? (
        <RunPatches params={params} credentials={credentials} />
      ) : (
        <StepList
          key={String(Boolean(credentials))}
          params={params}
          credentials={credentials}
          run={run}
          taxonomy={taxonomy}
          ratings={filterRatings(taxonomy?.id)}
        />
      )}
    </>
  );
}

export function RunPage() {
  const { dataset = '', id = '' } = useParams();
  return <RunDetail key={id} params={{ dataset, id }} />;
}
