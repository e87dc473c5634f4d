import { Tags } from 'lucide-react';
import { useDataset } from '../../service/url.ts';
import { PageHead } from '../../ui/page.tsx';
import { EmptyState, QueryResult } from '../../ui/states.tsx';
import { JobCard } from './job-card.tsx';
import { NewJob } from './new-job.tsx';
import { useJobs } from './use-jobs.ts';

export function Component() {
  const jobs = useJobs(useDataset());
  return (
    <>
      <PageHead title="Jobs" about="A job runs one judge over the runs that it has not yet labelled." />
      <div className="with-form">
        <NewJob />
        <div className="stack">
          <QueryResult call={jobs}>
            {(response) =>
              response.jobs.length === 0 ? (
                <EmptyState icon={Tags} title="No jobs yet">
                  <p>
                    The rules are free and take moments. A model costs money, and you see how much before it starts.
                  </p>
                </EmptyState>
              ) : (
                response.jobs.map((job) => <JobCard key={job.id} job={job} />)
              )
            }
          </QueryResult>
        </div>
      </div>
    </>
  );
}
