import { Writable } from 'node:stream';
import { describe, expect, it } from 'vitest';
import type { RunStatus } from '../../src/engine/status.js';
import { startProgress } from '../../src/output/progress.js';
import { progressLine } from '../../src/output/progress-line.js';
import { quota, ScriptedBatch, upTo } from '../report/scripted-batch.js';
import { VirtualClock } from '../support/virtual-clock.js';

function watch(batch: ScriptedBatch, terminal = {}) {
  const clock = new VirtualClock();
  const status: { -readonly [Key in keyof RunStatus]: RunStatus[Key] } = {
    ...{ inFlight: 0, concurrency: 16, queued: batch.journal.ledger.layout.length, waiting: undefined },
    ...{ limits: [], timeNeededMs: 0, breakers: [], stopping: false },
  };
  let output = '';
  const write = (chunk, _, done) => {
    output += chunk;
    done();
  };
  const stream = Object.assign(new Writable({ write }), terminal) as NodeJS.WriteStream;
  const progress = startProgress({ ledger: batch.journal.ledger, status: () => status, stream, clock });
  batch.journal.listen(progress.listener);
  const pass = (ms: number) => clock.run(clock.sleep(ms));
  const send = async (rows: number[], gapMs: number) => {
    for (const row of rows) {
      await pass(gapMs / 2);
      batch.ok(row);
      status.queued -= 1;
      await pass(gapMs / 2);
    }
  };
  const hold = (source, forMs: number) => {
    status.waiting = { source, host: 'api.example', untilWallMs: clock.wallMs() + forMs };
  };
  return { progress, status, pass, send, hold, output: () => output, lines: () => output.split('\n').slice(0, -1) };
}

/** What a terminal would show, for the few codes that the bar may use. Any other stays in the text. */
function screenOf(output: string) {
  const lines = [''];
  let [x, y, savedY] = [0, 0, 0];
  for (const [token] of output.replaceAll('\x1b', '␛').matchAll(/␛(?:[78]|\[1G|\[[02]K)|./gs)) {
    if (token === '␛7') savedY = y;
    else if (token === '␛8') y = savedY;
    else if (token === '␛[1G') x = 0;
    else if (token === '␛[0K') lines[y] = lines[y].slice(0, x);
    else if (token === '␛[2K') lines[y] = '';
    else if (token === '\n') [x, y] = [0, lines.push('') - 1];
    else lines[y] = lines[y].slice(0, x) + token + lines[y].slice(++x);
  }
  return lines;
}

describe('off a terminal', () => {
  it('prints nothing for a short run', async () => {
    const run = watch(new ScriptedBatch(20));
    await run.send(upTo(20), 100);
    run.progress.stop();
    await run.pass(60_000);
    expect(run.output()).toBe('');
  });

  it('gives done, failed, rate, quota left and the time to go at that rate', async () => {
    const run = watch(new ScriptedBatch(1000));
    run.status.limits = [quota(90, { limit: 5000 }), quota(5)];
    await run.send(upTo(51), 100);
    expect(run.lines()).toEqual(['50/1,000 done | 0 failed | 10/s | quota 90/5,000 left | 1m 35s to go']);
  });

  it('gives the time that the limits need when that is longer', async () => {
    const run = watch(new ScriptedBatch(1000));
    run.status.timeNeededMs = 7_200_000;
    await run.send(upTo(51), 100);
    expect(run.lines()[0]).toContain('2h to go');
  });

  it('tells of each long pause once, as it begins, and does not count it in the rate', async () => {
    const run = watch(new ScriptedBatch(1000));
    await run.send(upTo(20), 100);
    await run.pass(1);
    run.hold('retry-after', 3_600_000);
    await run.pass(3000);
    expect(run.lines()).toHaveLength(1);
    expect(run.lines()[0]).toMatch(/1h 2m to go \| waiting 1h for Retry-After on api.example, until \d\d:\d\d:32$/);
    await run.pass(3_597_000);
    expect(run.lines().length).toBeLessThan(35);
  });

  it('does not tell of every gap of a slow pace', async () => {
    const run = watch(new ScriptedBatch(1000));
    for (const row of upTo(300)) {
      run.hold('qps', 10_000);
      await run.send([row], 10_000);
    }
    expect(run.lines().length).toBeLessThan(35);
    expect(run.lines().at(-1)).toMatch(/\| [56](\.\d+)?\/min \|/);
  });

  it('counts rows that failed before as still to do', async () => {
    const batch = new ScriptedBatch(10);
    for (const row of upTo(10)) row <= 6 ? batch.ok(row) : batch.fail(row, 500, 'oops');
    const run = watch(batch);
    batch.ok(7);
    batch.fail(8, 500, 'oops');
    await run.pass(5500);
    expect(run.lines().at(-1)).toMatch(/^8\/10 done \| 1 failed/);
  });

  it("shows the first failure of each kind at once, in the server's words made harmless, and notices", () => {
    const batch = new ScriptedBatch(10);
    const run = watch(batch);
    batch.fail(2, 404, 'No such\n\x1b[31muser');
    batch.fail(3, 404, 'No such user');
    batch.throttle(4);
    batch.throttle(5);
    batch.lose(6);
    batch.journal.append({ type: 'notice', atMs: 0, code: 'redis', message: 'Redis is out of reach.' });
    expect(run.lines()).toEqual([
      'Row 2 failed: HTTP 404: No such [31muser',
      'Row 4 was throttled: HTTP 429: Slow down',
      'Row 6 is unknown: No reply within 60s',
      'Redis is out of reach.',
    ]);
  });
});

describe('on a terminal', () => {
  const terminal = { isTTY: true, columns: 100 };

  it('keeps notes above the bar, and leaves only them behind', async () => {
    const run = watch(new ScriptedBatch(20), terminal);
    await run.send(upTo(10), 100);
    await run.pass(1);
    run.progress.note('one');
    run.progress.note('two');
    expect(screenOf(run.output())).toEqual(['one', 'two', expect.stringMatching(/^█+░+ 10\/20 done \| 0 failed/)]);
    run.progress.stop();
    run.progress.note('three');
    expect(screenOf(run.output())).toEqual(['one', 'two', 'three', '']);
  });

  it('erases the bar when it is stopped, and leaves the process alone', async () => {
    const before = process.listeners('exit');
    const run = watch(new ScriptedBatch(20), terminal);
    await run.pass(300);
    expect(process.listeners('exit')).toEqual(before);
    run.progress.stop();
    expect(screenOf(run.output())).toEqual(['']);
  });

  it('says why it waits and until when in 80 columns', async () => {
    const run = watch(new ScriptedBatch(100_000), { isTTY: true, columns: 80 });
    run.status.limits = [quota(0)];
    run.hold('reset', 600_000);
    await run.pass(300);
    expect(screenOf(run.output())[0]).toMatch(/0\/100,000.*10m to go.*reset.* until \d\d:\d\d:30$/);
    run.progress.stop();
  });

  it('fits any width, and keeps the count to the last', () => {
    const snapshot = {
      ...{ total: 1e6, done: 123_456, failed: 1234, unknown: 12, rowsPerSecond: 4321, timeToGoMs: 5e6, wallMs: 0 },
      ...{ limits: [quota(5)], stopping: false, inFlight: 3, steps: [] },
      waiting: { source: 'retry-after' as const, host: 'api.example', untilWallMs: 9e7 },
    };
    for (const width of upTo(200)) {
      const line = progressLine(snapshot, width);
      expect(line.length).toBeLessThanOrEqual(width);
      if (width >= 17) expect(line).toContain('123,456/1,000,000');
    }
  });
});
