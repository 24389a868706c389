// What one Redis can carry: shared budgets, and the queue. Needs redis-server and nginx. Prints Markdown tables.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { BIN, interleave, measureNode, printTable, whole, writeLines } from './measure.mjs';
import { freePort, startNginx } from './nginx.mjs';

const ROUNDS = Number(process.env.ROUNDS ?? 3);
const CONCURRENCY = '64';
/** A quota too roomy to hold anything back, so that each reply has a counter to be read and stored. */
const REPLY = `add_header RateLimit-Limit 100000000; add_header RateLimit-Remaining 99000000; add_header RateLimit-Reset 600;
  return 200 '{"id":12345,"status":"done","ok":true}';`;

async function startUntil(command, args, stream, words) {
  const child = spawn(command, args, { env: { ...process.env, no_proxy: '*' } });
  await new Promise((resolve, reject) => {
    child[stream].on('data', (text) => text.includes(words) && resolve());
    child.on('error', reject).on('exit', () => reject(new Error(`${command} did not start`)));
  });
  return () => child.kill() && once(child, 'exit');
}

const folder = mkdtempSync(join(tmpdir(), 'ratebatch-bench-'));
const port = await freePort();
const url = `redis://127.0.0.1:${port}`;
const redisArgs = ['--port', `${port}`, '--bind', '127.0.0.1', '--save', '', '--dir', folder];
const stopRedis = await startUntil('redis-server', redisArgs, 'stdout', 'Ready to accept');
const redis = new Redis(url);
const nginx = await startNginx({ location: REPLY });

async function redisCpuSeconds() {
  const info = await redis.info('cpu');
  return [...info.matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)].reduce((sum, [, value]) => sum + Number(value), 0);
}

/** The rate is over the runs' own sending time, from the first's start to the last's end. */
async function time(rowCount, processCount, flags) {
  await redis.flushall();
  const outs = Array.from({ length: processCount }, () => mkdtempSync(join(folder, 'out-')));
  const rows = (row) => `${nginx.url}/items/${row}`;
  const file = writeLines(join(folder, 'jobs.csv'), 'url\n', rowCount / processCount, rows);
  const cpuBefore = await redisCpuSeconds();
  await Promise.all(outs.map((out) => measureNode([BIN, 'run', file, '--out', out, '--redis', url, '-q', ...flags])));
  const cpuSeconds = (await redisCpuSeconds()) - cpuBefore;
  const times = outs.map((out) => JSON.parse(readFileSync(join(out, 'report.json'), 'utf8')).time);
  const spanMs =
    Math.max(...times.map(({ lastActiveAt }) => Date.parse(lastActiveAt))) -
    Math.min(...times.map(({ startedAt }) => Date.parse(startedAt)));
  return { perSecond: (rowCount * 1000) / spanMs, cpuMicros: (cpuSeconds * 1e6) / rowCount };
}

const distributed = (workerCount) => async () => {
  const args = [BIN, 'worker', '--redis', url, '--allow-origin', nginx.url, '-c', CONCURRENCY];
  const starts = Array.from({ length: workerCount }, () => startUntil(process.execPath, args, 'stderr', 'Waiting'));
  const stops = await Promise.all(starts);
  return time(9000, 1, ['--distribute']).finally(() => Promise.all(stops.map((stop) => stop())));
};

try {
  const medians = await interleave(ROUNDS, {
    '`--redis`, 1 process': () => time(24_000, 1, ['-c', CONCURRENCY]),
    '`--redis`, 4 processes': () => time(24_000, 4, ['-c', CONCURRENCY]),
    '`--redis`, 4 processes, `--qps 100`': () => time(600, 4, ['--qps', '100']),
    '`--distribute`, 1 worker': distributed(1),
    '`--distribute`, 3 workers': distributed(3),
  });
  printTable(
    'One Redis',
    ['Setting', 'Requests a second', "Redis's CPU per request", 'Requests a second that would fill its core'],
    Object.entries(medians).map(([name, { perSecond, cpuMicros }]) => [
      name,
      whole(perSecond),
      `${whole(cpuMicros)} µs`,
      whole(1e6 / cpuMicros),
    ]),
  );
} finally {
  redis.disconnect();
  await Promise.all([nginx.stop(), stopRedis()]);
  rmSync(folder, { recursive: true, force: true });
}
