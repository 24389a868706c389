import { createHash } from 'node:crypto';
import { defaultEffect, type Request } from '../../src/exchange.js';
import type { SendResult } from '../../src/http/sender.js';
import { type Disk, memoryDisk } from '../../src/journal/disk.js';
import { Journal } from '../../src/journal/journal.js';
import type { JournalRecord } from '../../src/journal/records.js';
import type { Flags } from '../../src/options/flags.js';
import { readSettings, type Settings } from '../../src/options/settings.js';
import type { createPacer } from '../../src/pacing/create-pacer.js';
import { RowIndex } from '../../src/plan/row-index.js';
import type { Wrappers } from '../../src/plan/task-maker.js';
import type { PreparedRow, PreparedRows } from '../../src/request/prepared-row.js';
import { wire } from '../../src/run/wiring.js';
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
  const { openPacer } = simulation;
  const random = seeded(seed);
  const settings = readSettings(flags, {});
  const prepared = 'check' in rows ? rows : preparedRowsOf(rows, settings);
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
  const sender = { send: async (request: Request) => resultOf((await server(request, clock)) ?? {}) };
  const join = openPacer && ((_, pacing) => ({ pacer: openPacer(pacing, clock, random) }));
  const batch = { prepared, rowIndex: new RowIndex(prepared, settings), journal };
  const { engine } = wire(batch, start, settings, { sender, clock, random, wrappers, join });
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

/** Rows that skip the input and the templates, which would take most of a long simulation's time. */
function preparedRowsOf(rows: readonly SimulatedRow[], settings: Settings): PreparedRows {
  const preparedAt = (index: number): PreparedRow => {
    const { url, body, method = body === undefined ? 'GET' : 'POST', ...rest } = rows[index];
    const [, origin = 'https://api.test', path] = /^(https?:\/\/[^/]+)?(.*)$/.exec(url) ?? [];
    const effect = settings.effect ?? defaultEffect(method);
    const request = {
      method,
      effect,
      origin,
      path,
      headers: {},
      body,
      shownOrigin: origin,
      shownPath: path,
      secrets: [],
    };
    const idempotent = settings.idempotent || rest.ownKey !== undefined;
    return { request, idempotent, foreign: false, tokens: 0, model: '', credential: '', ...rest } as PreparedRow;
  };
  const hashOf = (text: string) => createHash('sha256').update(text).digest();
  const digestOf = (text: string) => hashOf(text).readUIntLE(0, 6) + 1;
  const none = () => ({ code: 'bad-url', message: 'it has no such URL.' });
  const [before, after] = (settings.batchBody ?? '"{{items}}"').split('"{{items}}"');
  return {
    table: { extension: 'csv', columns: [], hasChanged: () => false, lineOf: (index) => index + 2 } as never,
    steps: [{ name: '', credentialPicks: [] }],
    variables: [],
    envelope: { source: `${before}"{{items}}"${after}`, before, after, secrets: [] },
    *check() {
      for (const [index, { method, url, body, id, group }] of rows.entries()) {
        const hash = hashOf(`${method} ${url} ${body} ${id}`);
        const idDigest = id === undefined ? 0 : digestOf(id);
        const fingerprint = Uint32Array.of(
          hash.readUInt32LE(0),
          hash.readUInt32LE(4),
          hash.readUInt32LE(8),
          0,
          0,
          0,
          0,
        );
        const requestDigest = id === undefined ? hash.readUIntLE(0, 6) + 1 : digestOf(`${method} ${url} ${body}`);
        const identity = { fingerprint, formerFingerprint: undefined, idDigest, requestDigest };
        yield { ...identity, id, group, prepared: preparedAt(index), steps: undefined };
      }
    },
    suspects: () => new Map(),
    warnings: () => [],
    leftOutCount: () => 0,
    columns: () => [],
    rowNumberAt: (index) => index + 1,
    excerpt: () => [],
    preparedAt,
    stepsAt: (index) => [
      { isDue: () => true, prepare: () => preparedAt(index), poll: none, verify: none, digest: () => 1 },
    ],
    shownAt: (index) => ({
      id: rows[index].id ?? null,
      method: preparedAt(index).request.method,
      url: rows[index].url,
      inputJson: '{}',
      cells: [],
    }),
  };
}
