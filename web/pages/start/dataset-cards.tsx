import { sumBy } from 'es-toolkit';
import { disableAutoLabel, enableAutoLabel, getAutoLabel } from '../../../src/api/auto-label.ts';
import { listDuplicates, mergeDuplicates } from '../../../src/api/datasets.ts';
import { formatAmount } from '../../../src/api/spend.ts';
import { useEndpoint, useEndpointMutation } from '../../service/queries.ts';
import { Checkbox } from '../../ui/controls.tsx';
import { formatCount } from '../../ui/format.ts';
import { createSubmitHandler } from '../../ui/forms.ts';
import { nameControls, optionLabels } from '../../ui/option-labels.ts';
import { Card, Scroller } from '../../ui/page.tsx';
import { ErrorNotice, Notice } from '../../ui/states.tsx';

export function AutoLabelCard({ dataset }: { dataset: string }) {
  const params = { dataset };
  const status = useEndpoint(getAutoLabel, { params }).data;
  const enabling = useEndpointMutation(enableAutoLabel);
  const disabling = useEndpointMutation(disableAutoLabel);
  if (!status) return null;
  const { request, used, waiting_runs, waiting_for } = status;
  const budget = request?.budget ?? request?.budget_tokens;
  const unit = request?.budget === undefined ? 'tokens' : 'usd';
  const button = (
    <button
      type="button"
      className="button"
      disabled={enabling.isPending || disabling.isPending}
      onClick={() => (request ? disabling.mutate({ params }) : enabling.mutate({ params, body: {} }))}
    >
      {request ? 'Stop labelling arrivals' : 'Label arrivals with rules'}
    </button>
  );
  return (
    <Card title="Arrivals" actions={button}>
      <p>
        {request
          ? `Each run that an import adds or changes is labelled with ${request.model ?? request.preset ?? 'rules'}.`
          : 'Imported runs are labelled only when you start a job.'}
        {budget !== undefined && ` ${formatAmount(unit, used)} of ${formatAmount(unit, budget)} used.`}
      </p>
      {waiting_for && (
        <Notice>
          {formatCount(waiting_runs, 'run')} not labelled yet: {waiting_for}
        </Notice>
      )}
      <ErrorNotice error={enabling.error ?? disabling.error} />
    </Card>
  );
}

const maxListedGroups = 200;

export function DuplicatesCard({ dataset }: { dataset: string }) {
  const params = { dataset };
  // The search reads every run of the dataset, so it starts only on request.
  const search = useEndpointMutation(listDuplicates);
  const merging = useEndpointMutation(mergeDuplicates, () => search.mutateAsync({ params }));
  const groups = search.data?.duplicates ?? [];
  if (groups.length === 0) {
    const button = (
      <button type="button" className="button" disabled={search.isPending} onClick={() => search.mutate({ params })}>
        Find duplicates
      </button>
    );
    return (
      <Card title="Duplicates" actions={button}>
        <p role="status">
          {search.isSuccess ? 'No execution is stored twice.' : 'Finds executions that are stored as several runs.'}
        </p>
        <ErrorNotice error={search.error} />
      </Card>
    );
  }
  const title = formatCount(
    sumBy(groups, ({ runs }) => runs.length - 1),
    'duplicate',
  );
  return (
    <Card title={title}>
      <p>
        Each line is one execution that is stored several times. A merge keeps the first id, the longest steps and all
        labels.
      </p>
      <Scroller label={title}>
        <ul className="file-messages">
          {groups.slice(0, maxListedGroups).map(({ runs, conflict }) => (
            <li key={runs[0]?.id}>
              <code>{runs[0]?.name}</code> with {runs.map((run) => run.turns).join(', ')} turns
              {conflict && `: ${nameControls(conflict)}`}
            </li>
          ))}
        </ul>
      </Scroller>
      <form
        className="row"
        onSubmit={createSubmitHandler((form) =>
          merging.mutate({ params, query: { overwrite: form.has('overwrite') } }),
        )}
      >
        {groups.some(({ conflict }) => conflict) && (
          <Checkbox name="overwrite">{optionLabels.overwrite}: also merge runs that conflict</Checkbox>
        )}
        <ErrorNotice error={merging.error} />
        <button type="submit" className="button" disabled={merging.isPending}>
          Merge duplicates
        </button>
      </form>
    </Card>
  );
}
