import { useMemo } from 'react';
import type { AgreementResult, AlphaResult, KappaDifferenceResult } from '../../../src/api/agreement.ts';
import { buildKappaChart } from '../../../src/charts/figures/index.ts';
import { formatEstimate, formatInterval } from '../../../src/charts/format.ts';
import { formatSetting } from '../../../src/charts/setting-text.ts';
import { useQueryParams } from '../../service/url.ts';
import { Figure } from '../../ui/figure.tsx';
import { formatCount, formatDecimal, formatNonzeroCount, formatNumber, formatShare } from '../../ui/format.ts';
import { Card, DescriptionList, Scroller } from '../../ui/page.tsx';
import { Notice } from '../../ui/states.tsx';
import { clearedCellParams, formatPairName, formatRaterName } from './pair.ts';

function ProvenanceBadge({ holds, yes, no }: { holds: boolean | null; yes: string; no: string }) {
  return holds !== null && <span className={holds ? 'badge good' : 'badge warn'}>{holds ? yes : no}</span>;
}

export function AgreementSummary({ pair }: { pair: AgreementResult }) {
  const badges = (
    <>
      {pair.b_kind !== 'human' && <span className="badge warn">No person's labels</span>}
      <ProvenanceBadge holds={pair.blind} yes="Blind" no="Not all blind" />
      <ProvenanceBadge holds={pair.random} yes="Randomly drawn" no="Not all randomly drawn" />
    </>
  );
  const kappa = (
    <>
      <b className="headline">{pair.kappa === null ? 'Undefined' : formatDecimal(pair.kappa)}</b>{' '}
      {formatInterval(pair.ci95, 'fine')}
    </>
  );
  return (
    <Card title={formatPairName(pair)} actions={badges}>
      <DescriptionList
        of={{
          [pair.weighted ? "Weighted Cohen's κ" : "Cohen's κ"]: kappa,
          'Plain κ': pair.weighted && formatDecimal(pair.unweighted_kappa),
          [pair.weighted ? 'Same label, weighted' : 'Same label']: formatShare(pair.raw),
          'κ within two turns':
            pair.within_two_turns && formatEstimate(pair.within_two_turns.kappa, pair.within_two_turns.ci95, 'fine'),
          Units: `${formatNumber(pair.n)} in ${formatCount(pair.runs, 'run')}`,
          Missing: formatNonzeroCount(pair.missing),
          'Tuning runs left out': formatNonzeroCount(pair.tuning_runs),
          [pair.weighted ? 'Weighted κ by group' : 'κ by group']:
            pair.groups && formatEstimate(pair.groups.kappa, pair.groups.ci95, 'fine'),
          "Mean of each person's κ": pair.weighted_mean_kappa !== null && formatDecimal(pair.weighted_mean_kappa),
        }}
      />
      {pair.weighted && (
        <small>
          Weighted figures use the audit's sampling weights and describe all audited runs. Plain κ counts each sampled
          unit once. The label export has each label's weight.
        </small>
      )}
      {pair.reason && <Notice>{pair.reason}</Notice>}
      {pair.judge_made_after_results && (
        <Notice tone="warn">This judge was configured after these results were seen, so its κ may be too high.</Notice>
      )}
    </Card>
  );
}

/** Draws κ on a scale from 0 to 1. Hidden from screen readers, because the adjacent cell has the values. */
function Interval({ kappa, ci95 }: AgreementResult) {
  const toPosition = (value: number) => `${100 * Math.max(value, 0)}%`;
  return (
    <span className="interval" aria-hidden>
      {ci95 && <span style={{ left: toPosition(ci95[0]), right: `calc(100% - ${toPosition(ci95[1])})` }} />}
      {kappa !== null && <i style={{ left: toPosition(kappa) }} />}
    </span>
  );
}

interface PairsProps {
  pooled: AgreementResult[];
  chosen: AgreementResult;
  alpha: AlphaResult | undefined;
}

export function RaterPairs({ pooled, chosen, alpha }: PairsProps) {
  const { set } = useQueryParams();
  const about =
    alpha &&
    `Krippendorff's α of ${alpha.raters.join(', ')}: ${alpha.reason ?? formatDecimal(alpha.alpha)}${alpha.weighted ? ` weighted, ${formatDecimal(alpha.unweighted_alpha)} plain` : ''}`;
  const isWeighted = pooled.some(({ weighted }) => weighted);
  return (
    <Card title="Each pair of raters" about={about}>
      <Scroller label="Pairs">
        <table className="plain">
          <thead>
            <tr>
              <th>Raters</th>
              <th className="numeric">Units</th>
              <th className="numeric">Same</th>
              <th colSpan={2}>{isWeighted ? 'Weighted κ' : 'κ'} and its interval</th>
              {isWeighted && <th className="numeric">Plain κ</th>}
            </tr>
          </thead>
          <tbody>
            {pooled.map((pair) => (
              <tr key={JSON.stringify([pair.a, pair.b])} aria-current={pair === chosen}>
                <th scope="row">
                  <button
                    type="button"
                    className="link"
                    onClick={() => set({ ...clearedCellParams, a: pair.a, b: pair.b })}
                  >
                    {formatRaterName(pair.a)} · {formatRaterName(pair.b)}
                  </button>
                </th>
                <td className="numeric">{formatNumber(pair.n)}</td>
                <td className="numeric">{formatShare(pair.raw)}</td>
                <td title={pair.reason ?? undefined}>{formatEstimate(pair.kappa, pair.ci95, 'fine')}</td>
                <td>
                  <Interval {...pair} />
                </td>
                {isWeighted && <td className="numeric">{formatDecimal(pair.unweighted_kappa)}</td>}
              </tr>
            ))}
          </tbody>
        </table>
      </Scroller>
    </Card>
  );
}

export function KappaDifferences({ differences }: { differences: KappaDifferenceResult[] }) {
  if (differences.length === 0) return null;
  return (
    <Card title="Difference between judges" about="Paired on the units that both judges and the reference labelled.">
      <Scroller label="Differences">
        <table className="plain">
          <thead>
            <tr>
              <th>From</th>
              <th>To</th>
              <th>Reference</th>
              <th className="numeric">Units</th>
              <th>κ</th>
              <th>Difference and its interval</th>
            </tr>
          </thead>
          <tbody>
            {differences.map(({ a, b, reference, n, kappa_a, kappa_b, weighted, difference, ci95, reason }) => (
              <tr key={JSON.stringify([a, b, reference])}>
                <td>{a}</td>
                <td>{b}</td>
                <td>{formatRaterName(reference)}</td>
                <td className="numeric">{formatNumber(n)}</td>
                <td>
                  {formatDecimal(kappa_a)} → {formatDecimal(kappa_b)}{' '}
                  {weighted && <span className="faint">weighted</span>}
                </td>
                <td>
                  {formatEstimate(difference, ci95, 'fine')} {reason && <span className="faint">{reason}</span>}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </Scroller>
    </Card>
  );
}

export function KappaBySetting({ pair, results }: { pair: AgreementResult; results: AgreementResult[] }) {
  const chart = useMemo(() => {
    const rows = results.flatMap(({ setting, ...result }) =>
      setting && result.a === pair.a && result.b === pair.b
        ? { ...result, name: formatSetting(setting), worse: result.worse_than_elsewhere }
        : [],
    );
    return (
      rows.length > 0 &&
      buildKappaChart({
        id: 'kappa',
        title: pair.weighted ? 'Weighted κ in each setting' : 'κ in each setting',
        rows,
        pooled: pair.kappa,
      })
    );
  }, [pair, results]);
  return chart && <Figure chart={chart} />;
}
