import type { ImportQuery } from '../api/import.ts';
import { normalisePath } from '../formats/files/source-file.ts';
import { parseRunOverrides, type RunOverrides } from '../formats/run-overrides.ts';
import type { SideFile } from '../formats/side-files.ts';
import { parseCondition } from '../settings/conditions.ts';
import { splitAssignment } from '../settings/setting.ts';
import { InputError } from '../util/input-error.ts';
import { getScopeDirectories, type ScopedFile } from './match-metadata.ts';
import { compilePathPattern, listPatternKeys, type PathMatcher } from './path-pattern.ts';

export function parseAssignments(assignments: string[]): Record<string, string> {
  const pairs = assignments.map(splitAssignment);
  const values = Object.fromEntries(pairs);
  const [key] = pairs.find(([name, value]) => values[name] !== value) ?? [];
  if (key) throw new InputError(`set: "${key}" is given twice, with different values`);
  return values;
}

/** Validates the import options, and returns the functions that apply `set` and `pattern` to a path. */
export function createImportOptionResolver(query: ImportQuery) {
  const assignedValues = parseAssignments(query.set);
  parseRunOverrides(assignedValues);
  for (const condition of query.where) parseCondition(condition);
  const matchPath: PathMatcher = query.pattern === undefined ? () => ({}) : compilePathPattern(query.pattern);
  const root = `${normalisePath(query.root ?? '.').replace(/\/$/, '')}/`;
  const toRelativePath = (path: string) => (path.startsWith(root) ? path.slice(root.length) : path);

  return {
    statedKeys: [...Object.keys(assignedValues), ...listPatternKeys(query.pattern ?? '')],

    resolveRunOverrides(path: string, isDirectory: boolean): RunOverrides {
      const relativePath = toRelativePath(path);
      const captured = (isDirectory ? matchPath(`${relativePath}/`) : undefined) ?? matchPath(relativePath);
      if (!captured) throw new InputError(`the pattern ${query.pattern} does not match ${relativePath}`);
      return parseRunOverrides({ ...captured, ...assignedValues });
    },

    scopeSideFile(file: SideFile): ScopedFile {
      if (file.onlyResolved && !query.absent) {
        const remedy = 'add --absent unresolved if every task was evaluated, or --absent unknown (HTTP: absent=)';
        throw new InputError(`it lists the resolved tasks, and does not say what became of the others; ${remedy}`);
      }
      if (file.kind === 'tasks' || query.where.length > 0) return { ...file, directories: [], where: query.where };
      // The setting assigned to a directory's runs also restricts the runs that its results apply to.
      const {
        task: _task,
        kind: _kind,
        outcome: _outcome,
        ...rest
      } = { ...matchPath(toRelativePath(file.path)), ...assignedValues };
      return {
        ...file,
        directories: getScopeDirectories(file),
        where: Object.entries(rest).map((pair) => pair.join('=')),
      };
    },
  };
}

/** `absent` applies to lists of resolved tasks if there are any, and otherwise to all outcome files. */
export function applyAbsentOutcome(files: ScopedFile[], { absent }: ImportQuery): ScopedFile[] {
  const hasResolvedList = files.some((file) => file.onlyResolved);
  const isAffected = (file: ScopedFile) => (hasResolvedList ? file.onlyResolved : file.kind === 'outcomes');
  return files.map((file) => (absent === 'unresolved' && isAffected(file) ? { ...file, absent } : file));
}
