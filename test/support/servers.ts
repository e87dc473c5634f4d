import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, existsSync, readdirSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { waitUntil } from './http.ts';
import { createTemporaryDirectory } from './temporary-directory.ts';

export async function findFreePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** A server process that can be stopped and started again on the same port. */
export async function superviseProcess(command: string, args: string[], ready: RegExp, user: object = {}) {
  let child: ReturnType<typeof spawn>;
  async function start() {
    let log = '';
    child = spawn(command, args, { cwd: '/', env: { ...process.env, LC_ALL: 'C' }, ...user });
    await once(child, 'spawn');
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on('data', (text) => {
        log += text;
      });
    }
    await waitUntil(() => {
      if (child.exitCode !== null) throw new Error(`${command} ended: ${log}`);
      return ready.test(log);
    });
  }
  async function stop(signal: NodeJS.Signals) {
    if (child.kill(signal)) await once(child, 'exit');
  }
  await start();
  return { start, stop };
}

/** Debian keeps PostgreSQL's programs off the PATH. */
function findPostgresProgram(name: string) {
  const debian = '/usr/lib/postgresql';
  const version =
    existsSync(debian) && readdirSync(debian).findLast((entry) => existsSync(join(debian, entry, 'bin', name)));
  return version ? join(debian, version, 'bin', name) : name;
}

/** A private PostgreSQL on loopback. */
export async function startPostgres() {
  const directory = createTemporaryDirectory();
  const port = await findFreePort();
  // It refuses to run as root.
  const getPostgresId = (flag: string) => Number(execFileSync('id', [flag, 'postgres']));
  const user = process.getuid?.() === 0 ? { uid: getPostgresId('-u'), gid: getPostgresId('-g') } : undefined;
  if (user) chownSync(directory.path, user.uid, user.gid);
  const initArguments = [
    '-D',
    directory.path,
    '-U',
    'turnmark',
    '-A',
    'trust',
    '-E',
    'UTF8',
    '--locale=C',
    '--no-sync',
  ];
  execFileSync(findPostgresProgram('initdb'), initArguments, { cwd: '/', ...user });
  const args = ['-D', directory.path, '-p', String(port), '-h', '127.0.0.1', '-k', ''];
  const server = await superviseProcess(findPostgresProgram('postgres'), args, /ready to accept connections/, user);
  return {
    url: `postgres://turnmark@127.0.0.1:${port}/postgres`,
    /** Without a checkpoint, as after a crash. */
    async restart() {
      await server.stop('SIGQUIT');
      await server.start();
    },
    async close() {
      await server.stop('SIGQUIT');
      directory.remove();
    },
  };
}

/** A private Redis on loopback, which saves nothing. */
export async function startRedis(...extraArguments: string[]) {
  const port = await findFreePort();
  const args = ['--port', String(port), '--bind', '127.0.0.1', '--save', '', ...extraArguments];
  const server = await superviseProcess('redis-server', args, /Ready to accept connections/);
  return {
    url: `redis://127.0.0.1:${port}`,
    async restartEmpty() {
      await server.stop('SIGKILL');
      await server.start();
    },
    close: () => server.stop('SIGKILL'),
  };
}

/** PgBouncer in transaction mode, in front of `postgresUrl`. */
export async function startPgBouncer(postgresUrl: string, settings: string[] = []) {
  const directory = createTemporaryDirectory();
  chmodSync(directory.path, 0o755);
  const port = await findFreePort();
  const lines = [
    '[databases]',
    `* = host=127.0.0.1 port=${new URL(postgresUrl).port} user=turnmark`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    // It refuses to run as root.
    ...(process.getuid?.() === 0 ? ['user = postgres'] : []),
    ...settings,
  ];
  const configPath = directory.write('pgbouncer.ini', lines.join('\n'));
  const server = await superviseProcess('/usr/sbin/pgbouncer', [configPath], /process up/);
  return {
    url: `postgres://turnmark@127.0.0.1:${port}/postgres`,
    async close() {
      await server.stop('SIGKILL');
      directory.remove();
    },
  };
}
