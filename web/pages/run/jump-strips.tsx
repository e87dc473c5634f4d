import { clamp } from 'es-toolkit';
import type { Rating } from '../../../src/api/browse.ts';
import { Strip } from '../../labels/strip.tsx';
import type { LabelSet } from '../../labels/taxonomies.ts';
import { useSize } from '../../ui/use-size.ts';
import { formatRaterTitle } from './verdicts.tsx';

const maxUnitWidth = 30;
const slideKeys: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

interface JumpProps {
  taxonomy: LabelSet;
  ratings: Rating[];
  disputed: number[];
  units: number;
  current: number;
  jump: (unit: number) => void;
}

/** The raters' strips, one above the other, as a slider over the run. */
export function JumpStrips({ taxonomy, ratings, disputed, units, current, jump }: JumpProps) {
  const container = useSize();
  const unitWidth = Math.min(maxUnitWidth, container.width / units);
  return (
    <div className="jump">
      <ul>
        {ratings.map((rating) => (
          <li key={formatRaterTitle(rating)}>{formatRaterTitle(rating)}</li>
        ))}
      </ul>
      <div
        ref={container.ref}
        role="slider"
        tabIndex={0}
        aria-label={`Jump to a ${taxonomy.unit}`}
        aria-valuemin={1}
        aria-valuemax={units}
        aria-valuenow={current}
        onClick={({ clientX, currentTarget }) =>
          jump(clamp(Math.ceil((clientX - currentTarget.getBoundingClientRect().left) / unitWidth), 1, units))
        }
        onKeyDown={(event) => {
          const delta = slideKeys[event.key];
          if (delta === undefined) return;
          event.preventDefault();
          jump(clamp(current + delta, 1, units));
        }}
      >
        {ratings.map((rating, index) => (
          <Strip
            key={formatRaterTitle(rating)}
            taxonomy={taxonomy}
            labels={rating.labels}
            disputed={index === ratings.length - 1 ? disputed : undefined}
            width={unitWidth * units}
          />
        ))}
        <span className="cursor" style={{ left: (current - 1) * unitWidth, width: unitWidth }} />
      </div>
    </div>
  );
}
