// Usage: npm run bench [-- NAME...]. Prints Markdown tables.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { items, print } from './data.mjs';
import { growth, limits } from './limits.mjs';
import { sdk } from './sdk.mjs';
import { origins, replies, scale, startup, throughput } from './speed.mjs';
import { steps } from './steps.mjs';
import { sync } from './sync.mjs';
import { lookups, uploads } from './templates.mjs';
import { workbooks } from './workbooks.mjs';

const script = (name) => () => {
  console.log();
  execFileSync(process.execPath, [fileURLToPath(new URL(name, import.meta.url))], { stdio: 'inherit' });
};
const BENCHMARKS = {
  throughput,
  scale,
  replies,
  origins,
  startup,
  steps,
  items,
  print,
  sync,
  workbooks,
  uploads,
  lookups,
  limits,
  growth,
  sdk,
  pacing: script('pacing.mjs'),
  redis: script('redis.mjs'),
};

const GROUPS = { speed: ['throughput', 'scale', 'replies', 'startup'] };

const asked = process.argv.slice(2).flatMap((name) => (Object.hasOwn(GROUPS, name) ? GROUPS[name] : name));
const names = asked.length > 0 ? asked : Object.keys(BENCHMARKS);
const stranger = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (stranger) {
  console.error(
    `There is no benchmark "${stranger}". Choose from ${Object.keys({ ...GROUPS, ...BENCHMARKS }).join(', ')}.`,
  );
  process.exit(2);
}
console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}, ${process.platform}`);
for (const name of names) {
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-bench-'));
  try {
    await BENCHMARKS[name](folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
