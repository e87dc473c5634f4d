import { useEffect, useRef } from 'react';
import { Outlet } from 'react-router';
import { useJobs } from '../pages/jobs/use-jobs.ts';
import { invalidateAllQueries } from '../service/queries.ts';
import { useDataset } from '../service/url.ts';

/** Invalidates all queries when a job changes state, so that the current page shows the new labels. */
export function DatasetFrame() {
  const dataset = useDataset();
  const states = useJobs(dataset)
    .data?.jobs.map(({ id, state }) => `${id} ${state}`)
    .join();
  const previousStates = useRef(states);
  useEffect(() => {
    if (previousStates.current !== undefined && previousStates.current !== states) void invalidateAllQueries();
    previousStates.current = states;
  }, [states]);
  return <Outlet key={dataset} />;
}
