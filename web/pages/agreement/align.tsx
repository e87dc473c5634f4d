import { useMutation } from '@tanstack/react-query';
import { omit } from 'es-toolkit';
import { useEffect, useState } from 'react';
import { useNavigate } from 'react-router';
import {
  type Alignment,
  createAlignment,
  estimateAlignment,
  isAlignmentActive,
  listAlignments,
} from '../../../src/api/alignments.ts';
import type { EndpointInput } from '../../../src/api/client.ts';
import type { JobRequest } from '../../../src/api/job-request.ts';
import { createJob, estimateJob } from '../../../src/api/jobs.ts';
import { formatAmount } from '../../../src/api/spend.ts';
import { invalidateAllQueries, useEndpoint, useEndpointMutation } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';
import { buildDatasetPath, useDataset } from '../../service/url.ts';
import { Field, Options } from '../../ui/controls.tsx';
import { Download } from '../../ui/download.tsx';
import { formatCount, formatDecimal, formatNumber, formatShare } from '../../ui/format.ts';
import { createSubmitHandler, getFormText } from '../../ui/forms.ts';
import { Card, DescriptionList } from '../../ui/page.tsx';
import { ErrorNotice, Loading, Notice } from '../../ui/states.tsx';
import { EstimateSummary, ModelFields, parseModelOptions } from '../jobs/model-fields.tsx';
import { formatRaterName, useLabelScope } from './pair.ts';

type AlignmentBody = EndpointInput<typeof createAlignment>['body'];

const stateDescriptions: Partial<Record<Alignment['state'], string>> = {
  baseline: 'Labelling with the current prompt',
  writing: 'Writing rules from the training tasks',
  scoring: 'Labelling the held-out runs with the new prompt',
};

/** Submitting the form only estimates. The button that spends money is separate, and follows the estimate. */
function AlignmentForm({ taxonomy, references, onStarted }: AlignmentsProps & { onStarted: () => void }) {
  const params = { dataset: useDataset() };
  const scope = useLabelScope();
  const estimate = useMutation({
    mutationFn: (body: AlignmentBody) => createSessionClient().call(estimateAlignment, { params, body }),
  });
  const start = useEndpointMutation(createAlignment, onStarted);

  function requestEstimate(form: FormData): void {
    const options = omit(parseModelOptions(form), ['batch', 'sample']);
    estimate.mutate({ ...options, ...scope, taxonomy, reference: getFormText(form, 'reference') });
  }
  return (
    <form className="stack narrow" onSubmit={createSubmitHandler(requestEstimate)} onChange={estimate.reset}>
      <Field label="Reference labels">
        <select name="reference">
          <Options
            of={[
              { value: '', name: "Default: people's, with rulings" },
              ...references.map((value) => ({ value, name: formatRaterName(value) })),
            ]}
          />
        </select>
      </Field>
      <ModelFields isJob={false} />
      <button type="submit" className="button" disabled={estimate.isPending}>
        Estimate the cost
      </button>
      <ErrorNotice error={estimate.error ?? start.error} />
      {estimate.isSuccess && (
        <>
          <EstimateSummary estimate={estimate.data} />
          <button
            type="button"
            className="button primary"
            disabled={start.isPending}
            onClick={() => start.mutate({ params, body: estimate.variables })}
          >
            Start the alignment
          </button>
        </>
      )}
    </form>
  );
}

function AlignedJudgeActions({ request, filename }: { request: JobRequest; filename: string }) {
  const navigate = useNavigate();
  const estimate = useMutation({ mutationFn: () => createSessionClient().call(estimateJob, { body: request }) });
  const start = useEndpointMutation(createJob, () => navigate(buildDatasetPath(request.dataset, 'jobs')));
  return (
    <>
      <div className="row">
        <Download filename={filename} load={() => Promise.resolve(new Response(`${request.prompt}\n`))}>
          Prompt file
        </Download>
        <button type="button" className="button" disabled={estimate.isPending} onClick={() => estimate.mutate()}>
          Estimate labelling all runs
        </button>
      </div>
      <ErrorNotice error={estimate.error ?? start.error} />
      {estimate.isSuccess && (
        <>
          <EstimateSummary estimate={estimate.data} />
          <div className="row">
            <button
              type="button"
              className="button primary"
              disabled={start.isPending}
              onClick={() => start.mutate({ body: request })}
            >
              Label all runs with this judge
            </button>
          </div>
        </>
      )}
    </>
  );
}

function AlignmentDetails({ alignment }: { alignment: Alignment }) {
  const { id, taxonomy, model, attempt, state, reason, result, prompt, job_request, training, spend } = alignment;
  return (
    <section className="stack" aria-label={`Attempt ${attempt}`}>
      <h3>
        Attempt {attempt}: {model} against {formatRaterName(alignment.reference)}
      </h3>
      {isAlignmentActive(alignment) && <Loading>{stateDescriptions[state]}</Loading>}
      {reason && (
        <Notice tone="bad">{reason}. Starting it again continues it; stored labels are not paid for twice.</Notice>
      )}
      {result && (
        <>
          <Notice tone={result.gain_shown ? 'info' : 'warn'}>{result.summary}</Notice>
          <DescriptionList
            of={{
              [result.weighted ? 'Held-out weighted κ' : 'Held-out κ']:
                `${formatDecimal(result.kappa_before)} → ${formatDecimal(result.kappa_after)}`,
              Disagreements: `${formatNumber(result.disagreements_before)} → ${formatNumber(result.disagreements_after)} of ${formatNumber(result.n)}`,
              'Trained on': `${formatCount(training.units, 'label')} in ${formatCount(training.tasks, 'task')}`,
              'More input tokens': formatShare(alignment.added_input_share),
              Spent: formatAmount(spend.unit, spend.spent),
            }}
          />
          <pre className="code">{prompt}</pre>
          {job_request && <AlignedJudgeActions request={job_request} filename={`${taxonomy}-aligned-${id}.md`} />}
        </>
      )}
    </section>
  );
}

interface AlignmentsProps {
  taxonomy: string;
  /** Names of the raters that can be the reference. */
  references: string[];
}

export function Alignments({ taxonomy, references }: AlignmentsProps) {
  const [isFormOpen, setFormOpen] = useState(false);
  const list = useEndpoint(
    listAlignments,
    { params: { dataset: useDataset() } },
    { getRefetchInterval: (response) => (response?.alignments.some(isAlignmentActive) ? 1_000 : false) },
  );
  const alignments = list.data?.alignments.filter((alignment) => alignment.taxonomy === taxonomy) ?? [];
  const isRunning = alignments.some(isAlignmentActive);
  // An alignment adds raters, so the page's figures are refreshed when it ends.
  useEffect(() => (isRunning ? () => void invalidateAllQueries() : undefined), [isRunning]);

  const toggle = (
    <button
      type="button"
      className="button"
      aria-expanded={isFormOpen}
      disabled={isRunning}
      onClick={() => setFormOpen(!isFormOpen)}
    >
      Align a judge
    </button>
  );
  return (
    <Card
      title="Improve a judge"
      about="A model writes added rules from the disagreements in half of the tasks. The other half tests the gain."
      actions={toggle}
    >
      <div className="stack">
        <ErrorNotice error={list.error} />
        {isFormOpen && (
          <AlignmentForm taxonomy={taxonomy} references={references} onStarted={() => setFormOpen(false)} />
        )}
        {alignments.toReversed().map((alignment) => (
          <AlignmentDetails key={alignment.id} alignment={alignment} />
        ))}
      </div>
    </Card>
  );
}
