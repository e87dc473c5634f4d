import { useRef } from 'react';
import { browseRuns } from '../../../src/api/browse.ts';
import { useQueryParams } from '../../service/url.ts';
import { listRaterNames, useOverview } from '../../service/use-overview.ts';
import { TextFilter, ToolbarSelect } from '../../ui/controls.tsx';
import { useKeys } from '../../ui/use-keys.ts';
import { WhereFilters } from '../../ui/where-filters.tsx';

export const pageSize = 100;

const { sort } = browseRuns.query.shape;

/** URL parameters have the same names as the API query. */
export function useRunQuery() {
  const view = useQueryParams();
  return {
    where: view.all('where'),
    search: view.get('search'),
    pattern: view.get('pattern'),
    stage: view.get('stage'),
    disputed: view.get('disputed') === 'true',
    against: view.get('against'),
    taxonomy: view.get('taxonomy'),
    rater: view.get('rater'),
    sort: sort.catch('imported').parse(view.get('sort')),
    descending: view.get('descending') === 'true',
  };
}
export type RunQuery = ReturnType<typeof useRunQuery>;

export const noFilters = { where: [], search: '', pattern: '', stage: '', disputed: '', against: '' };

export const isFiltered = ({ where, search, pattern, stage, disputed }: RunQuery): boolean =>
  where.length > 0 || Boolean(search || pattern || stage || disputed);

const patternExamples: Record<string, Record<string, string>> = {
  'turn-phase': {
    '^[^F]*$': 'Never fixed anything',
    'F[^V]*$': 'Did not verify its last fix',
    '^[^R]*F': 'Fixed before reproducing',
    '(F[^F]*V[^F]*){3}': 'Three rounds of fix and verify',
    'L{10}': 'Localized ten turns in a row',
  },
  'terminal-action': { '^[^CM]*$': 'Wrote no code', '[CM][^XTV]*$': 'Did not run or check its last change' },
};

/** Sentinel for any rater; rater names are never blank. */
const anyRater = ' ';

export function RunFilters({ query, shownRater }: { query: RunQuery; shownRater: string | null | undefined }) {
  const { set } = useQueryParams();
  const { raters, taxonomies } = useOverview();
  const search = useRef<HTMLInputElement>(null);
  useKeys({ '/': () => search.current?.focus() });

  const stages = taxonomies.find(({ id }) => id === 'failure-stage')?.labels;
  const others = listRaterNames(raters).filter((name) => name !== shownRater);
  const examples = taxonomies
    .filter(({ id }) => id === (query.taxonomy ?? id))
    .flatMap(({ id }) => Object.entries(patternExamples[id] ?? {}));
  return (
    <search className="row">
      <TextFilter
        ref={search}
        aria-label="Search names and tasks"
        placeholder="Search names and tasks"
        value={query.search}
        onChange={(text) => set({ search: text })}
      />
      {raters.length > 0 && (
        <TextFilter
          aria-label="Label pattern"
          placeholder="Label pattern: F[^V]*$"
          title="A regular expression over the label letters"
          list="patterns"
          value={query.pattern}
          onChange={(pattern) => set({ pattern })}
        />
      )}
      <datalist id="patterns">
        {examples.map(([pattern, meaning]) => (
          <option key={pattern} value={pattern} label={meaning} />
        ))}
      </datalist>
      <WhereFilters byOutcome where={query.where} onChange={(where) => set({ where })} />
      {stages && (
        <ToolbarSelect
          label="Failure stage"
          none="All"
          value={query.stage}
          options={stages.map(({ symbol, name }) => ({ value: symbol, name }))}
          onChange={(stage) => set({ stage })}
        />
      )}
      {listRaterNames(raters).length > 1 && (
        <ToolbarSelect
          label="Disputed by"
          none="–"
          value={query.disputed ? (query.against ?? anyRater) : ''}
          options={[{ value: anyRater, name: 'Anyone' }, ...others]}
          onChange={(name) => set({ disputed: name && 'true', against: name.trim() })}
        />
      )}
      {isFiltered(query) && (
        <button type="button" className="link" onClick={() => set(noFilters)}>
          Clear filters
        </button>
      )}
    </search>
  );
}
