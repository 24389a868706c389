import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

export interface Seen {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
  /** From 1, among the requests to this URL. */
  nth: number;
}

/** `drop` cuts the connection. `manual` leaves the response to the handler. */
export type Scripted =
  | { status?: number; headers?: Record<string, string | number | string[]>; body?: string | Uint8Array | object }
  | 'drop'
  | 'manual'
  | undefined
  | false;

/** A loopback server that keeps what it is sent, for the length of one test. */
export async function startApi(
  answer: (seen: Seen, response: ServerResponse) => Scripted | Promise<Scripted> = () => ({}),
  server: Server = createServer(),
) {
  const seen: Seen[] = [];
  const counts = new Map<string, number>();
  server.on('request', (request, response) => {
    const chunks: Buffer[] = [];
    request.on('data', (chunk) => chunks.push(chunk));
    request.on('end', async () => {
      const { method = '', url = '', headers } = request;
      const one = { method, url, headers, body: Buffer.concat(chunks).toString(), nth: (counts.get(url) ?? 0) + 1 };
      counts.set(url, one.nth);
      seen.push(one);
      const reply = (await answer(one, response)) || {};
      if (reply === 'drop') request.socket.destroy();
      if (typeof reply === 'string') return;
      const { status = 200, body = {} } = reply;
      response.writeHead(status, { 'content-type': 'application/json', ...reply.headers });
      response.end(typeof body === 'string' || body instanceof Uint8Array ? body : JSON.stringify(body));
    });
  });
  const port = await listen(server);
  return { origin: `http://127.0.0.1:${port}`, port, seen, urls: () => seen.map(({ url }) => url).sort() };
}

/** Listens on a free loopback port until the test ends. */
export async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return (server.address() as AddressInfo).port;
}
