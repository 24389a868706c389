import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { JsonDocument } from '../../src/reply/json-document.js';
import { compileRule } from '../../src/reply/rule.js';
import { EPOCH_MS, quota, ScriptedBatch, upTo } from './scripted-batch.js';

const SEEDED = { seed: 5, numRuns: 60 };
const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

describe('counts', () => {
  it('counts as sent only what reached the server', () => {
    const batch = new ScriptedBatch(4);
    batch.attempt(1, { unsent: true, error: { code: 'ECONNREFUSED', message: 'refused' } });
    batch.ok(1, { retry: { waitedMs: 500, source: 'backoff' } });
    batch.throttle(2);
    batch.ok(2, { retry: { waitedMs: 2000, source: 'retry-after' }, cost: 5, tokens: 70 });
    batch.lose(3);
    const { rows, requests } = batch.end();
    expect(rows).toEqual({ total: 4, ok: 2, failed: 0, unknown: 1, skipped: 0, invalid: 0, pending: 1 });
    expect(requests).toMatchObject({ sent: 4, unsent: 1, retried: 2, throttled: 1, errors: 1, cost: 8, tokens: 70 });
    expect(requests.byStatus).toEqual({ 200: 2, 429: 1, none: 1 });
  });

  it('does not take a redirect or a page for a retry', () => {
    const batch = new ScriptedBatch(1);
    batch.attempt(1, { status: 302 });
    batch.ok(1, { follows: true });
    expect(batch.end()).toMatchObject({ requests: { sent: 2, retried: 0 }, retriedRows: { total: 0 } });
  });

  it.each([
    [99, false],
    [98, true],
  ])('flags one throttle beside %i other requests: %s', (others, flagged) => {
    const batch = new ScriptedBatch(others);
    batch.throttle(1);
    for (const row of upTo(others)) batch.ok(row);
    expect(batch.end().requests.throttledTooOften).toBe(flagged);
  });

  it('counts only the rows now in the file, by their present numbers', () => {
    const batch = new ScriptedBatch(3);
    batch.fail(1, 404, 'gone');
    batch.ok(2);
    batch.fail(3, 422, 'bad');
    batch.start();
    batch.journal.append({ type: 'layout', runs: [2, 1, 1, 1] });
    const report = batch.end();
    expect(report.rows).toMatchObject({ total: 2, failed: 1 });
    expect(report.causes).toMatchObject([{ status: 422, exampleRows: [1] }]);
    expect(report.requests.sent).toBe(3);
  });

  it('keeps the totals whole when there are more hosts and routes than it lists', () => {
    const batch = new ScriptedBatch(10_000);
    for (const row of upTo(10_000)) batch.ok(row, { host: `h${row % 2500}`, route: `GET /r${row}` });
    const { hosts, routes } = batch.end();
    expect(hosts).toHaveLength(1001);
    expect(hosts[0]).toMatchObject({ host: '(others)', sent: 6000 });
    expect(routes.length).toBeLessThanOrEqual(3001);
    expect(sum(routes.map(({ sent }) => sent))).toBe(10_000);
  });

  it('adds up saved requests, and the cache hit rate', () => {
    const batch = new ScriptedBatch(3);
    batch.ok(1, { thrift: { cacheMiss: 1, batch: 9 } });
    batch.ok(2, { thrift: { revalidated: 1 } });
    batch.journal.append({ type: 'answers', atMs: EPOCH_MS, answers: [], thrift: { cache: 2, dedupe: 3 } });
    const savings = { total: 14, cache: 2, revalidated: 1, dedupe: 3, batch: 9, cacheLookups: 4, cacheHitRate: 0.75 };
    expect(batch.end().savings).toEqual(savings);
  });

  it('counts notices by code', () => {
    const batch = new ScriptedBatch(1);
    for (const message of ['first', 'last']) batch.journal.append({ type: 'notice', atMs: 0, code: 'redis', message });
    expect(batch.end().notices).toEqual([{ code: 'redis', count: 2, message: 'last' }]);
  });

  it('gives latency percentiles to within 1%', () => {
    const durations = fc.array(fc.integer({ min: 20, max: 600_000 }), { minLength: 1, maxLength: 300, size: 'max' });
    const holds = (durationsMs: number[]) => {
      const batch = new ScriptedBatch(1);
      for (const durationMs of durationsMs) batch.ok(1, { durationMs });
      const { latencyMs } = batch.end();
      const sorted = durationsMs.toSorted((a, b) => a - b);
      for (const percent of [50, 90, 95, 99]) {
        const exact = sorted[Math.ceil((sorted.length * percent) / 100) - 1];
        expect(Math.abs(latencyMs[`p${percent}`] / exact - 1)).toBeLessThan(0.01);
      }
      expect([latencyMs.min, latencyMs.max]).toEqual([sorted[0], sorted.at(-1)]);
    };
    fc.assert(fc.property(durations, holds), SEEDED);
  });
});

