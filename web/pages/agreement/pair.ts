import { type AgreementResult, adjudicatedName, pooledHumansName } from '../../../src/api/agreement.ts';
import { useQueryParams } from '../../service/url.ts';

/** Label filters from the URL. */
export function useLabelScope() {
  const view = useQueryParams();
  return { where: view.all('where'), audit: view.all('audit') };
}

export const clearedCellParams = { a_label: '', b_label: '', offset: '' };

/** Defaults to a judge against the pooled humans. */
export function pickPair(pooled: AgreementResult[], a: string | undefined, b: string | undefined) {
  return (
    pooled.find((pair) => pair.a === a && pair.b === b) ??
    pooled.find((pair) => pair.b === pooledHumansName) ??
    pooled.find((pair) => pair.b_kind === 'human') ??
    pooled[0]
  );
}

export function formatRaterName(name: string): string {
  return name === pooledHumansName ? 'all people' : name === adjudicatedName ? 'people, adjudicated' : name;
}

export const formatPairName = ({ a, b }: AgreementResult): string =>
  `${formatRaterName(a)} against ${formatRaterName(b)}`;
