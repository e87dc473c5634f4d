import { uniq } from 'es-toolkit';
import { getOverview } from '../../src/api/browse.ts';
import { useTaxonomies } from '../labels/taxonomies.ts';
import { useSuspenseEndpoint } from './queries.ts';
import { useDataset } from './url.ts';

/** Returns the settings, raters and taxonomies of the current dataset. */
export function useOverview() {
  const dataset = useDataset();
  const { settings, keys, raters } = useSuspenseEndpoint(getOverview, { params: { dataset } });
  const automatedRaters = raters.filter(({ kind }) => kind !== 'human');
  return {
    dataset,
    settings,
    /** Every key of the selection language. */
    keys,
    /** The setting keys in which its runs differ. */
    varying: settings.filter(({ varies }) => varies),
    raters,
    /** Judges and models. */
    automatedRaters,
    /** Taxonomies that have at least one rater. */
    taxonomies: useTaxonomies().filter(({ id }) => raters.some(({ taxonomy }) => taxonomy === id)),
  };
}

export const listRaterNames = (raters: { name: string }[]): string[] => uniq(raters.map(({ name }) => name));
