import { type Effect, EffectReader } from '../../trajectory/effects/index.ts';
import type { Turn } from '../../trajectory/model.ts';
import {
  isBackupPath,
  isGeneratedPath,
  isNearRoot,
  isNotesPath,
  isPatchPath,
  isTestPath,
} from '../../trajectory/paths.ts';
import { type FileRole, isSourceRole, RepairFileTracker } from '../../trajectory/repair-files.ts';
import { AgentTestTracker, isInlineTestEdit } from './agent-tests.ts';
import { extractClosingRemark, IntentTracker, isDebugPrintEdit } from './intent.ts';
import {
  describeTarget,
  markAsGuess,
  matchConfident,
  matchTentative,
  type RuleMatch,
  selectByPrecedence,
} from './rule-match.ts';

type Phase = 'L' | 'R' | 'F' | 'V' | 'O';
const precedence: Phase[] = ['F', 'V', 'R', 'L', 'O'];

/** Build tools that are not also their language's type checker. */
const buildOnlyPattern = /^(?:g?make|cmake|meson|ninja)$/;

/** Labels the turns of one repair run, in order. */
export class PhaseLabeller {
  readonly files = new RepairFileTracker();
  /** Whether any effect so far was labelled F. */
  hasFix = false;
  readonly #reader = new EffectReader();
  readonly #tests = new AgentTestTracker();
  /** Reset at each fix. */
  #intents = new IntentTracker();
  #remark = '';

  label(turn: Turn): RuleMatch<Phase> {
    this.#remark = extractClosingRemark(turn.thought);
    const matches = turn.actions.flatMap((action) => {
      const effects = this.#reader.read(action);
      const actionMatches = effects.map((effect) => this.#applyEffect(effect));
      const runsCode = effects.some(({ kind }) => kind === 'run' || kind === 'inline' || kind === 'test');
      if (runsCode && actionMatches.at(-1)?.label !== 'F')
        this.#intents.recordRun(action.observation ?? turn.observation ?? '');
      return actionMatches;
    });
    return selectByPrecedence(matches, precedence) ?? matchConfident('O', 'no-action', 'no action');
  }

  #applyEffect(effect: Effect): RuleMatch<Phase> {
    const match = this.#matchEffect(effect);
    if (match.label === 'F') {
      this.hasFix = true;
      this.#intents = new IntentTracker();
    }
    return effect.isGuess ? markAsGuess(match) : match;
  }

  #matchEffect(effect: Effect): RuleMatch<Phase> {
    const { kind, by, paths } = effect;
    const target = describeTarget(effect);
    switch (kind) {
      case 'read':
      case 'search':
        return this.#matchRead(effect);
      case 'history':
        return matchConfident('L', kind, `reads history with ${by}`);
      case 'consult':
        return matchTentative('L', kind, `reads documentation with ${by}`);
      case 'compare':
        return matchTentative('O', kind, `compares ${target}`);
      case 'create':
      case 'edit':
      case 'capture': {
        const matches = paths.map((path) => this.#matchWrite(path, this.files.recordWrite(path, effect), effect));
        return (
          selectByPrecedence(matches, precedence) ??
          matchTentative(kind === 'edit' ? 'F' : 'O', 'write-unnamed', `writes with ${by}`)
        );
      }
      case 'copy':
        return this.#matchCopy(effect);
      case 'revert':
        return paths.length > 0 && paths.every(isTestPath)
          ? matchTentative('O', 'revert-tests', `restores ${target}`)
          : matchTentative(this.hasFix ? 'F' : 'O', kind, `undoes changes with ${by}`);
      case 'remove':
        return paths.some((path) => isSourceRole(this.files.getRole(path)))
          ? matchTentative('F', kind, `deletes ${target}`)
          : matchConfident('O', kind, `deletes ${target}`);
      case 'test':
      case 'lint':
        return this.#matchTest(effect);
      case 'run':
      case 'inline':
      case 'connect':
      case 'serve':
        return this.#matchRun(effect);
      case 'build':
        if (paths.some((path) => this.files.isAgentFile(path)))
          return this.#matchExperiment('build-script', `compiles ${target}`, effect);
        return matchTentative(this.hasFix && !buildOnlyPattern.test(by) ? 'V' : 'O', kind, `builds with ${by}`);
      case 'mkdir':
      case 'navigate':
        for (const path of paths) this.files.recordDirectory(path, kind === 'mkdir');
        return matchConfident('O', kind, `only ${by}`);
      case 'install':
      case 'probe':
        return matchConfident('O', kind, `environment work with ${by}`);
      default:
        return matchConfident('O', kind, `auxiliary work with ${by}`);
    }
  }

  #matchRead(effect: Effect): RuleMatch<Phase> {
    const { kind, paths } = effect;
    const reason = `${kind === 'read' ? 'reads' : 'searches'} ${describeTarget(effect)}`;
    const everyPath = (predicate: (path: string) => boolean) => paths.length > 0 && paths.every(predicate);
    if (everyPath(isNotesPath)) return matchTentative('O', 'read-notes', reason);
    if (everyPath((path) => isPatchPath(path) || this.files.getRole(path) === 'auxiliary'))
      return matchConfident('O', 'read-auxiliary', reason);
    if (everyPath((path) => this.files.getRole(path) === 'output' || /(?:^|\/)_build\b/.test(path))) {
      return { ...this.#matchExperiment('read-output', reason, effect), isConfident: false };
    }
    if (kind === 'read') for (const path of paths) this.files.recordRead(path);
    return matchConfident(
      'L',
      kind,
      reason,
      !everyPath((path) => this.files.isAgentFile(path) || isGeneratedPath(path)),
    );
  }

