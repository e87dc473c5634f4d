import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/** A port where nothing listens. An open connection keeps it from being given to another test's server. */
export async function reserveRefusingPort(): Promise<number> {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const client = connect(port, '127.0.0.1');
  await once(server, 'connection');
  server.close();
  onTestFinished(() => void client.end());
  return port;
}
