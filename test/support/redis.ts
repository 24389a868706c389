import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, it } from 'vitest';

const MISSING = 'redis-server is not installed: "apt-get install redis-server" or "brew install redis" adds it';
const isInstalled = spawnSync('redis-server', ['--version']).status === 0;

/** Like `describe`. Without redis-server the tests are skipped, or fail if RATEBATCH_REQUIRE_REDIS is 1. */
export function describeWithRedis(title: string, tests: () => void) {
  if (isInstalled) {
    describe(title, tests);
  } else if (process.env.RATEBATCH_REQUIRE_REDIS === '1') {
    it(title, () => {
      throw new Error(MISSING);
    });
  } else {
    process.stderr.write(`Skipping "${title}". ${MISSING}.\n`);
    describe.skip(title, tests);
  }
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** A real Redis on a free loopback port. It keeps nothing over a restart, unless `args` say so (`--appendonly yes`). */
export async function startRedis(args: string[] = []) {
  const port = await freePort();
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-redis-'));
  let child: ChildProcess | undefined;
  const kill = () => child?.kill('SIGKILL');

  const stop = async () => {
    if (child && kill()) await once(child, 'exit');
    child = undefined;
  };
  const restart = async () => {
    await stop();
    const started = spawn('redis-server', [
      '--port',
      `${port}`,
      '--bind',
      '127.0.0.1',
      '--save',
      '',
      '--dir',
      folder,
      ...args,
    ]);
    child = started;
    let log = '';
    await new Promise<void>((resolve, reject) => {
      started.stdout.on('data', (chunk) => {
        log += chunk;
        if (log.includes('Ready to accept connections')) resolve();
      });
      started.on('error', reject).on('exit', () => reject(new Error(`redis-server did not start:\n${log}`)));
    });
  };

  process.on('exit', kill);
  await restart();
  return {
    port,
    url: `redis://127.0.0.1:${port}`,
    /** Kills it, as a crash would. */
    stop,
    /** Stops it if it is running, and starts it on the same port. */
    restart,
    /** Connections stay open and get no answer, until `thaw`. */
    freeze: () => child?.kill('SIGSTOP'),
    thaw: () => child?.kill('SIGCONT'),
    async close() {
      await stop();
      process.off('exit', kill);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export type TestRedis = Awaited<ReturnType<typeof startRedis>>;
