import { uniq } from 'es-toolkit';
import { Pause, Play, RotateCw, X } from 'lucide-react';
import {
  type Certification,
  cancelJob,
  isJobActive,
  type Job,
  type PauseCause,
  pauseJob,
  resumeJob,
  retryJob,
} from '../../../src/api/jobs.ts';
import { formatAmount } from '../../../src/api/spend.ts';
import { formatDuration } from '../../../src/charts/format.ts';
import { useEndpointMutation } from '../../service/queries.ts';
import { Field } from '../../ui/controls.tsx';
import {
  formatCount,
  formatDateTime,
  formatHeading,
  formatNonzeroCount,
  formatNumber,
  formatShare,
} from '../../ui/format.ts';
import { createSubmitHandler, getFormNumber } from '../../ui/forms.ts';
import { Card, DescriptionList } from '../../ui/page.tsx';
import { ErrorNotice, Notice } from '../../ui/states.tsx';

const tones = { queued: '', running: 'accent', paused: 'warn', done: 'good', failed: 'bad', cancelled: '' };

const waitMessages = {
  worker: 'Waiting for a worker.',
  'rate-limit': "Delayed by the endpoint's rate limit.",
  batch: "Waiting for the provider's batch.",
  certification: 'Certifying the rules on a sample of runs. Labels are stored once that ends.',
  'calls-in-flight': 'Waiting for calls that were already sent.',
};

const pauseAdvice: Record<PauseCause, string> = {
  requested: 'Resume to continue.',
  interrupted: 'Resume to continue.',
  auth: 'The provider rejected the API key. Restart the service with a valid key, then resume.',
  model: 'The provider does not know this model. Cancel this job, and start one with the correct model name.',
  parameter: 'The model rejected a parameter. Cancel this job, and start one without it.',
  quota: "The provider's quota is used up. Add credit there or wait for the reset, then resume.",
  budget: 'The job reached its budget. Raise the total budget below, then resume.',
  window: "The prompt does not fit the context window. Enter the model's actual window below, then resume.",
  endpoint: 'Calls to the model endpoint fail. Check that it is running and reachable, then resume.',
  'invalid-responses': 'The model returns no valid labels. Cancel this job, and start one with a stronger model.',
};

const callProblemTitles = { failing: 'Calls are failing, and are being retried.', hanging: 'Calls are hanging.' };

function formatSelection({ where, trajectories, sample }: Job['selection']): string {
  const parts = [...where];
  if (trajectories !== null) parts.push(formatCount(trajectories, 'listed run'));
  if (sample !== null) parts.push(`a sample of ${formatNumber(sample)}`);
  return parts.join(', ') || 'All runs';
}

function JobControls({ job }: { job: Job }) {
  const params = { id: job.id };
  const [pause, cancel] = [useEndpointMutation(pauseJob), useEndpointMutation(cancelJob)];
  const paused = job.state === 'paused';
  const restart = useEndpointMutation(paused ? resumeJob : retryJob);
  const isUnfinished = paused || isJobActive(job);
  const canRestart = paused || (!isUnfinished && job.done < job.total);
  if (!isUnfinished && !canRestart) return null;

  function submitForm(form: FormData): void {
    const cap = getFormNumber(form, 'cap');
    const budget = job.spend?.unit === 'tokens' ? { budget_tokens: cap } : { budget: cap };
    restart.mutate({ params, body: { ...budget, window: getFormNumber(form, 'window') } });
  }
  return (
    <form className="row bottom" onSubmit={createSubmitHandler(submitForm)}>
      {canRestart && job.spend && (
        <Field label={job.spend.unit === 'usd' ? 'Total budget, $' : 'Total budget, tokens'}>
          <input name="cap" type="number" min={0} step="any" defaultValue={job.spend.cap} />
        </Field>
      )}
      {job.pause_cause === 'window' && (
        <Field label="Context window">
          <input name="window" type="number" min={256} />
        </Field>
      )}
      {canRestart && (
        <button type="submit" className="button" disabled={restart.isPending}>
          {paused ? <Play /> : <RotateCw />} {paused ? 'Resume' : 'Retry missing units'}
        </button>
      )}
      {isJobActive(job) && (
        <button type="button" className="button" onClick={() => pause.mutate({ params })}>
          <Pause /> Pause
        </button>
      )}
      {isUnfinished && (
        <button type="button" className="button" onClick={() => cancel.mutate({ params })}>
          <X /> Cancel
        </button>
      )}
      <ErrorNotice error={restart.error ?? pause.error ?? cancel.error} />
    </form>
  );
}

