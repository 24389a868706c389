import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { type AddressInfo, createServer as createRawServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import type { Request, Upload } from '../../src/exchange.js';
import { HttpSender } from '../../src/http/http-sender.js';
import type { Download } from '../../src/http/sender.js';
import { listen, startApi } from '../support/api.js';
import { until } from '../support/cli.js';

function senderWith({ timeoutMs = 60_000, readLimitBytes = 1e6, maxIdle = 8 } = {}) {
  const sender = new HttpSender({ connectTimeoutMs: 10_000, maxIdle, tls: {}, userAgent: 'test', proxy: undefined });
  onTestFinished(() => sender.close());
  const usual = { method: 'POST', effect: 'set', path: '/', headers: {}, body: '{}', secrets: [] } as const;
  return (origin: string, request: Partial<Request> = {}, download?: Download) =>
    sender.send(
      { ...usual, origin, shownOrigin: '', shownPath: '', ...request },
      { timeoutMs, readLimitBytes },
      download,
    );
}

/** A server that speaks bytes. `answer` is called when a connection's first ones come. */
async function startRaw(answer: (socket: Socket) => unknown) {
  const sockets: Socket[] = [];
  const server = createRawServer((socket) => {
    sockets.push(socket);
    socket.on('error', () => socket.destroy()).once('data', () => answer(socket.setNoDelay()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function startCounting(answer?: Parameters<typeof startApi>[0]) {
  const sockets = { made: 0 };
  const server = createServer({ keepAliveTimeout: 600_000 }).on('connection', () => sockets.made++);
  return { ...(await startApi(answer, server)), sockets };
}

function downloadTo(asServed = false): Download {
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-download-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return { path: join(folder, 'file'), asServed, wanted: (status) => status === 200 };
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

test.each([1, 2000])('a body of %i times three wide characters arrives as it was', async (count) => {
  const api = await startApi();
  const body = 'é€😀'.repeat(count);
  await senderWith()(api.origin, { body });
  expect(api.seen).toMatchObject([{ body }]);
});

describe('a reply', () => {
  const OK = 'HTTP/1.1 200 OK\r\n';
  const WHOLE = `${OK}Content-Length: 12\r\n\r\nHTTP/1.1 100`;

  test('that breaks off keeps its status', async () => {
    const api = await startApi((_, response) => {
      response.writeHead(201, { 'content-length': 100 }).write('half', () => response.destroy());
      return 'manual';
    });
    expect(await senderWith()(api.origin)).toMatchObject({ reply: { status: 201, truncated: true }, fault: {} });
  });

  test.each([
    ['a close', (socket: Socket) => socket.end(), undefined],
    ['a reset at once', (socket: Socket) => socket.resetAndDestroy(), 'connection-lost'],
    ['a reset later', (socket: Socket) => setTimeout(() => socket.resetAndDestroy(), 30), 'connection-lost'],
  ])('of no stated length that ends in %s', async (_, end, code) => {
    const origin = await startRaw((socket) => socket.write(`${OK}\r\nsome`, () => end(socket)));
    const { reply, fault } = await senderWith()(origin);
    expect([reply.body.toString(), reply.truncated, fault?.code]).toEqual(['some', code !== undefined, code]);
  });

  test.each([1, 10, 1000])('may follow interim ones, in pieces of %i bytes', async (size) => {
    const text = `HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n${'HTTP/1.1 100 Continue\r\n\r\n'.repeat(2)}${WHOLE}`;
    const origin = await startRaw(async (socket) => {
      for (let at = 0; at < text.length; at += size, await sleep(1)) socket.write(text.slice(at, at + size));
    });
    const { reply, fault } = await senderWith()(origin);
    expect([reply.status, reply.body.toString(), fault]).toEqual([200, 'HTTP/1.1 100', undefined]);
  });

  test.each([
    ['a control byte', `${OK}X-Name: a\x01b\r\n\r\n`, 'bad-reply', /not valid HTTP/],
    ['another protocol', 'SSH-2.0-OpenSSH\r\n', 'bad-reply', /not valid HTTP/],
    ['a broken chunk', `${OK}Transfer-Encoding: chunked\r\n\r\nzz\r\n`, 'bad-reply', /not valid HTTP/],
    ['too many headers', `${OK}X-Long: ${'a'.repeat(300_000)}\r\n\r\n`, 'bad-reply', /256 KiB/],
    ['a cut chunk', `${OK}Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n9\r\nha`, 'connection-lost', /lost/],
  ])('with %s is named for what it is', async (_, text, code, words) => {
    const { fault } = await senderWith()(await startRaw((socket) => socket.end(text)));
    expect(fault).toMatchObject({ code, message: expect.stringMatching(words) });
  });

  test.each(['Content-Length: 3', 'Transfer-Encoding: chunked', 'X: a\x01b'])(
    'with a length and then %j breaks HTTP',
    async (line) => {
      const origin = await startRaw((socket) => socket.end(`${OK}Content-Length: 2\r\n${line}\r\n\r\nhi`));
      expect((await senderWith()(origin)).fault.code).toBe('bad-reply');
    },
  );

  test.each([204, 304])('of %i is whole, though it states a length', async (status) => {
    const origin = await startRaw((socket) => socket.write(`HTTP/1.1 ${status} X\r\nContent-Length: 50\r\n\r\n`));
    const send = senderWith();
    for (const { reply, fault } of [await send(origin), await send(origin)]) {
      expect([reply.status, reply.body.length, reply.truncated, fault]).toEqual([status, 0, false, undefined]);
    }
  });

  test('that is packed for its transfer is unpacked', async () => {
    const packed = gzipSync('hi');
    const head = `${OK}Transfer-Encoding: gzip, chunked\r\n\r\n${packed.length.toString(16)}\r\n`;
    const bytes = Buffer.concat([Buffer.from(head), packed, Buffer.from('\r\n0\r\n\r\n')]);
    expect(`${(await senderWith()(await startRaw((socket) => socket.end(bytes)))).reply.body}`).toBe('hi');
  });

  test('in a coding that was not offered is not taken for plain bytes', async () => {
    const origin = await startRaw((socket) => socket.end(`${OK}Content-Encoding: zstd\r\n\r\nbytes`));
    expect((await senderWith()(origin)).fault).toMatchObject({
      code: 'bad-encoding',
      message: expect.stringMatching('not offered'),
    });
  });

  test('may have 250,000 bytes of headers', async () => {
    const origin = await startRaw((socket) => socket.end(`${OK}X-Long: ${'a'.repeat(250_000)}\r\n\r\n`));
    expect((await senderWith()(origin)).reply.headers['x-long']).toHaveLength(250_000);
  });

  test.each([20_000, 70_000, 900_000])('of %i packed bytes, and then a close, is whole', async (size) => {
    const bytes = randomBytes(size);
    const packed = gzipSync(bytes);
    const head = `${OK}Content-Encoding: gzip\r\nContent-Length: ${packed.length}\r\n\r\n`;
    const origin = await startRaw((socket) => socket.end(Buffer.concat([Buffer.from(head), packed])));
    const { reply, fault } = await senderWith()(origin);
    expect([reply.body.equals(bytes), reply.truncated, fault]).toEqual([true, false, undefined]);
  });

  test('that is endless, and a gzip that unpacks to a gigabyte, are read only to the limit', async () => {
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

  test('that keeps dripping is ended by the timeout', async () => {
    const api = await startApi((_, response) => {
      const drip = setInterval(() => response.write('x'), 10);
      response.on('close', () => clearInterval(drip));
      return 'manual';
    });
    expect((await senderWith({ timeoutMs: 300 })(api.origin)).fault.code).toBe('timeout');
  });

  test('under a limit of 0 ends with the headers of a success, while an error is read', async () => {
    const api = await startCounting(({ url }, response) => {
      if (url !== '/silent') return { status: Number(url.slice(1)), body: 'words' };
      response.flushHeaders();
      return 'manual';
    });
    const send = senderWith({ readLimitBytes: 0 });
    const bodies: string[] = [];
    for (const path of ['/200', '/429', '/silent']) bodies.push(`${(await send(api.origin, { path })).reply.body}`);
    expect([bodies, api.sockets.made]).toEqual([['', 'words', ''], 1]);
  });
});

describe('codings', () => {
  test.each([
    ['gzip', gzipSync],
    ['X-GZIP', gzipSync],
    ['deflate', deflateSync],
    ['deflate', deflateRawSync],
    ['br', brotliCompressSync],
    ['deflate, gzip, br', (text) => brotliCompressSync(gzipSync(deflateRawSync(text)))],
    ['identity, UTF-8', (text) => text],
  ])('%s is unpacked, also in a refusal', async (encoding, pack) => {
    const text = randomBytes(100_000).toString('hex');
    const api = await startApi(() => ({ status: 429, headers: { 'content-encoding': encoding }, body: pack(text) }));
    expect((await senderWith()(api.origin)).reply.body.toString() === text).toBe(true);
  });

  test.each([
    ['gzip', Buffer.from('plain')],
    ['gzip', gzipSync('cut short').subarray(0, 15)],
    [
      'gzip,'.repeat(6),
      Array(6)
        .fill(0)
        .reduce((bytes) => gzipSync(bytes), 'deep'),
    ],
  ])('a body that cannot be unpacked as %s is at fault', async (encoding, body) => {
    const api = await startApi(() => ({ headers: { 'content-encoding': encoding }, body }));
    expect(await senderWith()(api.origin)).toMatchObject({
      reply: { truncated: true },
      fault: { code: 'bad-encoding' },
    });
  });

  test.each([
    [{}, 'gzip, br'],
    [{ 'accept-encoding': 'gzip, deflate, br, zstd' }, 'gzip, deflate, br'],
    [{ 'accept-encoding': 'zstd, *;q=0.1' }, 'identity'],
    [{ 'accept-encoding': 'GZIP;q=0.5,identity' }, 'GZIP;q=0.5,identity'],
    [{ 'accept-encoding': 'gzip', range: 'bytes=5-9' }, 'identity'],
  ])('beside %j, %s is offered', async (headers, offer) => {
    const api = await startApi();
    await senderWith()(api.origin, { headers });
    expect(api.seen[0].headers['accept-encoding']).toBe(offer);
  });

  test.each([true, false])('a download is kept as served: %s', async (asServed) => {
    const packed = gzipSync('the archive');
    const api = await startApi(() => ({ headers: { 'content-encoding': 'gzip' }, body: packed }));
    const download = downloadTo(asServed);
    await senderWith()(api.origin, {}, download);
    expect(readFileSync(download.path)).toEqual(asServed ? packed : Buffer.from('the archive'));
  });
});

describe('an upload', () => {
  const PIECE = Buffer.alloc(100_000, 'u');
  const uploadOf = (pieces: number, changesAt = -1): Partial<Request> => {
    const upload: Upload = {
      lengthBytes: pieces * PIECE.length,
      digest: '',
      description: '',
      async *open() {
        for (let at = 0; at < pieces; at++) {
          if (at === changesAt) throw new Error('scan.pdf has changed');
          yield PIECE;
        }
      },
    };
    return { body: undefined, upload };
  };

  test.each([0, 30])('of %i pieces arrives whole, with its length', async (pieces) => {
    const api = await startApi();
    expect(await senderWith()(api.origin, uploadOf(pieces))).toMatchObject({ sent: true, reply: { status: 200 } });
    const [{ body, headers }] = api.seen;
    expect([body.length, headers['content-length']]).toEqual([pieces * 1e5, `${pieces * 1e5}`]);
  });

  test.each([0, 2])('whose file has changed by piece %i does not arrive', async (changesAt) => {
    const api = await startApi();
    const result = await senderWith()(api.origin, uploadOf(3, changesAt));
    expect(result).toMatchObject({ sent: changesAt > 0, reply: undefined, fault: { code: 'input-changed' } });
    expect(api.seen).toEqual([]);
  });

  test.each([uploadOf(1000), { body: 'x'.repeat(2e7) }])(
    'hears a 413 that comes before its end (%#)',
    async (request) => {
      const refusal = 'HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\nConnection: close\r\n\r\nbig';
      const origin = await startRaw((socket) => socket.write(refusal, () => socket.resetAndDestroy()));
      const { reply } = await senderWith()(origin, request);
      expect([reply?.status, `${reply?.body}`]).toEqual([413, 'big']);
    },
  );

  test.each(['', 'taken'])('goes on after an early success that says "%s"', async (words) => {
    let takenBytes = 0;
    const server = createServer((request, response) => {
      request.on('data', (chunk) => (takenBytes += chunk.length));
      response.end(words);
    });
    const { reply, fault } = await senderWith()(`http://127.0.0.1:${await listen(server)}`, uploadOf(200));
    expect([reply.status, `${reply.body}`, fault]).toEqual([200, words, undefined]);
    await until(() => takenBytes === 2e7);
  });

  test('is in doubt after a success from a server that then takes no more', async () => {
    const success = 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok';
    const origin = await startRaw((socket) => socket.write(success, () => socket.resetAndDestroy()));
    const result = await senderWith()(origin, uploadOf(1000));
    expect(result).toMatchObject({ sent: true, reply: undefined, fault: { code: 'upload-cut' } });
  });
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

test.each([
  ['create', 100, 1],
  ['create', 900, 2],
  ['set', 900, 1],
] as const)('a %s after %i idle ms makes %i connections in all', async (effect, idleMs, made) => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const api = await startCounting();
  const send = senderWith();
  await send(api.origin, { effect });
  vi.setSystemTime(Date.now() + idleMs);
  await send(api.origin, { effect });
  expect(api.sockets.made).toBe(made);
});
