// Usage: node test/bench/pacing.mjs [WORD]. Paces against real limiters, and judges from the server's side.
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fastifyRateLimit from '@fastify/rate-limit';
import express from 'express';
import { rateLimit } from 'express-rate-limit';
import fastify from 'fastify';
import { BIN, measure, printTable, writeLines } from './measure.mjs';
import { startNginx } from './nginx.mjs';

const GOT = fileURLToPath(new URL('pacing-got.mjs', import.meta.url));
const ROWS = 1050;
const LIMIT = 100;
const WINDOW_MS = 2000;
const PER_SECOND = 50;
/** Both libraries open a window with its first request, and the last one holds only the odd rows. */
const WINDOWS_IDEAL_MS = (Math.ceil(ROWS / LIMIT) - 1) * WINDOW_MS;

/** A server gives its `url`, and on `stop` the time and status of each reply. */
function watched(server) {
  const replies = [];
  server.prependListener('request', (_request, response) =>
    response.on('finish', () => replies.push({ atMs: performance.now(), status: response.statusCode })),
  );
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    idealMs: WINDOWS_IDEAL_MS,
    stop() {
      server.close().closeAllConnections();
      return replies;
    },
  };
}

const expressWith = (headers) => async () => {
  const app = express().use(rateLimit({ windowMs: WINDOW_MS, limit: LIMIT, ...headers }));
  const server = app.get('/item', (_request, response) => response.json({})).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return watched(server);
};

async function startFastify() {
  const app = fastify();
  await app.register(fastifyRateLimit, { max: LIMIT, timeWindow: WINDOW_MS });
  await app.get('/item', () => ({})).listen({ host: '127.0.0.1', port: 0 });
  return watched(app.server);
}

const nginxWith = (options, freeRows) => async (folder) => {
  const log = join(folder, 'access.log');
  const { url, stop } = await startNginx({
    http: `limit_req_zone $binary_remote_addr zone=api:1m rate=${PER_SECOND}r/s; log_format brief '$msec $status';`,
    location: `limit_req zone=api ${options}; access_log ${log} brief;`,
    files: { item: '{}' },
  });
  return {
    url,
    idealMs: ((ROWS - freeRows) * 1000) / PER_SECOND,
    async stop() {
      await stop();
      const lines = readFileSync(log, 'utf8').trimEnd().split('\n');
      return lines
        .map((line) => line.split(' ').map(Number))
        .map(([seconds, status]) => ({ atMs: seconds * 1000, status }));
    },
  };
};

const SERVERS = {
  'nginx `limit_req`, no burst': nginxWith('', 1),
  'nginx `limit_req burst=20 nodelay`': nginxWith('burst=20 nodelay', 21),
  'nginx `limit_req burst=5`': nginxWith('burst=5', 1),
  'express-rate-limit, `X-RateLimit-*`': expressWith({}),
  'express-rate-limit, draft 6': expressWith({ legacyHeaders: false, standardHeaders: 'draft-6' }),
  'express-rate-limit, draft 7': expressWith({ legacyHeaders: false, standardHeaders: 'draft-7' }),
  'express-rate-limit, draft 8': expressWith({ legacyHeaders: false, standardHeaders: 'draft-8' }),
  '@fastify/rate-limit': startFastify,
};

const CLIENTS = {
  ratebatch: (url, folder) => [
    BIN,
    'run',
    writeLines(join(folder, 'jobs.csv'), 'url\n', ROWS, (row) => `${url}/item?n=${row}`),
  ],
  got: (url) => [GOT, url, String(ROWS)],
};

const percent = (share) => `${(share * 100).toFixed(1)}%`;

async function play(start, argsFor) {
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-bench-'));
  const { url, idealMs, stop } = await start(folder);
  const ended = measure(process.execPath, argsFor(url, folder));
  await Promise.allSettled([ended]);
  const replies = await stop();
  rmSync(folder, { recursive: true, force: true });
  await ended;
  const spanMs = replies.findLast(({ status }) => status === 200).atMs - replies[0].atMs;
  return [percent(idealMs / spanMs), percent(1 - ROWS / replies.length)];
}

const rows = [];
for (const [name, start] of Object.entries(SERVERS)) {
  if (!name.includes(process.argv[2] ?? '')) continue;
  // Each client has a server of its own, and both are mostly idle.
  const scores = await Promise.all(Object.values(CLIENTS).map((argsFor) => play(start, argsFor)));
  rows.push([name, ...scores.flat()]);
}
const heading = Object.keys(CLIENTS).flatMap((client) => [`${client}: of ideal`, `${client}: refused`]);
printTable(`Pacing: ${ROWS} requests at ${PER_SECOND} a second`, ['Limiter', ...heading], rows);