describe('state', () => {
  it('is that of the last invocation', () => {
    const batch = new ScriptedBatch(1);
    const stop = { reason: 'outage' as const, message: 'It is down.' };
    expect(batch.end([stop])).toMatchObject({ state: 'stopped', stops: [stop] });
    batch.start();
    expect(batch.report()).toMatchObject({ state: 'killed', stops: [] });
    expect(batch.report(true).state).toBe('live');
    expect(batch.end()).toMatchObject({ state: 'finished', time: { invocations: 2 } });
  });

  it('is finished when a signal came too late to stop any row', () => {
    const batch = new ScriptedBatch(1);
    batch.ok(1);
    expect(batch.end([{ reason: 'signal', message: 'SIGINT' }])).toMatchObject({ state: 'finished', stops: [] });
  });

  it('shows a change in flight as pending while the run lives, and as unknown once it is dead', () => {
    const batch = new ScriptedBatch(1);
    batch.journal.append({ type: 'intent', entries: [0], atMs: EPOCH_MS, keyTag: 7 });
    expect(batch.replayedReport(true).rows.pending).toBe(1);
    expect(batch.replayedReport().causes).toMatchObject([{ outcome: 'unknown', code: 'interrupted', rows: 1 }]);
  });
});

describe('causes', () => {
  it('groups messages that differ only in an id or an address, the unknown first and then the commonest', () => {
    const batch = new ScriptedBatch(12);
    batch.fail(1, 422, 'zip is missing');
    for (const row of [2, 3]) batch.fail(row, 422, `${'a'.repeat(row)}@example.com is taken`);
    for (const row of [4, 5, 6, 7, 8, 9]) batch.fail(row, 404, `No such charge: ch_x${row}`);
    batch.lose(10);
    expect(batch.end().causes.map(({ message, rows, exampleRows }) => [message, rows, exampleRows])).toEqual([
      ['No reply within 60s', 1, [10]],
      ['No such charge: ch_x4', 6, [4, 5, 6, 7, 8]],
      ['aa@example.com is taken', 2, [2, 3]],
      ['zip is missing', 1, [1]],
    ]);
  });

  it('gathers endless different messages into one group, and says how many rows it does not list', () => {
    const batch = new ScriptedBatch(6000);
    const wordOf = (row: number) => String(row).replace(/\d/g, (digit) => 'abcdefghij'[Number(digit)]);
    for (const row of upTo(5999)) batch.fail(row, 400, `no city ${wordOf(row)}`);
    batch.lose(6000);
    const { causes, problemRows } = batch.end();
    expect(causes).toHaveLength(10);
    expect(causes[1]).toMatchObject({ mixed: true, rows: 5991 });
    expect(problemRows).toMatchObject({ total: 6000, omitted: 999 });
    expect(problemRows.listed[0]).toMatchObject({ row: 6000, outcome: 'unknown' });
  });
});

