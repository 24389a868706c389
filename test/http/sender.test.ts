import { once } from 'node:events';
import { createServer } from 'node:http';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { HttpSender } from '../../src/http/http-sender.js';
import { listen, startApi } from '../support/api.js';
import { until } from '../support/cli.js';

function senderWith(options = {}) {
  const defaults = { timeoutMs: 60_000, connectTimeoutMs: 10_000, maxIdle: 8, readLimitBytes: 1e6, tls: {} };
  const sender = new HttpSender({ ...defaults, userAgent: 'test', proxy: undefined, ...options });
  onTestFinished(() => sender.close());
  return (origin: string) =>
    sender.send({
      method: 'POST',
      origin,
      path: '/',
      headers: {},
      body: '{}',
      shownOrigin: '',
      shownPath: '',
      secrets: [],
    });
}

test('a request that met a closed port was never sent, and one whose connection broke was', async () => {
  const closed = createServer();
  const port = await listen(closed);
  await once(closed.close(), 'close');
  const api = await startApi(() => 'drop');
  const send = senderWith();
  expect(await send(`http://127.0.0.1:${port}`)).toMatchObject({ sent: false, fault: { code: 'connect' } });
  expect(await send(api.origin)).toMatchObject({ sent: true, reply: undefined, fault: { code: 'connection-lost' } });
  expect(await send(api.origin.replace('http', 'https'))).toMatchObject({ sent: false, fault: { code: 'tls' } });
  expect(api.seen).toHaveLength(1);
});

test('a reply that breaks off keeps its status', async () => {
  const api = await startApi((_, response) => {
    response.writeHead(201, { 'content-length': 100 }).write('half', () => response.destroy());
    return 'manual';
  });
  expect(await senderWith()(api.origin)).toMatchObject({ reply: { status: 201, truncated: true }, fault: {} });
});

test.each([
  ['gzip', gzipSync],
  ['deflate', deflateSync],
  ['br', brotliCompressSync],
])('a %s body is unpacked, also that of a refusal', async (encoding, pack) => {
  const api = await startApi(() => ({
    status: 429,
    headers: { 'content-encoding': encoding },
    body: pack('slow down'),
  }));
  expect((await senderWith()(api.origin)).reply.body.toString()).toBe('slow down');
});

test('an endless reply, and a gzip that unpacks to a gigabyte, are read only to the limit', async () => {
  const piece = Buffer.alloc(1e6);
  const endless = await startApi((_, response) => {
    response.on('drain', () => response.write(piece)).write(piece);
    return 'manual';
  });
  const body = Buffer.concat(Array(1000).fill(gzipSync(piece)));
  const bomb = await startApi(() => ({ headers: { 'content-encoding': 'gzip' }, body }));
  for (const { origin } of [endless, bomb]) {
    const { reply, fault } = await senderWith({ readLimitBytes: 3e6 })(origin);
    expect([reply.body.length, reply.truncated, fault]).toEqual([3e6, true, undefined]);
  }
});

test('the timeout ends a reply that keeps dripping', async () => {
  const api = await startApi((_, response) => {
    const drip = setInterval(() => response.write('x'), 10);
    response.on('close', () => clearInterval(drip));
    return 'manual';
  });
  expect((await senderWith({ timeoutMs: 300 })(api.origin)).fault.code).toBe('timeout');
});

test('idle connections are reused, and bounded over all origins', async () => {
  const sockets = { made: 0, open: 0 };
  const count = (socket) => {
    sockets.made += 1;
    sockets.open += 1;
    socket.on('close', () => sockets.open--);
  };
  const send = senderWith({ maxIdle: 4 });
  for (let origins = 0; origins < 20; origins++) {
    const { origin } = await startApi(undefined, createServer({ keepAliveTimeout: 600_000 }).on('connection', count));
    await send(origin);
    await send(origin);
  }
  await until(() => sockets.open <= 4);
  expect(sockets.made).toBe(20);
});
