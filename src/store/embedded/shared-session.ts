import type { PGlite } from '@electric-sql/pglite';
import { type ClientMessage, concatBytes, type ServerMessage, wireMessageTypes } from './socket.ts';

/** The exit status by which PGlite's PostgreSQL signals an ordinary SQL error. */
const sqlErrorStatus = 100;

/** The message field of the last error in PostgreSQL's output. */
const findLastErrorMessage = (output: Uint8Array): string | undefined =>
  Buffer.from(output.subarray(-4_096))
    .toString()
    .split('\0')
    .findLast((field) => field.startsWith('M'))
    ?.slice(1);

/** Returns a function that executes wire messages and returns PostgreSQL's response. `onCrash` must not return. */
export function createWireExecutor(pglite: PGlite, onCrash: (cause: string) => never) {
  let output: Uint8Array[] = [];

  // PGlite ignores a panic or a WebAssembly trap and continues with corrupt state. Only WAL recovery is safe.
  const runtime = pglite.Module;
  const runMainLoopOnce = runtime._PostgresMainLoopOnce;
  runtime._PostgresMainLoopOnce = () => {
    try {
      runMainLoopOnce();
    } catch (error) {
      if ((error as { status?: number }).status !== sqlErrorStatus)
        onCrash(findLastErrorMessage(concatBytes(output)) ?? String(error));
      throw error;
    }
  };

  return (request: Uint8Array): Uint8Array<ArrayBuffer> => {
    // Completes synchronously. `execProtocolRawSync` would also parse every row and never free them.
    void pglite.execProtocolRawStream(request, { syncToFs: false, onRawData: (bytes) => output.push(bytes.slice()) });
    const response = concatBytes(output);
    output = [];
    return response;
  };
}

const rollback = Buffer.from('Q\0\0\0\rROLLBACK\0', 'latin1');

/** Serializes clients on PGlite's single session. A client with an open transaction has exclusive use of it. */
export function multiplexSession(
  execute: (request: Uint8Array) => Uint8Array<ArrayBuffer>,
  sendResponse: (message: ServerMessage) => void,
): (message: ClientMessage) => void {
  const pendingMessages: ClientMessage[] = [];
  let transactionOwner: number | null = null;

  function executeMessage({ client, bytes }: ClientMessage): void {
    if (bytes === null && transactionOwner !== client) return;
    const output = execute(bytes ?? rollback);
    const view = new DataView(output.buffer, output.byteOffset, output.length);
    const segments: Uint8Array[] = [];
    let segmentStart = 0;
    for (let start = 0, end = 0; start < output.length; start = end) {
      end = start + 1 + view.getInt32(start + 1);
      if (output[start] === wireMessageTypes.readyForQuery)
        transactionOwner = output[start + 5] === wireMessageTypes.idle ? null : client;
      // The session listens on every channel, so a notification arrives in the response to the client that sent it.
      if (output[start] === wireMessageTypes.notification) {
        sendResponse({ client: 'listeners', bytes: concatBytes([output.subarray(start, end)]) });
        segments.push(output.subarray(segmentStart, start));
        segmentStart = end;
      }
    }
    sendResponse({
      client,
      bytes: segments.length === 0 ? output : concatBytes([...segments, output.subarray(segmentStart)]),
    });
  }

  function dequeueMessage(): ClientMessage | undefined {
    const index = pendingMessages.findIndex(({ client }) => transactionOwner === null || transactionOwner === client);
    return index < 0 ? undefined : pendingMessages.splice(index, 1)[0];
  }

  return (message) => {
    pendingMessages.push(message);
    for (let next = dequeueMessage(); next; next = dequeueMessage()) executeMessage(next);
  };
}
