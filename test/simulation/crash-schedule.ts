import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { SendResult } from '../../src/http/sender.js';
import { memoryDisk } from '../../src/journal/disk.js';
import { Journal } from '../../src/journal/journal.js';
import type { Flags } from '../../src/options/flags.js';
import { run } from '../../src/run/commands.js';
import type { Context } from '../../src/run/context.js';
import { settle } from '../../src/run/settle.js';
import { seeded } from '../support/random.js';
import { VirtualClock } from '../support/virtual-clock.js';
import { CrashableFile } from './crash-disk.js';
import { JOBS, type Job } from './crash-jobs.js';
import type { Mishap, Reply } from './crash-replies.js';
import { PAGES, SEARCHES, UnreliableApi } from './crash-server.js';

interface Row {
  readonly refund: number;
  /** The server rejects a negative one, and a note that says `bad`. */
  amount: number;
  text: string;
}

export interface Faults {
  readonly syncs?: boolean;
  readonly flags?: Flags;
  /** In place of the whole table. */
  readonly mishaps?: readonly Mishap[];
}

/** One batch's life: a user who runs it, edits the file and settles doubts, on a machine that keeps dying. */
export class Schedule {
  readonly kind: string;
  /** What happened, so that a test can see that the schedules reach what they are meant to. */
  readonly events: Set<string>;
  readonly #random;
  readonly #clock = new VirtualClock();
  readonly #job: Job;
  readonly #flags: Flags;
  readonly #input: string;
  readonly #file: CrashableFile;
  readonly #api: UnreliableApi;
  #rows: Row[] = [];
  #deleted: Row[] = [];
  #nextRefund = 1;
  #savedText = '';
  /** The row of each of the journal's entries. */
  readonly #rowOfEntry = new Map<number, Row>();

  constructor(
    readonly seed: number,
    readonly folder: string,
    { syncs = true, flags, mishaps }: Faults = {},
  ) {
    const random = seeded(`crash ${seed}`);
    const kinds = Object.keys(JOBS);
    this.#random = random;
    this.kind = kinds[seed % kinds.length];
    this.#job = JOBS[this.kind];
    const found = random.pick(['$.data', '$.data[*]', '$.data[?match(@.id, ".*")]']);
    this.#flags = { ...this.#job.flags(found), ...flags, baseUrl: 'https://api.test', out: join(folder, 'run') };
    this.#input = join(folder, 'refunds.csv');
    this.#file = new CrashableFile(random, syncs);
    this.#api = new UnreliableApi(this.#clock, random, this.#job, mishaps);
    this.events = this.#api.met;
    for (let count = random.int(2, 16); count > 0; count--) this.#addRow();
  }

  /** Rejects at the first broken promise. */
  play() {
    return this.#clock.run(this.#play());
  }

