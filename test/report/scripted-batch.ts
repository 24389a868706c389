import { Journal } from '../../src/journal/journal.js';
import type { AttemptRecord, SampleRecord, Stop } from '../../src/journal/records.js';
import { createRecorder } from '../../src/report/recorder.js';

export const EPOCH_MS = Date.UTC(2026, 2, 4, 10, 20, 30);

export function quota(remaining: number | null, more = {}) {
  const view = { host: 'api.example', name: '', unit: 'requests', basis: 'advertised' as const };
  return { ...view, limit: 100, windowMs: 60_000, remaining, resetMs: 30_000, ...more };
}

function memoryDisk() {
  let bytes = Buffer.alloc(1024);
  let size = 0;
  return {
    read: (into: Uint8Array, position: number) => (position < size ? bytes.copy(into, 0, position, size) : 0),
    write(more: Uint8Array, position: number) {
      size = position + more.length;
      if (size > bytes.length) bytes = Buffer.concat([bytes], size * 2);
      bytes.set(more, position);
    },
    truncate() {},
    sync: async () => {},
    whenIdle() {},
    close() {},
  };
}

/** A real journal and recorder, fed with the records that a test dictates. Rows count from 1. */
export class ScriptedBatch {
  atMs = EPOCH_MS;
  readonly disk = memoryDisk();
  readonly recorder = createRecorder();
  readonly journal = new Journal(this.disk, { listeners: [this.recorder.listener] });

  constructor(rowCount: number, options = {}, name = 'jobs.csv') {
    this.journal.append({ type: 'batch', format: 2, salt: 'salt' });
    this.start(options, name);
    this.journal.append({ type: 'layout', runs: [0, rowCount] });
  }

  start(options = {}, name = 'jobs.csv') {
    const input = { path: `../${name}`, absolutePath: `/home/${name}`, stamp: '' };
    this.journal.append({ type: 'start', atMs: this.atMs, input, options, withheld: [], concurrency: 16 });
  }

  attempt(row: number, more: Partial<AttemptRecord> = {}) {
    const where = { host: 'api.example', route: 'GET /items/:id', url: `https://api.example/items/${row}` };
    this.journal.append({ type: 'attempt', entries: [row - 1], atMs: this.atMs, durationMs: 20, ...where, ...more });
  }

  ok(row: number, more: Partial<AttemptRecord> = {}, json = '{"id":1}') {
    const answers = [{ entries: [row - 1], outcome: 'ok' as const, reply: { status: 200, json } }];
    this.attempt(row, { status: 200, answers, ...more });
  }

  okWithErrors(row: number, json: string) {
    const answer = { entries: [row - 1], outcome: 'ok' as const, reply: { status: 200, json } };
    this.attempt(row, { status: 200, answers: [{ ...answer, warnings: ['errors-in-body'] }] });
  }

  fail(row: number, status: number, message: string, more: Partial<AttemptRecord> = {}) {
    const error = { code: `http-${status}`, message };
    const answers = [{ entries: [row - 1], outcome: 'failed' as const, error, reply: { status } }];
    this.attempt(row, { status, answers, ...more });
  }

  throttle(row: number, more: Partial<AttemptRecord> = {}) {
    this.attempt(row, { status: 429, throttled: true, error: { code: 'throttled', message: 'Slow down' }, ...more });
  }

  lose(row: number) {
    const error = { code: 'timeout', message: 'No reply within 60s' };
    this.attempt(row, { doubtful: true, answers: [{ entries: [row - 1], outcome: 'unknown', error }] });
  }

  /** Lets time pass, as it was spent. */
  spend(heldMs: SampleRecord['heldMs'], limits: SampleRecord['limits'] = []) {
    this.atMs += Object.values(heldMs).reduce((sum, ms) => sum + ms, 0);
    this.journal.append({ type: 'sample', atMs: this.atMs, heldMs, inFlight: 0, limits });
  }

  end(stops: Stop[] = []) {
    this.journal.append({ type: 'end', atMs: this.atMs, stops });
    return this.report();
  }

  report(live = false) {
    return this.recorder.report(this.journal, live);
  }

  /** As another process would make it, from the disk alone. */
  replayedReport(live = false) {
    this.journal.log.flush();
    const recorder = createRecorder();
    return recorder.report(new Journal(this.disk, { listeners: [recorder.listener], live }), live);
  }
}

export function upTo(count: number) {
  return Array.from({ length: count }, (_, at) => at + 1);
}