describe('retried rows', () => {
  it('lists every attempt, across invocations', () => {
    const batch = new ScriptedBatch(2);
    batch.ok(1);
    batch.fail(2, 404, 'not yet');
    batch.start();
    batch.throttle(2);
    batch.ok(2, { retry: { waitedMs: 2000, source: 'retry-after' } });
    const { retriedRows, requests } = batch.end();
    expect(requests.retried).toBe(2);
    expect(retriedRows.listed).toMatchObject([{ row: 2, outcome: 'ok', attempts: 3 }]);
    expect(retriedRows.listed[0].history).toMatchObject([
      { status: 404, error: 'http-404', waitedMs: null, at: '2026-03-04T10:20:30.000Z' },
      { status: 429, throttled: true },
      { status: 200, error: null, waitedMs: 2000, waitSource: 'retry-after' },
    ]);
  });

  it('keeps the last attempt of a very long series', () => {
    const batch = new ScriptedBatch(1);
    for (const _ of upTo(500)) batch.throttle(1);
    batch.ok(1);
    const [{ attempts, history }] = batch.end().retriedRows.listed;
    expect([attempts, history.length, history.at(-1)?.status]).toEqual([501, 20, 200]);
  });

  it('lists ten thousand, however many rows failed at once before them', () => {
    const batch = new ScriptedBatch(22_000);
    for (const row of upTo(11_000)) batch.fail(row, 404, 'gone');
    for (const row of upTo(11_000)) {
      batch.throttle(11_000 + row);
      batch.ok(11_000 + row);
    }
    expect(batch.end().retriedRows).toMatchObject({ total: 11_000, omitted: 1000 });
  });
});

describe('ok rows that look like errors', () => {
  it.each([
    '{"error":"quota"}',
    '{"error": {"code": 5}}',
    '{"errors":[{"message":"no"}],"data":null}',
    '{"ok":false,"error":"channel_not_found"}',
    '{"success": false}',
    '{"status":"error"}',
  ])('finds %s, with a rule that catches it', (json) => {
    const batch = new ScriptedBatch(2);
    batch.ok(1);
    batch.okWithErrors(2, json);
    const [found] = batch.end().errorBodies;
    expect(found).toMatchObject({ rows: 1, exampleRow: 2, exampleBody: json });
    expect(compileRule(found.rule).holds({ document: new JsonDocument(json) })).toBe(true);
  });

  it.each([
    '{"error":null}',
    '{"error":0}',
    '{"errors":[ ]}',
    '{"error":false,"ok":true}',
    '{"job":{"status":"error","error":"x"}}',
    '[{"error":"x"}]',
    '{"note":"\\"error\\": 1"}',
  ])('offers no rule for %s', (json) => {
    const batch = new ScriptedBatch(1);
    batch.okWithErrors(1, json);
    expect(batch.end().errorBodies).toEqual([]);
  });

  it('forgets a row once a rule has failed it', () => {
    const batch = new ScriptedBatch(1);
    batch.okWithErrors(1, '{"ok":false}');
    batch.journal.append({ type: 'answers', atMs: EPOCH_MS, answers: [{ entries: [0], outcome: 'failed' }] });
    expect(batch.end().errorBodies).toEqual([]);
  });
});

