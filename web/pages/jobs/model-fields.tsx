import { useState } from 'react';
import { getJudges, type JobEstimate } from '../../../src/api/jobs.ts';
import { formatAmount } from '../../../src/api/spend.ts';
import { useSuspenseEndpoint } from '../../service/queries.ts';
import { Checkbox, Field } from '../../ui/controls.tsx';
import { formatCount, formatDollars, formatNumber } from '../../ui/format.ts';
import { getFormNumber, getFormText } from '../../ui/forms.ts';
import { DescriptionList } from '../../ui/page.tsx';
import { Notice } from '../../ui/states.tsx';

export function parseModelOptions(form: FormData) {
  const [input, output] = [getFormNumber(form, 'input'), getFormNumber(form, 'output')];
  return {
    model: getFormText(form, 'model') ?? '',
    sample: getFormNumber(form, 'sample'),
    budget: getFormNumber(form, 'budget'),
    budget_tokens: getFormNumber(form, 'budget_tokens'),
    window: getFormNumber(form, 'window'),
    concurrency: getFormNumber(form, 'concurrency'),
    price: input === undefined || output === undefined ? undefined : { input, output },
    batch: form.has('batch') || undefined,
  };
}

/** Without `isJob`, the sample and batch fields are omitted. */
export function ModelFields({ isJob = true }: { isJob?: boolean }) {
  const hasModel = useSuspenseEndpoint(getJudges, {}).model_endpoint;
  const [hasPrice, setHasPrice] = useState(false);
  const price = { type: 'number', min: 0, step: 'any', placeholder: 'List price', required: hasPrice };
  return (
    <>
      {!hasModel && (
        <Notice tone="warn">
          This service has no model endpoint. Start it with <code>OPENAI_API_KEY</code>, and{' '}
          <code>OPENAI_BASE_URL</code> for a provider other than OpenAI.
        </Notice>
      )}
      <Field label="Model name">
        <input name="model" required spellCheck={false} />
      </Field>
      {isJob && (
        <Field label="Sample, runs" hint="A seeded pilot. A later job on more runs reuses its labels.">
          <input name="sample" type="number" min={1} placeholder="All" />
        </Field>
      )}
      <div className="fields">
        <Field label="Budget, $">
          <input name="budget" type="number" min={0} step="any" placeholder="5" />
        </Field>
        <Field label="Calls at once">
          <input name="concurrency" type="number" min={1} placeholder="16" />
        </Field>
      </div>
      <div
        className="fields"
        onChange={({ currentTarget }) =>
          setHasPrice([...currentTarget.querySelectorAll('input')].some(({ value }) => value))
        }
      >
        <Field label="$ a million tokens in">
          <input name="input" {...price} />
        </Field>
        <Field label="$ a million tokens out">
          <input name="output" {...price} />
        </Field>
      </div>
      <div className="fields">
        <Field label="Token cap, if unpriced">
          <input name="budget_tokens" type="number" min={0} placeholder="5000000" />
        </Field>
        <Field label="Context window">
          <input name="window" type="number" min={256} placeholder="As listed" />
        </Field>
      </div>
      {isJob && <Checkbox name="batch">Use the provider's batch API</Checkbox>}
    </>
  );
}

export function EstimateSummary({ estimate }: { estimate: JobEstimate }) {
  const { cost_usd: cost, cap, output_tokens: output, sampled_runs: sampled } = estimate;
  return (
    <div className="estimate stack" role="status">
      <DescriptionList
        of={{
          Cost: <b>{cost ? `${formatDollars(cost.low)} to ${formatDollars(cost.high)}` : 'No known price'}</b>,
          'Stops at': cap && formatAmount(cap.unit, cap.amount),
          'Units for the model': `${formatNumber(estimate.model_units)} of ${formatNumber(estimate.units)}`,
          Requests: formatNumber(estimate.requests),
          'Tokens in': formatNumber(estimate.input_tokens),
          'Tokens out': `${formatNumber(output.low)} to ${formatNumber(output.high)}`,
        }}
      />
      {sampled !== null && <small>Scaled up from {formatCount(sampled, 'run')}.</small>}
      {cap && cap.enough > cap.amount && (
        <Notice tone="warn">
          The job may pause at its budget. {formatAmount(cap.unit, cap.enough)} would be enough.
        </Notice>
      )}
      {estimate.notes.map((note) => (
        <small key={note}>{note}</small>
      ))}
    </div>
  );
}
