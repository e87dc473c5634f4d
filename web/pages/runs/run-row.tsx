import { Link } from 'react-router';
import type { RunRow } from '../../../src/api/browse.ts';
import type { RunMetadataView } from '../../../src/api/fields.ts';
import { formatSetting } from '../../../src/charts/setting-text.ts';
import { LabelBadge } from '../../labels/label.tsx';
import { Strip } from '../../labels/strip.tsx';
import type { LabelSet } from '../../labels/taxonomies.ts';
import { buildRunPath } from '../../service/url.ts';
import { formatDollars, formatNumber } from '../../ui/format.ts';
import { OutcomeBadge } from '../../ui/outcome.tsx';

export const rowHeight = 34;

export interface Columns {
  dataset: string;
  taxonomies: LabelSet[];
  settingKeys: string[];
  stage: boolean;
  /** In pixels. A run that is too long for both gets narrower units. */
  stripWidth: number;
  unitWidth: number;
}

/** Prefers the task id, because `name` is often a random session id. */
export const getRunTitle = ({ name, task }: RunMetadataView): string => (task && !name.includes(task) ? task : name);

function formatRunSetting({ setting }: RunRow, { settingKeys }: Columns): string {
  return formatSetting(
    setting,
    settingKeys.filter((key) => Object.hasOwn(setting, key)),
  );
}

export function RunTableRow({ index, run, columns }: { index: number; run: RunRow | undefined; columns: Columns }) {
  const row = { 'aria-rowindex': index + 2, style: { height: rowHeight } };
  if (!run) {
    return (
      <tr {...row}>
        <td className="faint" colSpan={5 + Number(columns.stage) + Number(columns.settingKeys.length > 0)}>
          Loading
        </td>
      </tr>
    );
  }

  const { strip, stage } = run;
  const taxonomy = columns.taxonomies.find(({ id }) => id === strip?.taxonomy);
  const stages = columns.taxonomies.find(({ id }) => id === 'failure-stage');
  return (
    <tr {...row}>
      <th scope="row">
        <Link to={buildRunPath(columns.dataset, run.id, { taxonomy: strip?.taxonomy })} title={run.name}>
          {run.parent && <span className="badge">subagent</span>} {getRunTitle(run)}
        </Link>
      </th>
      <td>
        {strip && taxonomy ? (
          <Strip
            {...strip}
            taxonomy={taxonomy}
            width={Math.min(columns.stripWidth, strip.labels.length * columns.unitWidth)}
          />
        ) : (
          <span className="faint">Not labelled</span>
        )}
      </td>
      <td>
        <OutcomeBadge outcome={run.outcome} />
      </td>
      {columns.stage && (
        <td className="stage">
          {stage && stages ? (
            <LabelBadge taxonomy={stages} symbol={stage} />
          ) : (
            run.outcome === 'unresolved' && <span className="faint">–</span>
          )}
        </td>
      )}
      {columns.settingKeys.length > 0 && (
        <td className="faint small" title={formatRunSetting(run, columns)}>
          <span className="setting">{formatRunSetting(run, columns) || '–'}</span>
        </td>
      )}
      <td className="numeric">{formatNumber(run.turns)}</td>
      <td className="numeric faint">{formatDollars(run.cost_usd)}</td>
    </tr>
  );
}
