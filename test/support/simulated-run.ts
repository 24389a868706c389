import { createHash } from 'node:crypto';
import { Engine } from '../../src/engine/engine.js';
import type { Request } from '../../src/exchange.js';
import type { SendResult } from '../../src/http/sender.js';
import { type Disk, memoryDisk } from '../../src/journal/disk.js';
import { Journal } from '../../src/journal/journal.js';
import type { JournalRecord } from '../../src/journal/records.js';
import type { Flags } from '../../src/options/flags.js';
import { readSettings } from '../../src/options/settings.js';
import { createPacer } from '../../src/pacing/create-pacer.js';
import { planBatch } from '../../src/plan/plan.js';
import { RowIndex } from '../../src/plan/row-index.js';
import type { PreparedRow, PreparedRows } from '../../src/request/prepared-row.js';
import type { Wrappers } from '../../src/scripts/task-maker.js';
import { seeded } from './random.js';
import { VirtualClock } from './virtual-clock.js';

/** A row. `url` may be just a path, on https://api.test. */
export type SimulatedRow = Partial<Omit<PreparedRow, 'request'>> & { url: string; method?: string; body?: string };

/** A reply, or `lost` for one that never comes, or `unsent` for a connection that fails. */
export type SimulatedReply =
  { status?: number; headers?: Record<string, string | number>; body?: string | object } | 'lost' | 'unsent';

export interface Simulation {
  rows: readonly SimulatedRow[] | PreparedRows;
  /** Plays the server. To take time, await `clock.sleep`. */
  server: (request: Request, clock: VirtualClock) => SimulatedReply | undefined | Promise<SimulatedReply | undefined>;
  flags?: Flags;
  wrappers?: Wrappers;
  seed?: number | string;
  clock?: VirtualClock;
  /** Pass the same one again to continue a batch. */
  disk?: Disk;
  onRecord?: (record: JournalRecord) => void;
  openPacer?: typeof createPacer;
}

/** A disk in memory that can be opened again. */
export function reusableDisk(): Disk {
  const disk = memoryDisk();
  disk.truncate(0);
  return { ...disk, truncate: () => {} };
}

/** Runs the real planner, engine, pacer and journal against a function, on a virtual clock. */
export function simulate(simulation: Simulation) {
  const clock = simulation.clock ?? new VirtualClock();
  return clock.run(startSimulation({ ...simulation, clock }).ended);
}

/** For several clients on one clock, which the caller runs. */
export function startSimulation(simulation: Simulation & { clock: VirtualClock }) {
  const { rows, server, flags = {}, wrappers, seed = 1, clock, disk = reusableDisk(), onRecord } = simulation;
  const random = seeded(seed);
  const settings = readSettings(flags, {});
  const prepared = 'check' in rows ? rows : jobsOf(rows);
  const journal = new Journal(disk);
  if (onRecord) journal.listen(onRecord);
  const input = { path: 'jobs', absolutePath: '/jobs', stamp: '' };
  const start = {
    type: 'start',
    atMs: clock.wallMs(),
    input,
    options: {},
    withheld: [],
    concurrency: settings.concurrency,
  } as const;
  const { source } = planBatch(
    { prepared, rowIndex: new RowIndex(prepared, settings), journal },
    start,
    settings,
    wrappers,
  );
  const onPause = (pause) => journal.append({ type: 'pause', ...pause });
  const pacer = (simulation.openPacer ?? createPacer)(
    { ...settings, pauses: journal.ledger.pauses, onPause },
    clock,
    random,
  );
  const sender = { send: async (request: Request) => resultOf((await server(request, clock)) ?? {}) };
  const engine = new Engine({ source, sender, journal, pacer, clock, random }, settings);
  const startMs = clock.nowMs();
  const ended = engine.run().then(async (stops) => {
    const elapsedMs = clock.nowMs() - startMs;
    journal.append({ type: 'end', atMs: clock.wallMs(), stops });
    await journal.log.sync();
    const { ledger } = journal;
    const standings = () => Array.from(ledger.layout, (entry) => journal.stateOf(entry));
    const outcomes = Array.from(ledger.layout, (entry) => ledger.outcomeOf(entry));
    return { stops, elapsedMs, journal, counts: ledger.counts(), outcomes, standings };
  });
  return { engine, journal, ended };
}

/** GET /items/1 to /items/COUNT, or whatever `more` makes of them. */
export function numberedRows(
  count: number,
  more: (number: number) => Partial<SimulatedRow> = () => ({}),
): SimulatedRow[] {
  return Array.from({ length: count }, (_, index) => ({ url: `/items/${index + 1}`, ...more(index + 1) }));
}

function resultOf(reply: SimulatedReply): SendResult {
  if (reply === 'lost') return { sent: true, reply: undefined, fault: { code: 'connection-lost', message: 'lost' } };
  if (reply === 'unsent') return { sent: false, reply: undefined, fault: { code: 'connect', message: 'refused' } };
  const { status = 200, body = '' } = reply;
  const headers: Record<string, string> = {};
  for (const name in reply.headers) headers[name] = String(reply.headers[name]);
  const bytes = Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  return { sent: true, reply: { status, headers, body: bytes, truncated: false }, fault: undefined };
}

function jobsOf(rows: readonly SimulatedRow[]): PreparedRows {
  const preparedAt = (index: number): PreparedRow => {
    const { url, body, method = body === undefined ? 'GET' : 'POST', ...rest } = rows[index];
    const [, origin = 'https://api.test', path] = /^(https?:\/\/[^/]+)?(.*)$/.exec(url) ?? [];
    const request = { method, origin, path, headers: {}, body, shownOrigin: origin, shownPath: path, secrets: [] };
    return { request, tokens: 0, model: '', credential: '', ...rest } as PreparedRow;
  };
  return {
    table: { extension: 'csv', columns: [], hasChanged: () => false, excerpt: () => [], close() {} },
    *check() {
      for (const [index, row] of rows.entries()) {
        const digest = createHash('sha256').update(`${row.method} ${row.url} ${row.body} ${row.id}`).digest();
        const fingerprint = Uint32Array.of(
          digest.readUInt32LE(0),
          digest.readUInt32LE(4),
          digest.readUInt32LE(8),
          0,
          0,
          0,
        );
        yield { fingerprint, group: row.group, job: preparedAt(index) };
      }
    },
    warnings: () => [],
    preparedAt,
    shownAt: (index) => ({
      id: null,
      method: preparedAt(index).request.method,
      url: rows[index].url,
      inputJson: '{}',
      cells: [],
    }),
  };
}
