import type { Certification, Job, JobEstimate, PauseCause } from '../../api/jobs.ts';
import { formatAmount, type Spend } from '../../api/spend.ts';
import { formatCount, formatValue } from '../../charts/format.ts';

const formatPercent = (share: number): string => formatValue(share, 'percent');
const formatInteger = (amount: number): string => formatValue(amount, 'count');

const waitDescriptions: Record<NonNullable<Job['waiting_for']>, string> = {
  worker: 'no worker',
  'rate-limit': 'throttled',
  batch: 'waiting for a batch',
  certification: 'certifying the rules',
  'calls-in-flight': 'ending calls in flight',
};

const pauseRemedies: Partial<Record<PauseCause, string>> = {
  auth: "Set a valid API key in the service's environment, and restart the service if one is running.",
  model: 'Check the model name and the base URL. For another model, cancel this job and start a new one.',
  parameter: 'To omit or change the parameter, cancel this job and start a new one.',
  quota: "Add credit or raise the quota at the provider, or wait for the quota's reset.",
  endpoint: 'Check that the model endpoint is running and reachable.',
  'invalid-responses': 'Inspect the responses with turnmark trace --json, or use a stronger model.',
};

export function formatJobWait({ waiting_for, call_problem }: Job): string {
  if (waiting_for) return waitDescriptions[waiting_for];
  return call_problem ? `calls are ${call_problem.kind}` : '';
}

export const formatJobState = (job: Job): string =>
  formatJobWait(job) ? `${job.state} (${formatJobWait(job)})` : job.state;

export const formatSpend = ({ unit, spent, cap }: Spend): string =>
  `${formatAmount(unit, spent)} of ${formatAmount(unit, cap)}`;

const maxListedRules = 5;

function describeCertification(certification: Certification): string[] {
  const { taxonomy, units, saved_units: savedUnits, rules } = certification;
  const escalated = rules.filter(({ certified }) => !certified);
  const contradicted = escalated.filter(({ disagreed }) => disagreed > 0).slice(0, maxListedRules);
  return [
    `${taxonomy}: the labels agree with the model on at least ${formatPercent(certification.min_agreement)} of units, ` +
      `at ${formatPercent(certification.confidence)} confidence (${formatCount(certification.sampled_runs, 'run')} sampled)`,
    `  Certified rules saved ${formatInteger(savedUnits)} of ${formatCount(units, 'unit')} from the model; ` +
      `${escalated.length} of ${formatCount(rules.length, 'rule')}, counted per harness, went to the model`,
    ...contradicted.map(
      ({ rule, harness, checked, disagreed }) =>
        `  Escalated ${rule}${harness && ` on ${harness}`}: the model disagreed on ${formatInteger(disagreed)} of ${formatCount(checked, 'unit')}`,
    ),
  ];
}

export function assertJobCanStart({ obstacles }: JobEstimate): void {
  if (obstacles.length > 0) throw new Error(`The job could not start: ${obstacles.join('\n')}`);
}

export function describeJob(job: Job): string[] {
  const { spend, check } = job;
  const counts = [
    `Labelled ${formatInteger(job.done - job.abstained)} of ${formatCount(job.total, 'unit')}`,
    job.abstained > 0 && `the judge could not decide ${formatInteger(job.abstained)}`,
    spend && job.reused > 0 && `${formatInteger(job.reused)} had labels already`,
  ];
  const lines = [
    ...job.notes,
    job.call_problem?.message,
    counts.filter(Boolean).join('; '),
    job.total === 0 && 'The runs have no unit in this taxonomy. A failure stage needs a run known to be unresolved',
    spend && `Spent ${formatSpend(spend)} on ${formatCount(spend.calls, 'call')}`,
    spend &&
      spend.unconfirmed > 0 &&
      `Calls that gave no report of usage may cost up to ${formatAmount(spend.unit, spend.unconfirmed)} more`,
    ...(job.certification ?? []).flatMap(describeCertification),
    check &&
      `The model agreed with the rules on ${formatInteger(check.agreed)} of ${formatCount(check.units, 'sure unit')} that it checked: ` +
        `${formatPercent(check.share)} (95% interval ${check.ci95.map(formatPercent).join(' to ')})`,
  ];
  return lines.filter((line) => typeof line === 'string');
}

/** Why a stopped job is incomplete, with the command that continues it. Undefined if it is complete. */
export function describeJobFailure({ id, state, reason, pause_cause: cause, failed, spend }: Job): string | undefined {
  const reasonSuffix = reason ? `: ${reason}` : '';
  if (state === 'paused') {
    const budgetFlag = spend?.unit === 'usd' ? ' --budget NEW_TOTAL' : ' --budget-tokens NEW_TOTAL';
    const flag = cause === 'budget' ? budgetFlag : cause === 'window' ? ' --window TOKENS' : '';
    const lines = [
      `Job ${id} is paused${reasonSuffix}`,
      cause && pauseRemedies[cause],
      `To resume: turnmark jobs resume ${id}${flag}`,
    ];
    return lines.filter(Boolean).join('\n');
  }
  const retry = `\nTo retry: turnmark jobs retry ${id}`;
  if (state === 'cancelled' || (state === 'failed' && failed === 0))
    return `Job ${id} is ${state}${reasonSuffix}${retry}`;
  return failed > 0 ? `${formatCount(failed, 'unit')} failed${reasonSuffix}${retry}` : undefined;
}

export function describeEstimate(estimate: JobEstimate): string[] {
  const { output_tokens: output, cost_usd: cost, cap, sampled_runs: sampled } = estimate;
  const lines = [
    `Units:          ${formatInteger(estimate.units)}, of which ${formatInteger(estimate.model_units)} go to a model`,
    `Requests:       ${formatInteger(estimate.requests)}`,
    `Input tokens:   ${formatInteger(estimate.input_tokens)}`,
    `Output tokens:  ${formatInteger(output.low)} to ${formatInteger(output.high)}, by how much the model reasons`,
    `Price:          ${cost ? `${formatAmount('usd', cost.low)} to ${formatAmount('usd', cost.high)}` : 'unknown; give --price INPUT,OUTPUT'}`,
    cap &&
      `Budget:         ${formatAmount(cap.unit, cap.amount)}${cap.amount < cap.enough ? `, so the job may pause; ${formatAmount(cap.unit, cap.enough)} covers the high end` : ''}`,
    sampled !== null && `Scaled up from a sample of ${formatCount(sampled, 'run')}`,
    ...estimate.notes,
  ];
  return lines.filter((line) => typeof line === 'string');
}