  #matchWrite(path: string, role: FileRole, effect: Effect): RuleMatch<Phase> {
    const fileEffect = { ...effect, paths: [path] };
    const reason = `${effect.kind === 'edit' ? 'edits' : 'writes'} ${describeTarget(fileEffect)}`;
    if (role === 'experiment' || path.endsWith('.rs')) this.#tests.recordWrite(path, effect);
    switch (role) {
      case 'source':
      case 'patcher':
        if (isInlineTestEdit(effect))
          return {
            ...this.#matchExperiment('write-inline-test', `${reason}, adding a test`, fileEffect),
            isConfident: false,
          };
        if (isDebugPrintEdit(effect, this.#remark)) {
          if (role === 'patcher') this.files.setRole(path, 'experiment', true);
          return matchTentative('R', 'debug-prints', `${reason}, for debug prints`);
        }
        if (role === 'patcher') return matchConfident('F', 'write-patcher', `${reason}, which patches the source`);
        // Documentation has its own rule id, because agents also keep plans in Markdown files of any name.
        return matchConfident('F', /\.(?:mdx?|rst|txt)$/i.test(path) ? 'edit-docs' : 'edit-source', reason);
      case 'new source':
        return matchTentative(
          'F',
          /\.(?:mdx?|rst|txt)$/i.test(path) ? 'new-docs' : 'new-source',
          `${reason}, a new file of the project`,
        );
      case 'viewer':
        return matchTentative('L', 'write-viewer', `${reason}, which prints source`);
      case 'experiment':
        return this.#matchExperiment('write-script', reason, fileEffect);
      default:
        return matchConfident('O', 'write-auxiliary', reason, effect.kind === 'capture');
    }
  }

  #matchCopy(effect: Effect): RuleMatch<Phase> {
    const [from = '', to = ''] = [effect.paths[0], effect.paths.at(-1)];
    const reason = `copies to ${describeTarget({ ...effect, paths: [to] })}`;
    if (!isBackupPath(to) && this.files.isSource(to)) return matchConfident('F', 'copy', reason, isBackupPath(from));
    const isBackup = isBackupPath(to) || this.files.isSource(from);
    this.files.setRole(to, isBackup ? 'auxiliary' : (this.files.getRole(from) ?? 'output'), false);
    return matchConfident('O', 'copy', reason, isBackup);
  }

  #matchTest(effect: Effect): RuleMatch<Phase> {
    // A runner may name a test as `file::case` or as a dotted module.
    const candidatePaths = effect.paths.flatMap((path) => [
      path.split('::')[0] ?? '',
      `${path.replaceAll('.', '/')}.py`,
    ]);
    const agentPath =
      candidatePaths.find((path) => this.files.isAgentFile(path)) ?? this.#tests.findSelectedFile(effect);
    if (agentPath !== undefined) {
      const fileEffect = { ...effect, paths: [agentPath] };
      return this.#matchExperiment('run-own-test', `runs its own ${describeTarget(fileEffect)}`, fileEffect);
    }
    // Before a fix, the linter may be the program that has the bug.
    if (effect.kind === 'lint' && !this.hasFix)
      return matchTentative('V', 'lint-before-fix', `checks with ${effect.by}`);
    const isConfident = this.hasFix || this.files.createdPaths.length === 0;
    return matchConfident(
      'V',
      effect.kind === 'lint' ? 'lint' : 'test',
      `runs the project's checks with ${effect.by}`,
      isConfident,
    );
  }

  #matchRun(effect: Effect): RuleMatch<Phase> {
    const { program, paths, text = '' } = effect;
    const [script = ''] = paths;
    const reason = program ? `runs a ${effect.by} snippet` : `runs ${effect.by}`;
    const role = program ? undefined : this.files.getRole(script);
    if (role === 'patcher') return matchConfident('F', 'run-patcher', `${reason}, which patches the source`);
    if (program?.written.some((path) => this.files.getRole(path) === 'source'))
      return matchTentative('F', 'run-patcher', `${reason} that writes source`);
    if (role === 'viewer' || (program && this.files.printsSource(program, text)))
      return matchTentative('L', 'run-viewer', `${reason}, which prints source`);
    if (role === 'version check' || (program?.purpose === 'probe' && /version|__file__|sys\./i.test(text))) {
      return matchTentative('O', 'run-probe', `${reason}, which checks the environment`);
    }
    if (program || role) return this.#matchExperiment(program ? 'run-snippet' : 'run-script', reason, effect);
    if (isTestPath(script) && script.includes('/') && !isNearRoot(script)) return this.#matchTest(effect);
    return { ...this.#matchExperiment('run-program', reason, effect), isConfident: false };
  }

  /** An agent script or snippet is R before the first fix. After it, it is V unless it investigates a failure. */
  #matchExperiment(rule: string, reason: string, effect: Effect): RuleMatch<Phase> {
    if (!this.hasFix) return matchConfident('R', rule, `${reason}, before any fix`);
    const intent = this.#intents.classifyIntent(effect, effect.program ? undefined : effect.paths[0], this.#remark);
    if (intent === 'investigate') return matchTentative('R', `${rule}-after-fix`, `${reason}, to investigate`);
    return matchConfident('V', rule, `${reason}, after a fix`, intent === 'check');
  }
}
