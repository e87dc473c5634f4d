import type { ApiClient } from '../../api/client.ts';
import { type Trace, traceUnit } from '../../api/traces.ts';
import { logMessage, printJson } from '../terminal/output.ts';
import { printTable } from '../terminal/table.ts';

interface TraceOptions {
  dataset: string;
  taxonomy?: string;
  rater?: string;
  json?: true;
}

function formatRemarks({ sure, checked, rule_verdict, without_gold_patch, reason }: Trace['verdict']): string | null {
  const parts = [
    sure === false && 'unsure',
    checked && `the model said ${checked}`,
    rule_verdict && `the rules said ${rule_verdict.label}`,
    without_gold_patch && 'no gold patch',
    reason,
  ];
  return parts.filter(Boolean).join('; ') || null;
}

export async function printTraces(
  client: ApiClient,
  trajectory: string,
  unit: number,
  options: TraceOptions,
): Promise<void> {
  const { dataset, taxonomy, rater } = options;
  const response = await client.call(traceUnit, { params: { dataset }, query: { trajectory, unit, taxonomy, rater } });
  if (options.json) return printJson(response);
  printTable(
    ['taxonomy', 'rater', 'label', 'by', 'job', 'why'],
    response.traces.map(({ verdict, call, ...entry }) => [
      entry.taxonomy,
      entry.rater,
      verdict.label ?? `(${verdict.status})`,
      verdict.by,
      call?.job,
      formatRemarks(verdict),
    ]),
  );
  if (response.traces.some(({ call }) => call)) logMessage("Add --json for the model's exact request and reply.");
}
