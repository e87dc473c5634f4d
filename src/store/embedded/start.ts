import { Worker } from 'node:worker_threads';
import type { PoolConfig } from 'pg';
import { resolvePackagePath } from '../../util/package-path.ts';
import { MemorySocket, type ThreadRequest, type ThreadResponse } from './socket.ts';

export interface EmbeddedDatabase {
  /** Connects node-postgres to the database thread. */
  connection: PoolConfig;
  /** Ends the thread at once, as a crash would. The next connection starts another. */
  kill(): Promise<void>;
  stop(): Promise<void>;
}

/** Returns immediately; queries wait until the thread is ready. The caller must own the data directory lock. */
export function startEmbeddedDatabase(directory: string): EmbeddedDatabase {
  const sockets = new Map<number, MemorySocket>();
  let clientCount = 0;
  let stopped = false;
  let thread: Worker | null = startThread();

  function startThread(): Worker {
    const worker = new Worker(resolvePackagePath('dist', 'database.thread.js'), {
      workerData: directory,
      execArgv: [],
    });
    let cause = 'it was stopped';
    worker.on('message', (message: ThreadResponse) => {
      if ('crash' in message) cause = message.crash;
      else if (message.client !== 'listeners') sockets.get(message.client)?.push(message.bytes);
      else for (const socket of sockets.values()) if (socket.isListening) socket.push(message.bytes);
    });
    worker.on('error', (error: Error) => {
      cause = error.message;
    });
    // To its clients this looks like a server's restart, and the next start recovers from the log.
    worker.on('exit', () => {
      thread = null;
      for (const socket of sockets.values()) socket.destroy(new Error(`The database in ${directory} ended: ${cause}`));
    });
    return worker;
  }

  const postMessage = (message: ThreadRequest, transferList: ArrayBuffer[] = []): void =>
    thread?.postMessage(message, transferList);

  function createSocket(): MemorySocket {
    const client = ++clientCount;
    const socket = new MemorySocket({
      open() {
        // As late as a real socket's refusal, so that a client that retries at once cannot starve timers.
        if (stopped) return void setImmediate(() => socket.destroy(new Error('The database is closed')));
        thread ??= startThread();
        sockets.set(client, socket);
      },
      send: (bytes) => postMessage({ client, bytes }, [bytes.buffer]),
      close() {
        sockets.delete(client);
        postMessage({ client, bytes: null });
      },
    });
    return socket;
  }

  return {
    connection: { user: 'postgres', database: 'postgres', ssl: false, stream: createSocket },
    async kill() {
      await thread?.terminate();
    },
    async stop() {
      stopped = true;
      const exited = new Promise((resolve) => (thread ? thread.once('exit', resolve) : resolve(0)));
      postMessage('stop');
      await exited;
    },
  };
}
