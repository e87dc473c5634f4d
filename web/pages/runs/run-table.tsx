import { clamp, sum } from 'es-toolkit';
import { ArrowDown, ArrowUp } from 'lucide-react';
import { browseRuns } from '../../../src/api/browse.ts';
import type { EndpointResponse } from '../../../src/api/endpoint.ts';
import { formatSettingEntry } from '../../../src/charts/setting-text.ts';
import type { SettingValue } from '../../../src/settings/setting.ts';
import { usePages } from '../../service/queries.ts';
import { useQueryParams } from '../../service/url.ts';
import { useOverview } from '../../service/use-overview.ts';
import { ErrorNotice } from '../../ui/states.tsx';
import { useKeys } from '../../ui/use-keys.ts';
import { useSize } from '../../ui/use-size.ts';
import { useVirtualList } from '../../ui/use-virtual-list.ts';
import { pageSize, type RunQuery } from './run-filters.tsx';
import { type Columns, getRunTitle, RunTableRow, rowHeight } from './run-row.tsx';

const cellPadding = 16;
const characterWidth = 7;
const estimateColumnWidth = (texts: string[], maxWidth: number): number =>
  cellPadding + clamp(Math.max(...texts.map((text) => text.length)) * characterWidth, 56, maxWidth);

/** The fixed columns, and the narrowest useful strip. */
const otherColumnsWidth = 520;

/** Fits the longest setting of the dataset, on one line if that is short and otherwise on two. */
function estimateSettingWidth(settings: { key: string; values: SettingValue[] }[]): number {
  const lengths = settings.map(({ key, values }) =>
    Math.max(...values.map((value) => formatSettingEntry(key, value).length + 2)),
  );
  const lineWidth = sum(lengths) * characterWidth;
  if (lineWidth < innerWidth / 6) return cellPadding + Math.max(lineWidth, 56);
  return cellPadding + Math.min(lineWidth / 2 + 4 * characterWidth, innerWidth / 2);
}

interface SortProps {
  by: RunQuery['sort'];
  query: RunQuery;
  width: number;
  numeric?: boolean;
  children: string;
}

function SortHead({ by, query, width, numeric, children }: SortProps) {
  const { set } = useQueryParams();
  const order = query.sort !== by ? undefined : query.descending ? 'descending' : 'ascending';
  const next = { sort: order === 'descending' ? '' : by, descending: order === 'ascending' ? 'true' : '' };
  return (
    <th aria-sort={order} className={numeric ? 'numeric' : undefined} style={{ width }}>
      <button type="button" onClick={() => set(next)}>
        {children}
        {order && (query.descending ? <ArrowDown /> : <ArrowUp />)}
      </button>
    </th>
  );
}

function moveFocus(by: number): void {
  const links = [...document.querySelectorAll<HTMLElement>('.run-table tbody a')];
  const focusedIndex = links.findIndex((link) => link === document.activeElement);
  const firstInView = links.find((link) => link.getBoundingClientRect().top > 2.5 * rowHeight);
  (focusedIndex < 0 ? firstInView : links[focusedIndex + by])?.focus();
}

export function RunTable({ query, firstPage }: { query: RunQuery; firstPage: EndpointResponse<typeof browseRuns> }) {
  const { dataset, settings, varying, taxonomies } = useOverview();
  const list = useVirtualList({ count: firstPage.total, itemHeight: rowHeight, overscan: 8, stickyHeaderHeight: 0 });
  const pages = usePages(browseRuns, list.indexes, {
    pageSize,
    buildInput: (page) => ({ params: { dataset }, query: { ...query, ...page } }),
    getItems: ({ runs }) => runs,
  });
  const stripHead = useSize();
  useKeys({ j: () => moveFocus(1), k: () => moveFocus(-1) });

  // Column widths are derived from the first page, so that they are stable during scrolling.
  const { runs } = firstPage;
  const stripWidth = stripHead.width - cellPadding;
  const shownSettings =
    varying.length > 0 ? varying : settings.filter(({ key }) => key === 'harness' || key === 'model');
  const columns: Columns = {
    dataset,
    taxonomies,
    settingKeys: shownSettings.map(({ key }) => key),
    stage:
      runs.some(({ stage }) => stage !== null) || (firstPage.stage_rater !== null && firstPage.total > runs.length),
    stripWidth,
    unitWidth: clamp(stripWidth / Math.max(...runs.map(({ strip }) => strip?.labels.length ?? 0)), 12, 26),
  };
  const titleWidth = estimateColumnWidth(runs.map(getRunTitle), innerWidth / 6.5) + cellPadding;
  const settingWidth = estimateSettingWidth(shownSettings);
  return (
    <>
      <ErrorNotice error={pages.failed?.error ?? null} retry={pages.failed?.refetch} />
      <table
        className="run-table"
        aria-label="Runs"
        aria-rowcount={firstPage.total + 1}
        style={{ minWidth: titleWidth + settingWidth + otherColumnsWidth }}
      >
        <thead>
          <tr aria-rowindex={1}>
            <SortHead by="name" query={query} width={titleWidth}>
              Run
            </SortHead>
            <th ref={stripHead.ref}>Labels</th>
            <SortHead by="outcome" query={query} width={112}>
              Outcome
            </SortHead>
            {columns.stage && <th className="stage">Stage</th>}
            {shownSettings.length > 0 && <th style={{ width: settingWidth }}>Setting</th>}
            <SortHead by="turns" query={query} width={68} numeric>
              Turns
            </SortHead>
            <SortHead by="cost" query={query} width={84} numeric>
              Cost
            </SortHead>
          </tr>
        </thead>
        <tbody ref={list.ref}>
          <tr aria-hidden style={{ height: list.before }} />
          {stripWidth > 0 &&
            list.indexes.map((index) => (
              <RunTableRow key={index} index={index} run={pages.getItem(index) ?? runs[index]} columns={columns} />
            ))}
          <tr aria-hidden style={{ height: list.after }} />
        </tbody>
      </table>
    </>
  );
}
