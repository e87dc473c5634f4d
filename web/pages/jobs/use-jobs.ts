import { isJobActive, type Job, listJobs } from '../../../src/api/jobs.ts';
import { useEndpoint } from '../../service/queries.ts';

const isInProgress = (job: Job): boolean => isJobActive(job) || job.waiting_for !== null;

/** Also polls, less often, when no job is active, because the CLI can start jobs. */
export function useJobs(dataset: string) {
  return useEndpoint(
    listJobs,
    { query: { dataset } },
    { getRefetchInterval: (response) => (response?.jobs.some(isInProgress) ? 700 : 10_000) },
  );
}
