import { Duplex } from 'node:stream';

/** PostgreSQL wire messages, by their first byte. */
export const wireMessageTypes = {
  startup: 0,
  query: 0x51,
  sync: 0x53,
  terminate: 0x58,
  readyForQuery: 0x5a,
  notification: 0x41,
  idle: 0x49,
} as const;

/** `bytes` ends where the client awaits a response, and is null when the client has disconnected. */
export interface ClientMessage {
  client: number;
  bytes: Uint8Array | null;
}

export type ThreadRequest = ClientMessage | 'stop';

export type ThreadResponse = ServerMessage | { crash: string };

export interface ServerMessage {
  client: number | 'listeners';
  bytes: Uint8Array<ArrayBuffer>;
}

export interface SocketLink {
  open(): void;
  send(bytes: Uint8Array<ArrayBuffer>): void;
  close(): void;
}

const listenStatement = /^(?:\s|--.*\n)*LISTEN\b/i;

/** Replaces the TCP socket of node-postgres, so that the embedded database opens no port. */
export class MemorySocket extends Duplex {
  isListening = false;
  private pendingMessages: Buffer[] = [];

  private readonly link: SocketLink;

  constructor(link: SocketLink) {
    super();
    this.link = link;
  }

  connect(): this {
    this.link.open();
    process.nextTick(() => this.emit('connect'));
    return this;
  }

  setNoDelay(): void {}
  setKeepAlive(): void {}
  ref(): void {}
  unref(): void {}
  override _read(): void {}

  /** node-postgres writes one message at a time, and only three message types get a response. */
  override _write(message: Buffer, _encoding: string, done: () => void): void {
    const type = message[0];
    if (type === wireMessageTypes.terminate) {
      this.push(null);
      return done();
    }
    this.pendingMessages.push(message);
    if (type === wireMessageTypes.query) this.isListening ||= listenStatement.test(message.toString('utf8', 5, 2000));
    if (type === wireMessageTypes.startup || type === wireMessageTypes.query || type === wireMessageTypes.sync)
      this.link.send(concatBytes(this.pendingMessages.splice(0)));
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.link.close();
    done(error);
  }
}

/** Unlike `Buffer.concat`, never shares its memory, so the result can be transferred to another thread. */
export function concatBytes(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const result = Buffer.allocUnsafeSlow(parts.reduce((length, part) => length + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    result.set(part, offset);
    offset += part.length;
  }
  return result;
}
