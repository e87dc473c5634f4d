import { union, xor } from 'es-toolkit';
import { ApiError } from '../../../src/api/client.ts';
import { useQueryParams } from '../../service/url.ts';
import { listRaterNames, useOverview } from '../../service/use-overview.ts';
import { Toggles, ToolbarSelect } from '../../ui/controls.tsx';
import { formatHeading } from '../../ui/format.ts';
import { Notice } from '../../ui/states.tsx';

/** The query parameters that the report and compare calls share. */
export function useStudyQuery() {
  const view = useQueryParams();
  return { where: view.all('where'), ignore: view.all('ignore'), rater: view.get('rater'), best_rater: true };
}

export function RaterSelect() {
  const view = useQueryParams();
  const names = listRaterNames(useOverview().automatedRaters);
  if (names.length < 2) return null;
  return (
    <ToolbarSelect
      label="Labels by"
      none="Best covered"
      value={view.get('rater')}
      options={names}
      onChange={(rater) => view.set({ rater })}
    />
  );
}

/** Selects the setting keys that need not match between the sides of a comparison of `comparedKey`. */
export function IgnoreToggles({ comparedKey }: { comparedKey: string | undefined }) {
  const view = useQueryParams();
  const keys = useOverview().varying.flatMap(({ key }) => (key === comparedKey ? [] : key));
  if (keys.length === 0) return null;
  return (
    <span className="row">
      <span className="faint">Ignore</span>
      <Toggles
        label="Ignore"
        pressed={view.all('ignore')}
        options={keys.map((key) => ({ value: key, name: formatHeading(key) }))}
        onChange={(key) => view.set({ ignore: xor(view.all('ignore'), [key]), comparison: '' })}
      />
    </span>
  );
}

export function Cautions({ cautions }: { cautions: readonly string[] }) {
  if (cautions.length === 0) return null;
  return (
    <Notice tone="warn">
      <ul className="cautions">
        {cautions.map((caution) => (
          <li key={caution}>{caution}</li>
        ))}
      </ul>
    </Notice>
  );
}

/** Offers the remedy of a failed report or compare call. The URL's parameters have the names of the call's. */
export function RemedyButton({ error }: { error: Error | null }) {
  const view = useQueryParams();
  if (!(error instanceof ApiError) || !error.remedy) return null;
  const { parameter, values } = error.remedy;
  return (
    <div className="row">
      <button
        type="button"
        className="button"
        onClick={() => view.set({ [parameter]: union(view.all(parameter), values) })}
      >
        {formatHeading(parameter)} {values.join(', ')} and compare
      </button>
    </div>
  );
}
