import type { Effect } from '../../trajectory/effects/index.ts';
import { analyseProgram } from '../../trajectory/effects/program.ts';
import { FileMap, getBaseName, isCodePath } from '../../trajectory/paths.ts';

const outputRequestPattern =
  /\b(?:writ|sav|creat|output|produc|generat|stor|put|plac|call|nam|install|export)\w*\b(?:[^.]|\.\S){0,160}$/i;
const binaryReaderPattern = /^(?:file|nm|ldd|readelf|objdump|strings|size)$/;
const maxListingLength = 20_000;

/** Distinguishes the files that the agent of a terminal run has produced from the task's input files. */
export class ArtifactTracker {
  hasStartedService = false;
  readonly #isOutputByPath = new FileMap<boolean>();
  readonly #taskText: string;
  /** Observations before the first side effect. A file named in them is an input. */
  #initialOutput = '';
  #hasSideEffects = false;
  #hasBuilt = false;

  constructor(taskText: string) {
    this.#taskText = taskText.slice(0, maxListingLength);
  }

  /** Whether the agent has written a file or run a program that could write one. */
  get hasSideEffects(): boolean {
    return this.#hasSideEffects;
  }

  /** Whether the agent produced `path`. Source code and logs are not artifacts. `by` is the command that reads it. */
  isArtifact(path: string, by = ''): boolean {
    if (isCodePath(path) || /\.(?:log|pid)$/.test(path)) return false;
    return (
      this.#isOutputByPath.get(path) ??
      ((this.#hasSideEffects && this.isRequestedOutput(path)) || this.#isBuildOutput(path, by))
    );
  }

  /** A program can write files that the log does not name, so any untracked file may be an artifact. */
  mayBeArtifact(path: string): boolean {
    return this.#hasSideEffects && !isCodePath(path) && this.#isOutputByPath.get(path) !== false;
  }

  /** Whether the task text names `path` and the initial observations do not. */
  isRequestedOutput(path: string): boolean {
    const name = getBaseName(path);
    const index = name.includes('.') ? this.#taskText.indexOf(name) : this.#taskText.indexOf(`bin/${name}`);
    if (index < 0 || name.length < 4 || this.#initialOutput.includes(name)) return false;
    return (
      this.#initialOutput !== '' || outputRequestPattern.test(this.#taskText.slice(Math.max(0, index - 160), index))
    );
  }

  recordEffect(effect: Effect): void {
    const { kind, paths, text, program } = effect;
    if (kind === 'serve') this.hasStartedService = true;
    if (kind === 'build') this.#hasBuilt = true;
    if (kind === 'read' && !this.#hasSideEffects)
      for (const path of paths) this.#isOutputByPath.set(path, this.isArtifact(path));
    if (kind === 'capture' || (kind === 'create' && !text?.startsWith('#!'))) this.#addOutputs(paths);
    const installs = this.#hasBuilt && paths.at(-1)?.includes('/bin/');
    if ((kind === 'copy' || effect.by === 'install') && (installs || this.isArtifact(paths[0] ?? '')))
      this.#addOutputs(paths.slice(-1));
    if (program) this.#addOutputs(program.written);
    else if (text && paths.some(isCodePath) && (kind === 'create' || kind === 'edit')) {
      this.#addOutputs(analyseProgram(text).written);
      if (/\bnohup |daemonize|serve_forever|\.listen\(/.test(text)) this.hasStartedService = true;
    }
    if (kind === 'create' || kind === 'edit' || kind === 'run' || kind === 'build' || program?.purpose === 'compute')
      this.#hasSideEffects = true;
  }

  recordObservation(observation: string | null): void {
    if (!this.#hasSideEffects && observation && this.#initialOutput.length < maxListingLength)
      this.#initialOutput += observation.slice(0, maxListingLength);
  }

  /** A build does not name its outputs, so a binary absent from the initial observations is taken to be one. */
  #isBuildOutput(path: string, by: string): boolean {
    const isBinary =
      /\.(?:o|a|so|jar|class|wasm)$/.test(path) || (binaryReaderPattern.test(by) && !getBaseName(path).includes('.'));
    return this.#hasBuilt && isBinary && !this.#initialOutput.includes(getBaseName(path));
  }

  #addOutputs(paths: readonly string[]): void {
    for (const path of paths) this.#isOutputByPath.set(path, true);
  }
}
