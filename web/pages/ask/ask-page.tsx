import { MessageCircleQuestion } from 'lucide-react';
import { listQuestions } from '../../../src/api/questions.ts';
import { useSuspenseEndpoint } from '../../service/queries.ts';
import { useQueryParams } from '../../service/url.ts';
import { useOverview } from '../../service/use-overview.ts';
import { PageHead } from '../../ui/page.tsx';
import { EmptyState } from '../../ui/states.tsx';
import { JobCard } from '../jobs/job-card.tsx';
import { useJobs } from '../jobs/use-jobs.ts';
import { Answers } from './answers.tsx';
import { QuestionForm } from './question-form.tsx';

export function Component() {
  const { dataset, taxonomies, automatedRaters } = useOverview();
  const { questions } = useSuspenseEndpoint(listQuestions, {});
  const view = useQueryParams();
  const answered = taxonomies.filter(
    ({ id, unit }) => unit === 'run' && automatedRaters.some((rater) => rater.taxonomy === id),
  );
  const questionId = view.get('question') ?? answered.at(-1)?.id;
  const taxonomy = answered.find(({ id }) => id === questionId);
  const job = useJobs(dataset).data?.jobs.find(({ selection }) => selection.taxonomy === questionId);
  const isUnfinished = job !== undefined && (job.state !== 'done' || job.failed > 0);

  return (
    <>
      <PageHead
        title="Ask"
        about="A model reads each run, answers your question and quotes its evidence, which is checked."
      />
      <div className="with-form">
        <QuestionForm
          questions={questions}
          onAsked={(question) => view.set({ question, rater: '', label: '', page: '' })}
        />
        <div className="stack">
          {isUnfinished && <JobCard job={job} />}
          {taxonomy && <Answers key={taxonomy.id} taxonomies={answered} taxonomy={taxonomy} />}
          {!taxonomy && !isUnfinished && (
            <EmptyState icon={MessageCircleQuestion} title="No answers yet">
              <p>Try a question on a sample first. The full job reuses those answers.</p>
            </EmptyState>
          )}
        </div>
      </div>
    </>
  );
}
