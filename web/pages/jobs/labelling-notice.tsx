import { Link, useNavigate } from 'react-router';
import { createJob, isJobActive } from '../../../src/api/jobs.ts';
import { useEndpointMutation } from '../../service/queries.ts';
import { buildDatasetPath } from '../../service/url.ts';
import { useOverview } from '../../service/use-overview.ts';
import { formatNumber } from '../../ui/format.ts';
import { ErrorNotice, Notice } from '../../ui/states.tsx';
import { useJobs } from './use-jobs.ts';

export function LabelWithRulesButton({ dataset, autoFocus }: { dataset: string; autoFocus?: boolean }) {
  const navigate = useNavigate();
  const createMutation = useEndpointMutation(createJob, () => navigate(buildDatasetPath(dataset)));
  return (
    <>
      <button
        type="button"
        className="button primary"
        title="Free: no model is called"
        autoFocus={autoFocus}
        disabled={createMutation.isPending}
        onClick={() => createMutation.mutate({ body: { dataset, judge: 'rules' } })}
      >
        Label with the rules
      </button>
      <ErrorNotice error={createMutation.error} />
    </>
  );
}

/** Shows the progress of an active job, or a button to start the first job. */
export function LabellingNotice() {
  const { dataset, raters } = useOverview();
  const job = useJobs(dataset).data?.jobs.find(isJobActive);
  const jobsPage = buildDatasetPath(dataset, 'jobs');
  if (job) {
    return (
      <Notice>
        <div className="row">
          <Link to={jobsPage}>Labelling</Link>
          <progress aria-label="Labelling" value={job.done + job.failed} max={job.total} />
          {formatNumber(job.done)} of {formatNumber(job.total)}
        </div>
      </Notice>
    );
  }
  if (raters.some(({ kind }) => kind === 'judge')) return null;
  return (
    <Notice>
      <div className="row">
        No judge has labelled these runs.
        <LabelWithRulesButton dataset={dataset} />
        <Link to={jobsPage}>Use a model</Link>
      </div>
    </Notice>
  );
}
