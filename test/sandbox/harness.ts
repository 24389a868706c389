import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onTestFinished, vi } from 'vitest';
import { startSandbox } from '../../src/sandbox/server.js';
import { parseRate } from '../../src/text/units.js';
import { VirtualClock } from '../support/virtual-clock.js';

const BIN = fileURLToPath(new URL('../../bin/ratebatch.js', import.meta.url));

export const rates = (...texts: string[]) => texts.map(parseRate);
export const as = (key: string) => ({ headers: { authorization: `Bearer ${key}` } });
export const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 10 });

export async function call(url: string, init?: RequestInit) {
  const response = await fetch(url, init);
  return { status: response.status, headers: Object.fromEntries(response.headers), body: await response.json() };
}

/** A sandbox on a real port and a virtual clock, closed with the test. */
export async function rehearse(options) {
  const clock = new VirtualClock();
  const sandbox = await startSandbox({ clock, ...options });
  onTestFinished(sandbox.close);
  const send = (path = '/', init?: RequestInit) => call(sandbox.url + path, init);
  return {
    ...sandbox,
    clock,
    send,
    advance: (ms: number) => clock.run(clock.sleep(ms)),
    async statuses(times: number, path = '/', init?: RequestInit) {
      const seen = [];
      while (seen.length < times) seen.push((await send(path, init)).status);
      return seen;
    },
  };
}

/** The built `ratebatch serve`. `url` is undefined if it ended without printing one. */
export async function serveProcess(...args: string[]) {
  const child = spawn(process.execPath, [BIN, 'serve', ...args]);
  onTestFinished(() => void child.kill('SIGKILL'));
  let stderr = '';
  child.stderr.on('data', (chunk) => {
    stderr += chunk;
  });
  const ended = once(child, 'close').then(([code]) => ({ code, stderr }));
  const { value: url } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
  return { url, child, ended };
}

export function configFile(content: string | Buffer) {
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-config-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'serve.yaml'), content);
  return join(folder, 'serve.yaml');
}
