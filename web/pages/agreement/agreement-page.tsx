import { uniq } from 'es-toolkit';
import { Scale } from 'lucide-react';
import { Link } from 'react-router';
import { getAgreement } from '../../../src/api/agreement.ts';
import { listAudits } from '../../../src/api/audits.ts';
import { type LabelSet, toTaxonomyOption } from '../../labels/taxonomies.ts';
import { useEndpoint } from '../../service/queries.ts';
import { buildDatasetPath, useDataset, useQueryParams } from '../../service/url.ts';
import { useOverview } from '../../service/use-overview.ts';
import { ToolbarSelect } from '../../ui/controls.tsx';
import { GroupBy } from '../../ui/group-by.tsx';
import { PageHead } from '../../ui/page.tsx';
import { EmptyState, QueryResult } from '../../ui/states.tsx';
import { WhereFilters } from '../../ui/where-filters.tsx';
import { Alignments } from './align.tsx';
import { ConfusionMatrix } from './confusion.tsx';
import { clearedCellParams, pickPair, useLabelScope } from './pair.ts';
import { AgreementSummary, KappaBySetting, KappaDifferences, RaterPairs } from './pairs.tsx';
import { ComparedUnits } from './units.tsx';

function NothingToCompare() {
  return (
    <EmptyState icon={Scale} title="No two raters have labelled the same unit">
      <p>An audit has people label a sample of what a judge labelled.</p>
      <Link className="button primary" to={buildDatasetPath(useDataset(), 'audits')}>
        Go to audits
      </Link>
    </EmptyState>
  );
}

function Results({ taxonomy, by }: { taxonomy: LabelSet; by: string[] }) {
  const view = useQueryParams();
  const agreement = useEndpoint(getAgreement, {
    params: { dataset: useDataset() },
    query: { ...useLabelScope(), taxonomy: taxonomy.id, by },
  });
  return (
    <QueryResult call={agreement}>
      {({ results, alphas, differences }) => {
        const pooled = results.filter(({ setting }) => setting === null);
        const pair = pickPair(pooled, view.get('a'), view.get('b'));
        if (!pair) return <NothingToCompare />;
        const references = uniq(pooled.flatMap(({ b, b_kind }) => (b_kind === 'judge' ? [] : b)));
        return (
          <>
            <AgreementSummary pair={pair} />
            <div className="halves">
              <RaterPairs pooled={pooled} chosen={pair} alpha={alphas.find(({ setting }) => setting === null)} />
              <KappaBySetting pair={pair} results={results} />
            </div>
            <KappaDifferences differences={differences} />
            {references.length > 0 && <Alignments taxonomy={taxonomy.id} references={references} />}
            <ConfusionMatrix taxonomy={taxonomy} pair={pair} />
            <ComparedUnits taxonomy={taxonomy} pair={pair} />
          </>
        );
      }}
    </QueryResult>
  );
}

export function Component() {
  const view = useQueryParams();
  const { dataset, raters, taxonomies, varying } = useOverview();
  const audits = useEndpoint(listAudits, { params: { dataset } }).data?.audits ?? [];
  const listTaxonomyRaters = ({ id }: LabelSet) => raters.filter((rater) => rater.taxonomy === id);
  const comparable = taxonomies.filter((candidate) => listTaxonomyRaters(candidate).length > 1);
  const taxonomy =
    comparable.find(({ id }) => id === view.get('taxonomy')) ??
    comparable.find((candidate) => listTaxonomyRaters(candidate).some(({ kind }) => kind === 'human')) ??
    comparable[0];
  const ownAudits = audits.filter((audit) => audit.taxonomy === taxonomy?.id);
  // An audit is seldom large enough to divide by every key, and a taxonomy often covers just one benchmark.
  const defaultKey = varying.find(({ key }) => key !== 'benchmark') ?? varying[0];
  const by = view.get('by') || !defaultKey ? view.all('by') : [defaultKey.key];

  return (
    <>
      <PageHead title="Agreement" about="Cohen's κ, with 95% intervals that resample whole runs.">
        {comparable.length > 1 && (
          <ToolbarSelect
            label="Taxonomy"
            value={taxonomy?.id}
            options={comparable.map(toTaxonomyOption)}
            onChange={(id) => view.set({ ...clearedCellParams, taxonomy: id, a: '', b: '', audit: '' })}
          />
        )}
        {ownAudits.length > 0 && (
          <ToolbarSelect
            label="Audit"
            none="All"
            value={view.get('audit')}
            options={ownAudits.map(({ id, name }) => ({ value: id, name }))}
            onChange={(audit) => view.set({ ...clearedCellParams, audit })}
          />
        )}
      </PageHead>
      {taxonomy ? (
        <>
          <div className="row">
            <GroupBy by={by} onChange={(keys) => view.set({ by: keys })} />
            <WhereFilters where={view.all('where')} onChange={(where) => view.set({ ...clearedCellParams, where })} />
          </div>
          <Results key={taxonomy.id} taxonomy={taxonomy} by={by} />
        </>
      ) : (
        <NothingToCompare />
      )}
    </>
  );
}
