import { Link } from 'react-router';
import { listAnswers, type RunAnswer } from '../../../src/api/questions.ts';
import type { TaxonomyView } from '../../../src/api/taxonomies.ts';
import { formatSetting } from '../../../src/charts/setting-text.ts';
import { LabelBadge } from '../../labels/label.tsx';
import { LabelEvidence } from '../../labels/label-details.tsx';
import { describeLabel, toTaxonomyOption } from '../../labels/taxonomies.ts';
import { useEndpoint } from '../../service/queries.ts';
import { buildRunPath, useDataset, useQueryParams } from '../../service/url.ts';
import { listRaterNames, useOverview } from '../../service/use-overview.ts';
import { Toggles, ToolbarSelect } from '../../ui/controls.tsx';
import { formatCount, formatNumber } from '../../ui/format.ts';
import { Card } from '../../ui/page.tsx';
import { QueryResult } from '../../ui/states.tsx';
import { Categories } from './categories.tsx';

const limit = 20;

function AnswerRow({ taxonomy, answer }: { taxonomy: TaxonomyView; answer: RunAnswer }) {
  const { trajectory, name, setting, label, reason, cause } = answer;
  return (
    <li className="run-answer">
      <p>
        <Link to={buildRunPath(useDataset(), trajectory)}>{name}</Link>{' '}
        <span className="faint">{formatSetting(setting)}</span>
      </p>
      {label === null ? <span className="faint">No answer</span> : <LabelBadge taxonomy={taxonomy} symbol={label} />}
      <p>{cause ?? reason}</p>
      <LabelEvidence trajectory={trajectory} details={answer} />
    </li>
  );
}

/** One rater's answers or diagnoses. `taxonomies` are those of whole runs that a judge or model has labelled. */
export function Answers({ taxonomies, taxonomy }: { taxonomies: TaxonomyView[]; taxonomy: TaxonomyView }) {
  const { dataset, automatedRaters } = useOverview();
  const view = useQueryParams();
  const raters = listRaterNames(automatedRaters.filter((rater) => rater.taxonomy === taxonomy.id));
  const rater = raters.find((name) => name === view.get('rater')) ?? raters.at(-1);
  const label = view.get('label');
  const page = Math.max(Math.trunc(Number(view.get('page'))) || 0, 1);
  const offset = (page - 1) * limit;
  const source = { question: taxonomy.id, rater, where: [] };
  const list = useEndpoint(listAnswers, { params: { dataset }, query: { ...source, label, offset, limit } });
  const hasTexts = taxonomy.answer === 'text' || list.data?.answers.some(({ cause }) => cause);

  const selects = (
    <>
      <ToolbarSelect
        label="Answers to"
        value={taxonomy.id}
        options={taxonomies.map((entry) => (entry.built_in ? toTaxonomyOption(entry) : entry.id))}
        onChange={(question) => view.set({ question, rater: '', label: '', page: '' })}
      />
      {raters.length > 1 && (
        <ToolbarSelect
          label="Rater"
          value={rater}
          options={raters}
          onChange={(name) => view.set({ rater: name, page: '' })}
        />
      )}
    </>
  );
  const renderPageButton = (targetPage: number, name: string, isEnabled: boolean) => (
    <button
      type="button"
      className="button"
      disabled={!isEnabled}
      onClick={() => view.set({ page: String(targetPage) })}
    >
      {name}
    </button>
  );
  return (
    <>
      <div className="row">{selects}</div>
      {hasTexts && <Categories key={`${taxonomy.id} ${rater}`} source={source} />}
      <Card title={taxonomy.title}>
        <QueryResult call={list}>
          {({ runs, answered, unverified, counts, total, answers }) => (
            <>
              <p role="status">
                {rater} answered for {formatNumber(answered)} of {formatCount(runs, 'run')}
                {unverified > 0 && `; ${formatNumber(unverified)} unverified`}. These counts are not corrected for judge
                error.
              </p>
              <Toggles
                label="Answer"
                pressed={[label ?? '']}
                options={[
                  { value: '', name: 'All' },
                  ...counts.map((entry) => ({
                    value: entry.label,
                    name: `${describeLabel(taxonomy, entry.label).name} ${formatNumber(entry.count)}`,
                  })),
                ]}
                onChange={(value) => view.set({ label: value, page: '' })}
              />
              <ul className="stack" aria-label="Answers">
                {answers.map((answer) => (
                  <AnswerRow key={answer.trajectory} taxonomy={taxonomy} answer={answer} />
                ))}
              </ul>
              {(page > 1 || total > limit) && (
                <div className="row">
                  <span className="faint">
                    Page {formatNumber(page)} of {formatNumber(Math.ceil(total / limit))}
                  </span>
                  {renderPageButton(page - 1, 'Previous', page > 1)}
                  {renderPageButton(page + 1, 'Next', offset + limit < total)}
                </div>
              )}
            </>
          )}
        </QueryResult>
      </Card>
    </>
  );
}
