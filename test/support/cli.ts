import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { main } from '../../src/cli/main.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const BIN = join(ROOT, 'bin/ratebatch.js');

/** A proxy of the machine's would carry loopback requests away. */
const CLEAN_ENV = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/_proxy$/i.test(name)));

export interface Launch {
  env?: Record<string, string>;
  stdin?: string;
  /** Launch the built command, and do not call it in this process. */
  launched?: boolean;
}

export interface Ending {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** A temporary folder to run the command in. It goes, with whatever was started there, when the test ends. */
export function workspace() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'ratebatch-test-')));
  const children: { child: ChildProcess; ended: Promise<Ending> }[] = [];
  onTestFinished(async () => {
    for (const { child } of children) child.kill('SIGKILL');
    await Promise.all(children.map(({ ended }) => ended));
    rmSync(dir, { recursive: true, force: true });
  });

  /** Launches the built command: for signals, kills and locks. */
  const start = (args: readonly string[], { env, stdin = '' }: Launch = {}) => {
    const child = spawn(process.execPath, [BIN, ...args], { cwd: dir, env: { ...CLEAN_ENV, ...env } });
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding('utf8').on('data', (text) => {
        output[name] += text;
      });
    }
    child.stdin.end(stdin);
    const ended = once(child, 'close').then(([code]): Ending => ({ code, ...output }));
    children.push({ child, ended });
    return { child, ended, output };
  };
  /** Calls the command in this process, which is many times quicker. */
  const call = async (args: readonly string[], { env, stdin = '' }: Launch = {}): Promise<Ending> => {
    const output = { stdout: '', stderr: '' };
    const collecting = (name: keyof typeof output) =>
      new Writable({
        write(chunk, _, done) {
          output[name] += chunk;
          done();
        },
      });
    const streams = {
      stdin: Readable.from([Buffer.from(stdin)]),
      stdout: collecting('stdout'),
      stderr: collecting('stderr'),
    };
    const code = await main(args, { ...streams, env: { ...CLEAN_ENV, ...env }, cwd: dir } as never);
    return { code, ...output };
  };
  const read = (name: string) => readFileSync(join(dir, name), 'utf8');
  const results = (folder = 'jobs.ratebatch') =>
    read(`${folder}/results.ndjson`)
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));

  return {
    dir,
    start,
    call,
    read,
    results,
    path: (name: string) => join(dir, name),
    write: (name: string, content: string | Uint8Array) => writeFileSync(join(dir, name), content),
    outcomes: (folder?: string) => results(folder).map(({ outcome }) => outcome),
    /** Runs the command to its end, which must be this exit code and no stack trace. */
    async exits(code: number, args: readonly string[], launch?: Launch) {
      const ending = await (launch?.launched ? start(args, launch).ended : call(args, launch));
      expect(ending.code, ending.stderr).toBe(code);
      expect(ending.stderr).not.toMatch(/^\s+at .*:\d+:\d+/m);
      return ending;
    },
    /** The text of every file under a folder. */
    everythingIn: (folder: string) =>
      readdirSync(join(dir, folder), { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => readFileSync(join(entry.parentPath, entry.name), 'utf8'))
        .join('\n'),
  };
}

/** Waits for something to come true. The test's own timeout bounds it. */
export async function until(condition: () => unknown) {
  while (!(await condition())) await sleep(5);
}

/** A CSV file of /items/1 to /items/COUNT. */
export function urlList(origin: string, count: number) {
  return `url\n${Array.from({ length: count }, (_, index) => `${origin}/items/${index + 1}\n`).join('')}`;
}