describe('time', () => {
  it('tells guided waits from guessed and stated ones', () => {
    const batch = new ScriptedBatch(1);
    batch.spend({ 'retry-after': 2000, backoff: 300, concurrency: 50 });
    batch.spend({ reset: 1000, 'retry-after': 500, qps: 40 });
    const bySourceMs = { 'retry-after': 2500, reset: 1000, backoff: 300, qps: 40 };
    expect(batch.end().waits).toEqual({ totalMs: 3840, guidedMs: 3500, guessedMs: 300, statedMs: 40, bySourceMs });
  });

  it.each([
    [{ quota: 3000, reset: 3000, concurrency: 4000 }, {}, 'quota', null],
    [{ quota: 9000 }, { reserve: '10%' }, 'quota', '--reserve'],
    [{ concurrency: 9000, replies: 1000 }, {}, 'concurrency', '--concurrency'],
    [{ qps: 9000 }, { qps: '5' }, 'qps', '--qps'],
    [{ 'stated-limit': 9000 }, { limit: [], tokenLimit: ['1k/min'] }, 'stated-limit', '--token-limit'],
    [{ breaker: 9000, qps: 100 }, {}, 'outage', null],
    [{ replies: 9000, backoff: 1000 }, {}, 'nothing', null],
    [{ concurrency: 200 }, {}, 'nothing', null],
    [{ redis: 5000 }, {}, 'redis', null],
  ])('blames %j under %j on %s, and offers %s', (heldMs, options, by, flag) => {
    const batch = new ScriptedBatch(1, options);
    batch.spend(heldMs);
    const { heldBack } = batch.end();
    expect(heldBack).toMatchObject({ by, flag });
    if (flag) expect(heldBack.explanation).toContain(flag);
  });

  it.each([
    [true, 'quota'],
    [false, 'retries'],
  ])('puts backoffs down to what caused them (throttles: %s)', (throttled, by) => {
    const batch = new ScriptedBatch(1);
    throttled ? batch.throttle(1) : batch.attempt(1, { status: 500 });
    batch.spend({ backoff: 5000 });
    expect(batch.end().heldBack.by).toBe(by);
  });

  it("does not pass a learned limit off as the API's word", () => {
    const batch = new ScriptedBatch(1);
    batch.spend({ learned: 5000, quota: 1000 });
    expect(batch.end().heldBack.explanation).toMatch(/^A limit learned from/);
  });

  it('lists each limit once, though its estimate drifts, with the least that was left', () => {
    const batch = new ScriptedBatch(1);
    const burst = { limit: 10, windowMs: 1000 };
    batch.spend({ quota: 1000 }, [quota(40), quota(9, burst), quota(null, { basis: 'learned', windowMs: 990 })]);
    batch.spend({ quota: 1000 }, [quota(70), quota(2, burst), quota(null, { basis: 'learned', windowMs: 1010 })]);
    expect(batch.end().limits).toMatchObject([
      { limit: 100, lowestRemaining: 40 },
      { limit: 10, lowestRemaining: 2 },
      { basis: 'learned', windowMs: 1010, lowestRemaining: null },
    ]);
  });

  it('leaves the gap between invocations out', () => {
    const batch = new ScriptedBatch(1);
    batch.spend({ reset: 4000 });
    batch.end();
    batch.atMs += 86_400_000;
    batch.start();
    batch.spend({ qps: 1000 });
    const { time, timeline } = batch.end();
    expect(time).toMatchObject({ runningMs: 5000, lastActiveAt: '2026-03-05T10:20:35.000Z' });
    expect(timeline.resumedAtMs).toEqual([4000]);
  });

  it('keeps every request and pause in a bounded timeline, however the clock moves, live or replayed', () => {
    const event = fc.record({
      pausedMs: fc.oneof(fc.nat(500), fc.nat(90_000_000)),
      setBackMs: fc.oneof(fc.constant(0), fc.nat(100_000_000)),
      throttled: fc.boolean(),
    });
    const holds = (events) => {
      const batch = new ScriptedBatch(1);
      for (const { pausedMs, setBackMs, throttled } of events) {
        batch[throttled ? 'throttle' : 'ok'](1, { atMs: batch.atMs - setBackMs });
        batch.spend({ reset: pausedMs });
      }
      const report = batch.end();
      const { steps } = report.timeline;
      expect(steps.length).toBeLessThanOrEqual(160);
      expect(sum(steps.map((step) => step.ok + step.throttled))).toBe(events.length);
      expect(sum(steps.map((step) => step.throttled))).toBe(report.requests.throttled);
      expect(Math.abs(sum(steps.map((step) => step.pausedMs)) - report.waits.totalMs)).toBeLessThan(steps.length);
      expect(batch.replayedReport()).toEqual(JSON.parse(JSON.stringify(report)));
    };
    fc.assert(fc.property(fc.array(event, { maxLength: 50, size: 'max' }), holds), SEEDED);
  });
});
