import { expect, test } from 'vitest';
import { type Backoff, backoffMs, JITTERS } from '../../src/retry/backoff.js';
import { seeded } from '../support/random.js';
import { VirtualClock } from '../support/virtual-clock.js';

const CLIENTS = 100;
const RUNS = 20;
const BACKOFF = { baseMs: 10, capMs: 2000 };

type Wait = (failures: number, previousMs: number, random: () => number) => number;

/** Each client must update one record once. It reads the version and writes; a write with a stale version is refused. */
async function contend(waitMs: Wait, seed: number) {
  const clock = new VirtualClock();
  const random = seeded(seed);
  const travel = () => clock.sleep(random.between(7, 13));
  let version = 0;
  let writes = 0;

  async function update() {
    await travel();
    const read = version;
    await travel();
    await travel();
    writes += 1;
    const isTaken = read === version;
    if (isTaken) version += 1;
    await travel();
    return isTaken;
  }

  async function client() {
    for (let failures = 1, waitedMs = 0; !(await update()); failures++) {
      waitedMs = waitMs(failures, waitedMs, random);
      await clock.sleep(waitedMs);
    }
  }

  await clock.run(Promise.all(Array.from({ length: CLIENTS }, client)));
  return { writes, ms: clock.nowMs() };
}

async function meanOf(waitMs: Wait) {
  const mean = { writes: 0, ms: 0 };
  for (let seed = 0; seed < RUNS; seed++) {
    const { writes, ms } = await contend(waitMs, seed);
    mean.writes += writes / RUNS;
    mean.ms += ms / RUNS;
  }
  return mean;
}

const withJitter =
  (jitter: Backoff['jitter']): Wait =>
  (...history) =>
    backoffMs({ ...BACKOFF, jitter }, ...history);

test('jitter spares a contended server about half of its calls, and ends sooner', async () => {
  const none = await meanOf((failures) => Math.min(BACKOFF.capMs, BACKOFF.baseMs * 2 ** (failures - 1)));
  const means = { none };
  for (const jitter of JITTERS) means[jitter] = await meanOf(withJitter(jitter));
  console.log(
    Object.entries(means)
      .map(([name, { writes, ms }]) => `${name}: ${Math.round(writes)} writes in ${(ms / 1000).toFixed(1)} s`)
      .join('\n'),
  );

  expect(means.full.writes).toBeLessThan(none.writes / 2);
  for (const jitter of JITTERS) {
    expect(means[jitter].writes).toBeLessThan(none.writes * 0.6);
    expect(means[jitter].ms).toBeLessThan(none.ms / 2);
  }
});

test.each(JITTERS)('%s jitter never loops tightly, and never passes the cap', (jitter) => {
  const random = seeded(jitter);
  for (let failures = 1, waitedMs = 0; failures < 2000; failures++) {
    waitedMs = withJitter(jitter)(failures, waitedMs, random);
    expect(waitedMs).toBeGreaterThanOrEqual(BACKOFF.baseMs / 20);
    expect(waitedMs).toBeLessThanOrEqual(BACKOFF.capMs);
  }
});