  async #play() {
    const random = this.#random;
    const api = this.#api;
    for (let round = random.int(1, 6); round > 0; round--) {
      api.troubleShare = random.pick([0, 0.1, 0.3]);
      api.search = random.pick(SEARCHES);
      await this.#invoke(random.int(1, this.#rows.length * (this.#flags.steps ? 24 : 10)));
      // Otherwise the next run starts while the last one's requests are still being worked on.
      if (random.chance(0.3)) continue;
      await api.quiet();
      this.#checkOutcomes();
      if (random.chance(0.1)) await this.#clock.sleep(26 * 3600_000);
      if (random.chance(0.4)) await this.#settle(0.6);
      if (random.chance(0.6)) this.#edit();
    }
    api.troubleShare = 0;
    api.search = 'works';
    let left = this.#rows;
    for (let round = 0; round < 12 && left.length > 0; round++) {
      if (round > 0) await this.#settle(1);
      this.#correct();
      await this.#invoke(Number.POSITIVE_INFINITY);
      await api.quiet();
      left = this.#checkOutcomes();
    }
    assert.deepEqual(left, [], 'some rows never ended ok');
  }

  /** Runs the batch until it ends, or dies at the given step. What a dead process still does reaches no one. */
  async #invoke(crashStep: number, acceptChanges = false) {
    const api = this.#api;
    const death = new AbortController();
    const died = new Promise<Reply>((resolve) => death.signal.addEventListener('abort', () => resolve('lost')));
    let steps = 0;
    const step = () => {
      if (++steps >= crashStep) death.abort();
      return steps < crashStep;
    };
    const knownEntries = this.journal().ledger.entryCount;
    const context: Context = {
      ...this.#context(step),
      signal: death.signal,
      sender: {
        send: async (request) =>
          resultOf(step() ? await Promise.race([api.serve(request).finally(step), died]) : 'lost'),
      },
      watch: ({ journal }) => {
        for (const [index, entry] of journal.ledger.layout.entries()) {
          if (entry >= knownEntries) this.#rowOfEntry.set(entry, this.#rows[index]);
          assert.equal(this.#rowOfEntry.get(entry), this.#rows[index], 'a row was taken for another');
        }
        return () => {};
      },
    };
    this.#save();
    api.hasSpokenJson = false;
    const concurrency = `${this.#random.pick([1, 4, 16])}`;
    const maxRows = crashStep < Number.POSITIVE_INFINITY && this.#random.chance(0.15) ? '3' : undefined;
    try {
      const { counts, stops } = await run(
        this.#input,
        { ...this.#flags, concurrency, acceptChanges, maxRows },
        context,
      );
      this.events.add(death.signal.aborted ? 'killed' : 'ended');
      if (!death.signal.aborted) {
        const outcomes = ['ok', 'failed', 'unknown', 'skipped', 'invalid', 'pending'];
        assert.equal(
          outcomes.reduce((sum, outcome) => sum + counts[outcome], 0),
          this.#rows.length,
          'the counts do not add up',
        );
        if (this.#job.verifies && api.search === 'works' && stops.length === 0 && !maxRows)
          this.#checkNoNeedlessDoubt();
      }
    } catch (error) {
      if (acceptChanges || !/--accept-changes/.test(error.message)) throw error;
      this.events.add('refused as edited');
      return this.#invoke(crashStep, true);
    }
    if (this.#random.chance(0.6)) this.#file.cutPower();
  }

  #context(step: () => boolean): Context {
    const clock = this.#clock;
    const openFolder: Context['openFolder'] = (path, listeners) => {
      const journal = new Journal(this.#file.open(clock, step), { listeners });
      return { path, journal, live: false, check: () => undefined, close: () => journal.log.flush() };
    };
    return { env: {}, cwd: this.folder, clock, random: seeded(this.#random()), say() {}, openFolder };
  }

  /** As the next process would find it. */
  journal() {
    return new Journal(memoryDisk(this.#file.open(this.#clock, () => true)));
  }

  /** Compares the journal with what the server did. Gives the rows that could still be made `ok`. */
  #checkOutcomes(): Row[] {
    const api = this.#api;
    for (const { kind, refund, parent } of api.records) {
      assert(api.recordsOf(kind, refund).length === 1, `${kind} ${refund} was made twice`);
      if (parent) assert.equal(parent, api.recordsOf('refund', refund)[0]?.id, `note ${refund} is on another refund`);
    }
    const journal = this.journal();
    const left: Row[] = [];
    const stuckGroups = new Set<number>();
    for (const entry of journal.ledger.layout) {
      const row = this.#rowOfEntry.get(entry);
      const { outcome, error, settled } = journal.stateOf(entry);
      for (const event of [outcome, error?.code, settled && `settled by ${settled.by}`]) this.events.add(event);
      if (this.kind === 'pages') checkPages(journal, entry, row);
      else if (!this.#flags.steps) this.#checkWrite(journal, entry, 'refund', row);
      else {
        for (const kind of ['refund', 'note'])
          this.#checkWrite(journal, journal.ledger.steps.named(entry, kind), kind, row);
        if (outcome === 'ok')
          assert.equal(api.recordsOf(row.text ? 'note' : 'refund', row.refund).length, 1, 'a step is missing');
      }
      // Without verifying, nothing can tell a later step the id in a reply that was lost.
      const isStuck = error?.code === 'pick-unavailable' || error?.code === 'no-poll-address';
      if (isStuck) stuckGroups.add(groupOf(row));
      const isBehindStuck = outcome === 'skipped' && stuckGroups.has(groupOf(row));
      if (outcome !== 'ok' && !isStuck && !isBehindStuck) left.push(row);
    }
    return left;
  }

  #checkWrite(journal: Journal, entry: number | undefined, kind: string, { refund }: Row) {
    const [record] = this.#api.recordsOf(kind, refund);
    const { outcome, reply } = entry === undefined ? { outcome: 'unsent', reply: undefined } : journal.stateOf(entry);
    if (outcome === 'unknown' || (entry !== undefined && journal.ledger.hasOpenPoll(entry))) return;
    assert.equal(record !== undefined, outcome === 'ok', `${kind} ${refund} is wrongly ${outcome}`);
    if (outcome === 'ok' && reply?.json)
      assert.equal(JSON.parse(reply.json).id, record.id, `${kind} ${refund} has another's reply`);
  }

  #checkNoNeedlessDoubt() {
    const journal = this.journal();
    const { ledger } = journal;
    for (const entry of ledger.layout) {
      const { outcome, step, unsettled, error } = journal.stateOf(entry);
      // A search that once showed a record for a row that had not been sent is never believed again.
      if (this.#api.hasMisled && unsettled?.includes('had not been sent')) continue;
      // Its query may be equal to that of a row that has gone.
      if (ledger.isAcceptedEdit(entry) && unsettled?.includes('edited from')) continue;
      // A write whose polls fail is known to have been made.
      if (outcome !== 'unknown' || ledger.hasOpenPoll(entry)) continue;
      const isControl = (other: number) => {
        const write = step === undefined ? other : ledger.steps.named(other, step);
        return write !== undefined && ledger.outcomeOf(write) === 'ok' && ledger.settlementOf(write)?.by !== 'user';
      };
      // A row behind another of its group that is not ok is not looked at.
      const isBehind = this.#flags.group !== undefined && unsettled === undefined;
      const { refund } = this.#rowOfEntry.get(entry);
      assert(
        isBehind || !ledger.layout.some(isControl),
        `refund ${refund} stayed unknown: ${unsettled} (${error?.message})`,
      );
    }
  }

  /** The user looks up this share of the unknown rows by hand. */
  async #settle(share: number) {
    const journal = this.journal();
    const findings = { done: [], notDone: [] };
    for (const [index, entry] of journal.ledger.layout.entries()) {
      const { outcome, step = 'refund' } = journal.stateOf(entry);
      if (outcome !== 'unknown' || !this.#random.chance(share)) continue;
      const isDone = this.#api.recordsOf(step, this.#rowOfEntry.get(entry).refund).length > 0;
      findings[isDone ? 'done' : 'notDone'].push(`${index + 1}`);
    }
    if (findings.done.length + findings.notDone.length === 0) return;
    await settle(
      this.#input,
      { out: this.#flags.out },
      findings,
      this.#context(() => true),
    );
  }

  #edit() {
    const random = this.#random;
    const edit = random.pick(['sort', 'add', 'delete', 'put back', 'correct']);
    if (edit === 'sort') this.#rows = this.#rows.toSorted(() => random() - 0.5);
    if (edit === 'add') this.#addRow();
    if (edit === 'delete' && this.#rows.length > 1) {
      this.#deleted.push(...this.#rows.splice(random.int(0, this.#rows.length - 1), 1));
    }
    if (edit === 'put back') this.#rows.push(...this.#deleted.splice(0));
    if (edit === 'correct') this.#correct();
  }

  #addRow() {
    const random = this.#random;
    const amount = this.kind !== 'pages' && random.chance(0.1) ? -1 : 1;
    const text = random.pick(['', 'bad', 'thanks', 'thanks', 'thanks']);
    this.#rows.splice(random.int(0, this.#rows.length), 0, { refund: this.#nextRefund++, amount, text });
  }

  /** Changes the cell that each failed row failed on. */
  #correct() {
    const journal = this.journal();
    for (const entry of journal.ledger.layout) {
      const row = this.#rowOfEntry.get(entry);
      const { outcome, step } = journal.stateOf(entry);
      if (outcome !== 'failed' || step === 'rate' || this.kind === 'pages') continue;
      if (step === 'note') row.text += '!';
      else row.amount = Math.abs(row.amount) + 1;
    }
  }

  #save() {
    const lines = this.#rows.map((row) => `${row.refund},${row.amount},${row.text},${groupOf(row)}\n`);
    const text = `refund,amount,text,customer\n${lines.join('')}`;
    if (text !== this.#savedText) writeFileSync(this.#input, text);
    this.#savedText = text;
  }
}

function groupOf({ refund }: Row) {
  return refund % 3;
}

function checkPages(journal: Journal, entry: number, { refund }: Row) {
  const { outcome, reply } = journal.stateOf(entry);
  if (outcome !== 'ok') return;
  const pages = [...Array.from(journal.pagesOf(entry), (page) => page.reply), reply].map(({ json }) =>
    JSON.parse(json),
  );
  assert.deepEqual(
    pages.map(({ list, page }) => [list, page]),
    Array.from({ length: PAGES }, (_, at) => [refund, at + 1]),
  );
}

function resultOf(reply: Reply): SendResult {
  const lost = { code: 'connection-lost', message: 'the connection was lost' };
  if (reply === 'lost') return { sent: true, reply: undefined, fault: lost };
  if (reply === 'unsent') return { sent: false, reply: undefined, fault: { code: 'connect', message: 'refused' } };
  const { status, body = '', ends } = reply;
  const headers = { 'content-type': 'application/json', ...reply.headers };
  const bytes = Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  return {
    sent: true,
    reply: { status, headers, body: bytes, truncated: ends !== undefined },
    fault: ends === 'broken' ? lost : undefined,
  };
}