function CertificationSummary({ certification }: { certification: Certification }) {
  const { taxonomy, min_agreement: minAgreement, confidence, units, saved_units: savedUnits } = certification;
  const escalated = certification.rules.filter(({ certified }) => !certified);
  return (
    <details>
      <summary>
        {taxonomy}: at least {formatShare(minAgreement)} agreement with the model, at {formatShare(confidence)}{' '}
        confidence. Certified rules saved {formatNumber(savedUnits)} of {formatCount(units, 'unit')}.
      </summary>
      <p>{escalated.length > 0 ? 'Escalated to the model:' : 'No rule was escalated.'}</p>
      <ul>
        {escalated.map(({ rule, harness, checked, disagreed, ...stratum }) => (
          <li key={`${rule} ${harness}`}>
            <code>{rule}</code> {harness && `on ${harness}`}: {formatCount(stratum.units, 'unit')}; the model disagreed
            on {formatNumber(disagreed)} of {formatNumber(checked)} sampled
          </li>
        ))}
      </ul>
    </details>
  );
}

export function JobCard({ job }: { job: Job }) {
  const { spend, check, total, done, failed } = job;
  return (
    <Card
      title={uniq(job.raters.map(({ name }) => name)).join(', ') || job.judge}
      about={[...job.raters.map(({ taxonomy }) => taxonomy), formatDateTime(job.created_at)].join(' · ')}
      actions={
        <span className={`badge ${tones[job.state]}`} role="status">
          {formatHeading(job.state)}
        </span>
      }
    >
      <progress aria-label="Units answered" value={total === 0 ? 1 : done / total} />
      <DescriptionList
        of={{
          Runs: formatSelection(job.selection),
          Units: `${formatNumber(done)} of ${formatNumber(total)}`,
          Failed: failed > 0 ? <span className="bad">{formatNumber(failed)}</span> : '0',
          Abstained: formatNonzeroCount(job.abstained),
          'Labelled before': formatNonzeroCount(job.reused),
          Spent: spend
            ? `${formatAmount(spend.unit, spend.spent)} of ${formatAmount(spend.unit, spend.cap)}`
            : 'Nothing',
          'Unconfirmed, at most': spend && spend.unconfirmed > 0 && formatAmount(spend.unit, spend.unconfirmed),
          Calls: spend && formatNumber(spend.calls),
          'Model agrees with the rules': check && `${formatShare(check.share)} of ${formatNumber(check.units)}`,
          'Time left': job.seconds_left !== null && formatDuration(job.seconds_left),
        }}
      />
      {job.certification?.map((entry) => (
        <CertificationSummary key={entry.taxonomy} certification={entry} />
      ))}
      {job.reason && (
        <Notice tone={job.state === 'failed' ? 'bad' : 'warn'}>
          {job.pause_cause && <b>{pauseAdvice[job.pause_cause]} </b>}
          {job.reason}
        </Notice>
      )}
      {job.call_problem && (
        <Notice tone="warn">
          <b>{callProblemTitles[job.call_problem.kind]}</b> {job.call_problem.message}
        </Notice>
      )}
      {[...(job.waiting_for ? [waitMessages[job.waiting_for]] : []), ...job.notes].map((note) => (
        <small key={note}>{note}</small>
      ))}
      <JobControls job={job} />
    </Card>
  );
}
