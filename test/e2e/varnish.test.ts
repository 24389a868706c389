import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';
import { freePort } from '../support/redis.js';

// Debian keeps varnishd outside an ordinary user's PATH.
const env = { ...process.env, PATH: `${process.env.PATH}${delimiter}/usr/sbin` };
const isInstalled = spawnSync('varnishd', ['-V'], { env }).status === 0;
const isRequired = process.env.RATEBATCH_REQUIRE_TOOLS === '1';

/** A real Varnish, with its own built-in error page, that waits half a second for its backend. */
async function startVarnish(backendPort: number) {
  const origin = `http://127.0.0.1:${await freePort()}`;
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-varnish-'));
  chmodSync(folder, 0o755);
  const listening = ['-a', new URL(origin).host, '-b', `127.0.0.1:${backendPort}`, '-T', 'none'];
  const small = ['-s', 'malloc,8m', '-p', 'thread_pool_min=10', '-p', 'vsl_space=1m'];
  const child = spawn('varnishd', ['-F', '-n', folder, ...listening, ...small, '-p', 'first_byte_timeout=0.5'], {
    env,
  });
  let output = '';
  child.stderr.on('data', (text) => {
    output += text;
  });
  const exited = once(child, 'exit');
  onTestFinished(async () => {
    child.kill();
    await exited;
    rmSync(folder, { recursive: true, force: true });
  });
  await until(() => {
    expect(child.exitCode, output).toBeNull();
    return output.includes('Child starts');
  });
  return origin;
}

it.runIf(isInstalled || isRequired)(
  'sends a write once when Varnish tires of a backend that has taken it',
  async () => {
    expect(isInstalled, 'varnishd is not installed: "apt-get install varnish" adds it').toBe(true);
    const backend = await startApi(() => 'manual');
    const origin = await startVarnish(backend.port);
    const w = workspace();
    w.write('jobs.csv', 'amount\n500\n');
    const args = ['run', 'jobs.csv', '--url', `${origin}/refunds`, '--json', '{"amount":"{{amount}}"}'];
    await w.exits(1, [...args, '--include-header', 'Retry-After'], { launched: true });
    await w.exits(1, ['resume', 'jobs.csv']);
    expect(backend.seen).toHaveLength(1);
    // The page's invitation to try again is what makes it a trap.
    expect(w.results()[0]).toMatchObject({ outcome: 'unknown', status: 503, headers: { 'retry-after': '5' } });
  },
);
