import { createSubmitHandler, getFormText } from '../ui/forms.ts';

interface TurnInputProps {
  /** The current answer: a turn number, or any other label. */
  label: string | null | undefined;
  maxTurn?: number;
  onSubmit: (turn: string) => void;
}

/** Takes the answer to a step question. */
export function TurnInput({ label, maxTurn, onSubmit }: TurnInputProps) {
  const turn = Number(label) > 0 ? Number(label) : undefined;
  return (
    <form
      className="row turn-input"
      onSubmit={createSubmitHandler((form) => onSubmit(getFormText(form, 'turn') ?? ''))}
    >
      <label className="row">
        Turn <input key={turn} name="turn" type="number" min={1} max={maxTurn} required defaultValue={turn} />
      </label>
      <button type="submit" className="button primary">
        Save turn
      </button>
    </form>
  );
}
