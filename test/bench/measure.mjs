import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, writeSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

export const BIN = fileURLToPath(new URL('../../bin/ratebatch.js', import.meta.url));
const TELL_PEAK = fileURLToPath(new URL('tell-peak.cjs', import.meta.url));
// Extra certificates slow every start of Node, which would flatter the start-up ratio.
const ENV = { ...process.env, no_proxy: '*', NODE_EXTRA_CA_CERTS: undefined };

/** Runs a whole process, which must end with `exitCode`. */
export async function measure(command, args, exitCode = 0) {
  const startMs = performance.now();
  const child = spawn(command, args, { env: ENV, stdio: ['ignore', 'ignore', 'pipe', 'pipe'] });
  const [stderr, peakKiB, [code]] = await Promise.all([text(child.stderr), text(child.stdio[3]), once(child, 'exit')]);
  if (code !== exitCode) throw new Error(`${[command, ...args].join(' ')} ended with ${code}:\n${stderr}`);
  return { seconds: (performance.now() - startMs) / 1000, peakMB: (Number(peakKiB) * 1024) / 1e6, stderr };
}

export const measureNode = (args, exitCode) => measure(process.execPath, ['-r', TELL_PEAK, ...args], exitCode);

/** Runs each contender in turn, round after round, and gives the median of each of its figures. */
export async function interleave(rounds, contenders) {
  const runs = Object.keys(contenders).map((name) => [name, []]);
  for (let round = 0; round < rounds; round++) {
    for (const [name, results] of runs) results.push(await contenders[name]());
  }
  const medians = (results) => Object.keys(results[0]).map((key) => [key, median(results.map((one) => one[key]))]);
  return Object.fromEntries(runs.map(([name, results]) => [name, Object.fromEntries(medians(results))]));
}

const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export function writeLines(path, heading, count, lineOf) {
  const fd = openSync(path, 'w');
  writeSync(fd, heading);
  for (let from = 0; from < count; from += 10_000) {
    writeSync(fd, Array.from({ length: Math.min(10_000, count - from) }, (_, at) => `${lineOf(from + at)}\n`).join(''));
  }
  closeSync(fd);
  return path;
}

export function printTable(title, heading, rows) {
  const lines = [heading, heading.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  console.log(`\n### ${title}\n\n${lines.join('\n')}`);
}

export const whole = (number) => Math.round(number).toLocaleString('en-US');
