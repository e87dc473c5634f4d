import { type Command, InvalidArgumentError, Option } from 'commander';
import type { ApiClient } from '../../api/client.ts';
import type { Connection } from '../connect.ts';

/** For an option that may be given several times. */
export const collectValues = (value: string, previous: string[] = []): string[] => [...previous, value];

export function parseInteger(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

export function parseAmount(text: string): number {
  if (!/^\$?\d*\.?\d+$/.test(text)) throw new InvalidArgumentError('Give a number, such as 2.5.');
  return Number(text.replace('$', ''));
}

export function parseFraction(text: string): number {
  const value = text.endsWith('%') ? Number(text.slice(0, -1)) / 100 : Number(text);
  if (text.trim() === '' || !(value >= 0 && value <= 1)) throw new InvalidArgumentError('Give a share: 0.2 or 20%.');
  return value;
}

/** Takes `32k` and `5m`. A window counts in 1,024s, as everywhere else. */
export const createTokenCountParser = (unitBase: number) => (text: string) => {
  const [, size, unit = ''] = /^(\d*\.?\d+)([km]?)$/.exec(text.toLowerCase()) ?? [];
  if (!size) throw new InvalidArgumentError('Give a number of tokens, such as 8000 or 32k.');
  return Math.round(Number(size) * unitBase ** ['', 'k', 'm'].indexOf(unit));
};

export type AddCommand = (program: Command) => void;

export const formatExamples = (...lines: string[]): string =>
  `\nExamples:\n${lines.map((line) => `  $ ${line}`).join('\n')}`;

export const createDatasetOption = (): Option =>
  new Option('-d, --dataset <name>', 'the dataset').makeOptionMandatory();

export const createWhereOption = (): Option =>
  new Option(
    '--where <condition>',
    'only these runs: key=a,b  key!=a  task=django*  turn-phase~PATTERN; may repeat',
  ).argParser(collectValues);

export const createApiOption = (): Option => new Option('--api <api>', 'default: chat').choices(['chat', 'responses']);

export const createJsonOption = (): Option => new Option('--json', 'print JSON');

/** An action's code is loaded only when it runs, which keeps `--help` quick. */
export function createLazyAction<Args extends unknown[]>(load: () => Promise<(...args: Args) => Promise<void>>) {
  return async (...args: Args): Promise<void> => (await load())(...args);
}

/** An action that needs more of the service than its client, such as its address. */
export function createConnectionAction<Args extends unknown[]>(
  load: () => Promise<(connection: Connection, ...args: Args) => Promise<void>>,
) {
  return async (...args: Args): Promise<void> => {
    // Only the first argument names files. Elsewhere `-` has other meanings.
    if ([args[0]].flat().includes('-')) await (await import('../files/file-io.ts')).readStdin();
    const connection = await (await import('../connect.ts')).connectToService();
    try {
      await (await load())(connection, ...args);
    } finally {
      await connection.close();
    }
  };
}

/** An action on stored data. It gets a client of the API, and then the command's arguments and options. */
export function createClientAction<Args extends unknown[]>(
  load: () => Promise<(client: ApiClient, ...args: Args) => Promise<void>>,
) {
  return createConnectionAction<Args>(async () => {
    const action = await load();
    return ({ client }, ...args) => action(client, ...args);
  });
}

export const createShowCredentialsOption = (): Option =>
  new Option('--show-credentials', 'do not mask the API keys and passwords in run text');
