import { type Effect, EffectReader } from '../../trajectory/effects/index.ts';
import type { Action } from '../../trajectory/model.ts';
import { isCodePath } from '../../trajectory/paths.ts';
import { ArtifactTracker } from './artifacts.ts';
import {
  describeTarget,
  markAsGuess,
  matchConfident,
  matchTentative,
  type RuleMatch,
  selectByPrecedence,
} from './rule-match.ts';

type ActionType = 'I' | 'S' | 'C' | 'M' | 'E' | 'X' | 'T' | 'V' | 'N' | 'G';
const precedence: ActionType[] = ['C', 'M', 'T', 'E', 'X', 'V', 'I', 'S', 'G', 'N'];

/** Commands whose redirected output is a derived file rather than a log. */
const textFilterPattern = /^(?:cat|sed|awk|jq|head|tail|sort|cut|base64)$/;

/** Returns the runs of a checker script that are guarded by a test for its existence. Those are V, not X. */
function findOptionalChecks(effects: readonly Effect[]): Set<Effect> {
  const tested = new Set(
    effects.flatMap(({ kind, by, paths }) => (kind === 'general' && /^(?:\[|test)$/.test(by) ? paths : [])),
  );
  return new Set(
    effects.filter(
      ({ kind, paths: [path = ''] }) => kind === 'run' && tested.has(path) && /check|verif|valid|test/.test(path),
    ),
  );
}

/** Labels the actions of one terminal run, in order. */
export class ActionLabeller {
  readonly #reader = new EffectReader();
  readonly #artifacts: ArtifactTracker;

  constructor(taskText: string) {
    this.#artifacts = new ArtifactTracker(taskText);
  }

  label(action: Action): RuleMatch<ActionType> {
    const effects = this.#reader.read(action);
    const changesDirectory = effects.some(({ kind }) => kind === 'navigate');
    const optionalChecks = findOptionalChecks(effects);
    const matches = effects.flatMap((effect) => {
      const isFallback = optionalChecks.size > 0 && effect.kind === 'inline';
      const match =
        optionalChecks.has(effect) || isFallback
          ? matchTentative('V', 'optional-checker', 'runs a checker, if there is one')
          : this.#matchEffect(effect);
      this.#artifacts.recordEffect(effect);
      if (changesDirectory && effect.by === 'echo' && effect.kind === 'general') return [];
      return effect.isGuess ? markAsGuess(match) : match;
    });
    this.#artifacts.recordObservation(action.observation);
    return selectByPrecedence(matches, precedence) ?? matchConfident('G', 'no-command', 'no command');
  }

  #matchEffect(effect: Effect): RuleMatch<ActionType> {
    const target = describeTarget(effect);
    const artifact = () => effect.paths.find((path) => this.#artifacts.isArtifact(path, effect.by));

    switch (effect.kind) {
      case 'create':
        return matchConfident('C', 'create', `writes ${target}`, !effect.program);
      case 'edit':
        return matchConfident('M', 'edit', `edits ${target}`);
      case 'capture':
        return textFilterPattern.test(effect.by)
          ? matchTentative('C', 'capture', `writes ${target}`)
          : matchConfident('G', 'capture', `saves output in ${target}`);
      case 'test':
        return matchConfident('T', 'test', `runs tests with ${effect.by}`);
      case 'install':
      case 'build':
        return matchConfident('E', effect.kind, `${effect.kind === 'build' ? 'builds' : 'sets up'} with ${effect.by}`);
      case 'serve':
        return matchConfident('E', 'serve', `starts ${effect.by}`);
      case 'run':
        return matchConfident('X', 'run', `runs ${effect.by}`, isCodePath(effect.by));
      case 'inline':
        return this.#matchInline(effect, artifact());
      case 'lint':
        return matchTentative('V', 'lint', `checks with ${effect.by}`);
      case 'compare':
        return matchTentative(this.#artifacts.hasSideEffects ? 'V' : 'I', 'compare', `compares with ${effect.by}`);
      case 'connect':
        return matchConfident(
          'V',
          'connect',
          `queries a local service with ${effect.by}`,
          this.#artifacts.hasStartedService,
        );
      case 'monitor':
        return this.#artifacts.hasStartedService
          ? matchTentative('V', 'monitor', `checks its service with ${effect.by}`)
          : matchConfident('S', 'monitor', `lists processes with ${effect.by}`);
      case 'read':
      case 'search':
        return this.#matchRead(effect, artifact());
      case 'consult':
        return matchTentative('I', 'consult', `reads documentation with ${effect.by}`);
      case 'probe':
        return matchConfident('S', 'probe', `queries the environment with ${effect.by}`);
      case 'navigate':
        return matchConfident('N', 'navigate', `only ${effect.by}`);
      default:
        return matchConfident('G', effect.kind, `general work with ${effect.by}`);
    }
  }

  #matchRead(effect: Effect, artifact: string | undefined): RuleMatch<ActionType> {
    const { kind, by, paths } = effect;
    if (artifact !== undefined) {
      const reason = `checks its own ${describeTarget({ by, paths: [artifact] })}`;
      return matchConfident(
        'V',
        `${kind}-artifact`,
        reason,
        kind === 'read' && this.#artifacts.isRequestedOutput(artifact),
      );
    }
    const reason = `${kind === 'read' ? 'reads' : 'searches'} ${describeTarget(effect)}`;
    if (/^\/proc\/(?:net|[\d$[*])/.test(paths[0] ?? ''))
      return matchTentative(this.#artifacts.hasStartedService ? 'V' : 'S', 'read-proc', reason);
    const isAmbiguous =
      paths.length === 0 ? this.#artifacts.hasSideEffects : paths.some((path) => this.#artifacts.mayBeArtifact(path));
    return matchConfident(kind === 'read' ? 'I' : 'S', kind, reason, !isAmbiguous);
  }

  #matchInline({ by, program }: Effect, artifact: string | undefined): RuleMatch<ActionType> {
    const reason = `runs a ${by} snippet`;
    if (program?.purpose === 'probe')
      return matchTentative('S', 'inline-probe', `${reason} that reports what is installed`);
    if (program?.purpose === 'connect')
      return matchTentative('V', 'inline-connect', `${reason} that queries a local service`);
    if (artifact !== undefined && program?.written.length === 0)
      return matchTentative('V', 'inline-artifact', `${reason} that checks its own output`);
    return program?.purpose === 'show'
      ? matchTentative('I', 'inline', `${reason} that shows a file`)
      : matchTentative('X', 'inline', reason);
  }
}
