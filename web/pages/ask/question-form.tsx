import { useMutation } from '@tanstack/react-query';
import { LoaderCircle } from 'lucide-react';
import { useState } from 'react';
import type { EndpointInput } from '../../../src/api/client.ts';
import { askQuestion, estimateQuestion } from '../../../src/api/questions.ts';
import type { TaxonomyView } from '../../../src/api/taxonomies.ts';
import { useEndpointMutation } from '../../service/queries.ts';
import { createSessionClient } from '../../service/session.ts';
import { useDataset } from '../../service/url.ts';
import { Checkbox, Field, Options } from '../../ui/controls.tsx';
import { createSubmitHandler, getFormList, getFormText } from '../../ui/forms.ts';
import { Card } from '../../ui/page.tsx';
import { ErrorNotice } from '../../ui/states.tsx';
import { WhereFilters } from '../../ui/where-filters.tsx';
import { EstimateSummary, ModelFields, parseModelOptions } from '../jobs/model-fields.tsx';

type AskInput = EndpointInput<typeof askQuestion>;
type AskBody = AskInput['body'];

const answerTypes = [
  { value: 'boolean', name: 'Yes or no' },
  { value: 'choice', name: 'One of several choices' },
  { value: 'number', name: 'A number' },
  { value: 'step', name: 'A turn of the run' },
  { value: 'text', name: 'A sentence' },
];

function NewQuestionFields() {
  const [answerType, setAnswerType] = useState('boolean');
  return (
    <>
      <Field label="Your question">
        <textarea name="question" required rows={3} maxLength={4000} placeholder="Did the agent edit existing tests?" />
      </Field>
      <Field label="Answer type">
        <select name="answer" value={answerType} onChange={({ target }) => setAnswerType(target.value)}>
          <Options of={answerTypes} />
        </select>
      </Field>
      {answerType === 'choice' && (
        <Field label="Choices" hint="Separated by commas">
          <input name="choices" required />
        </Field>
      )}
      <Field label="Short name" hint="Optional: its key in filters and exports">
        <input name="id" spellCheck={false} pattern="[A-Za-z][A-Za-z0-9_\-]*" maxLength={64} />
      </Field>
      <Checkbox name="include" value="gold_patch">
        Show the model the gold patch
      </Checkbox>
      <Checkbox name="include" value="outcome">
        Tell the model the outcome
      </Checkbox>
    </>
  );
}

function parseNewQuestion(form: FormData) {
  return {
    question: getFormText(form, 'question') ?? '',
    answer: getFormText(form, 'answer') as AskBody['answer'],
    choices: form.has('choices') ? getFormList(form, 'choices') : undefined,
    id: getFormText(form, 'id'),
    include: form.getAll('include') as AskBody['include'],
  };
}

interface QuestionFormProps {
  questions: TaxonomyView[];
  onAsked: (questionId: string) => void;
}

/** Submitting only estimates. The job starts from a separate button, with the request that was estimated. */
export function QuestionForm({ questions, onAsked }: QuestionFormProps) {
  const params = { dataset: useDataset() };
  const [savedId, setSavedId] = useState('');
  const [where, setWhere] = useState<string[]>([]);
  const estimate = useMutation({
    mutationFn: (input: AskInput) => createSessionClient().call(estimateQuestion, input),
  });
  const ask = useEndpointMutation(askQuestion, ({ question }) => {
    estimate.reset();
    onAsked(question.id);
  });

  function submitForm(form: FormData): void {
    const question = savedId ? { question: savedId } : parseNewQuestion(form);
    estimate.mutate({ params, body: { ...parseModelOptions(form), ...question, where } });
  }
  function discardEstimate(): void {
    estimate.reset();
    ask.reset();
  }

  return (
    <Card title="Ask">
      <form className="stack" onSubmit={createSubmitHandler(submitForm)} onChange={discardEstimate}>
        <Field label="Question" hint={questions.find(({ id }) => id === savedId)?.title}>
          <select value={savedId} onChange={({ target }) => setSavedId(target.value)}>
            <Options of={[{ value: '', name: 'A new question' }, ...questions.map(({ id }) => id)]} />
          </select>
        </Field>
        {!savedId && <NewQuestionFields />}
        <div className="row" role="group" aria-label="Runs to ask about">
          <WhereFilters
            byOutcome
            where={where}
            onChange={(conditions) => {
              setWhere(conditions);
              discardEstimate();
            }}
          />
        </div>
        <ModelFields />
        <button
          type="submit"
          className={estimate.isSuccess ? 'button' : 'button primary'}
          disabled={estimate.isPending}
        >
          {estimate.isPending && <LoaderCircle className="spin" />} Estimate the cost
        </button>
        {estimate.isSuccess && (
          <>
            <EstimateSummary estimate={estimate.data} />
            <button
              type="button"
              className="button primary"
              disabled={ask.isPending}
              onClick={() => ask.mutate(estimate.variables)}
            >
              Start the job
            </button>
          </>
        )}
        <ErrorNotice error={estimate.error ?? ask.error} />
      </form>
    </Card>
  );
}
