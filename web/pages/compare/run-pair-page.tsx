import { Link } from 'react-router';
import { getPatches, getRun, getTurns, type Rating } from '../../../src/api/browse.ts';
import { formatSetting } from '../../../src/charts/setting-text.ts';
import { listVaryingKeys } from '../../../src/settings/grouping.ts';
import { Legend } from '../../labels/label.tsx';
import { Strip } from '../../labels/strip.tsx';
import { type LabelSet, useTaxonomies } from '../../labels/taxonomies.ts';
import { useEndpoint, useSuspenseEndpoint } from '../../service/queries.ts';
import { buildRunPath, useDataset, useQueryParams } from '../../service/url.ts';
import { Prose } from '../../steps/collapsible-text.tsx';
import { Patch } from '../../steps/patch.tsx';
import { TurnCard } from '../../steps/turn.tsx';
import { formatCount } from '../../ui/format.ts';
import { Card, PageHead, Scroller } from '../../ui/page.tsx';
import { QueryResult } from '../../ui/states.tsx';
import { useSize } from '../../ui/use-size.ts';
import { RunMetadataList, RunVerdicts } from '../run/run-page.tsx';
import { createOutputLoader, type Run, turnsPerPage } from '../run/steps.tsx';
import { formatRaterTitle } from '../run/verdicts.tsx';
import { getRunTitle } from '../runs/run-row.tsx';

const maxUnitWidth = 26;

/** `maxUnits` is that of the longer run, so that both runs' strips have one scale. */
function RunStrips({ taxonomy, ratings, maxUnits }: { taxonomy: LabelSet; ratings: Rating[]; maxUnits: number }) {
  const container = useSize();
  const unitWidth = Math.min(maxUnitWidth, container.width / maxUnits);
  return (
    <div className="stack tight" ref={container.ref}>
      {ratings.map((rating) => (
        <div key={formatRaterTitle(rating)}>
          <small className="faint">{formatRaterTitle(rating)}</small>
          <div>
            <Strip taxonomy={taxonomy} labels={rating.labels} width={unitWidth * rating.labels.length} />
          </div>
        </div>
      ))}
    </div>
  );
}

function RunTurns({ run, dataset, title }: { run: Run; dataset: string; title: string }) {
  const params = { dataset, id: run.id };
  const call = useEndpoint(getTurns, { params, query: { offset: 0, limit: turnsPerPage } });
  const more = run.turns > turnsPerPage && (
    <Link to={buildRunPath(dataset, run.id)}>
      The first {turnsPerPage} of {formatCount(run.turns, 'turn')}. Open the run for all.
    </Link>
  );
  return (
    <Card title={`Steps: ${title}`} about={more}>
      <Scroller label={`Steps: ${title}`}>
        <QueryResult call={call}>
          {({ turns }) =>
            turns.map((turn) => <TurnCard key={turn.number} turn={turn} loadOutput={createOutputLoader(params)} />)
          }
        </QueryResult>
      </Scroller>
    </Card>
  );
}

function useRunWithPatches(dataset: string, id = '') {
  const params = { dataset, id };
  return { run: useSuspenseEndpoint(getRun, { params }), patches: useSuspenseEndpoint(getPatches, { params }) };
}

/** Two runs side by side, named by the `left` and `right` query parameters. */
export function Component() {
  const [dataset, view] = [useDataset(), useQueryParams()];
  const [left, right] = [useRunWithPatches(dataset, view.get('left')), useRunWithPatches(dataset, view.get('right'))];
  const differingKeys = listVaryingKeys([left.run.setting, right.run.setting]);
  const sides = [left, right].map((side, index) => ({
    ...side,
    title: formatSetting(side.run.setting, differingKeys) || `${side.run.name} (${index === 0 ? 'left' : 'right'})`,
  }));
  const stepTaxonomies = useTaxonomies().filter(
    ({ id, unit }) => unit !== 'run' && sides.some(({ run }) => run.ratings.some(({ taxonomy }) => taxonomy === id)),
  );
  const goldPatch = left.patches.gold_patch ?? right.patches.gold_patch;
  return (
    <>
      <PageHead title={getRunTitle(left.run)} about="Two runs side by side" />
      <Card title="Task">
        <Prose text={left.run.task_text.trim() || 'The log holds no task text.'} lines={3} />
      </Card>
      <div className="run-pair">
        {sides.map(({ run, title }, index) => (
          <section key={index} className="stack" aria-label={title}>
            <Card title={title} actions={<Link to={buildRunPath(dataset, run.id)}>Open the run</Link>}>
              <RunMetadataList run={run} dataset={dataset} />
              {stepTaxonomies.map((taxonomy) => (
                <div key={taxonomy.id} className="stack tight">
                  <RunStrips
                    taxonomy={taxonomy}
                    ratings={run.ratings.filter((rating) => rating.taxonomy === taxonomy.id)}
                    maxUnits={Math.max(
                      ...sides.map((side) => (taxonomy.unit === 'turn' ? side.run.turns : side.run.actions)),
                    )}
                  />
                  <Legend taxonomy={taxonomy} />
                </div>
              ))}
            </Card>
            <RunVerdicts run={run} />
          </section>
        ))}
        {sides.some(({ run }) => run.has_patches) &&
          sides.map(({ patches, title }, index) => (
            <Patch
              key={index}
              title={`Patch: ${title}`}
              text={patches.patch}
              other={sides[1 - index]?.patches.patch ?? null}
            />
          ))}
      </div>
      {goldPatch !== null && <Patch title="Gold patch" text={goldPatch} other={null} />}
      <div className="run-pair">
        {sides.map(({ run, title }, index) => (
          <RunTurns key={index} run={run} dataset={dataset} title={title} />
        ))}
      </div>
    </>
  );
}
