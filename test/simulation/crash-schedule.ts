import assert from 'node:assert/strict';
import { memoryDisk } from '../../src/journal/disk.js';
import { Journal } from '../../src/journal/journal.js';
import { seeded } from '../support/random.js';
import { type SimulatedRow, startSimulation } from '../support/simulated-run.js';
import { VirtualClock } from '../support/virtual-clock.js';
import { CrashableFile } from './crash-disk.js';
import { PAGES, UnreliableApi } from './crash-server.js';

const KINDS = {
  plain: {},
  groups: {},
  ownKeys: {},
  idempotent: { idempotent: true },
  packs: { batch: '5' },
  idempotentPacks: { batch: '5', idempotent: true },
  pages: { paginate: true },
};

interface Refund {
  readonly refund: number;
  readonly amount: number;
}

/** One batch's life: a user who runs it, edits the file and settles doubts, on a machine that keeps dying. */
export class Schedule {
  readonly kind: keyof typeof KINDS;
  /** What happened, so that a test can see that the schedules reach what they are meant to. */
  readonly events = new Set<string>();
  readonly #random;
  readonly #clock = new VirtualClock();
  readonly #file: CrashableFile;
  readonly #api: UnreliableApi;
  #rows: Refund[] = [];
  #deleted: Refund[] = [];
  #nextRefund = 1;
  /** The refund of each of the journal's entries. */
  readonly #refunds = new Map<number, Refund>();

  constructor(
    readonly seed: number,
    { syncs = true } = {},
  ) {
    const random = seeded(`crash ${seed}`);
    this.#random = random;
    this.kind = random.pick(Object.keys(KINDS) as (keyof typeof KINDS)[]);
    this.#file = new CrashableFile(random, syncs);
    this.#api = new UnreliableApi(this.#clock, random, /idempotent|ownKeys/.test(this.kind));
    for (let count = random.int(2, 16); count > 0; count--) this.#addRow();
  }

  /** Rejects at the first broken promise. */
  play() {
    return this.#clock.run(this.#play());
  }

  async #play() {
    const random = this.#random;
    for (let round = random.int(1, 6); round > 0; round--) {
      this.#api.troubleShare = random.pick([0, 0.05, 0.2]);
      await this.#invoke(random.int(1, this.#rows.length * 8));
      // Otherwise the next run starts while the last one's requests are still being worked on.
      if (random.chance(0.3)) continue;
      await this.#api.quiet();
      this.#check();
      if (random.chance(0.1)) await this.#clock.sleep(26 * 3600_000);
      if (random.chance(0.3)) await this.#settle();
      if (random.chance(0.6)) this.#edit();
    }
    this.#api.troubleShare = 0;
    for (let round = 0; round < 3; round++) {
      await this.#api.quiet();
      await this.#settle();
      this.#correctBadRows();
      await this.#invoke(Number.POSITIVE_INFINITY);
    }
    const { ledger } = this.#check();
    assert.equal(ledger.counts().ok, this.#rows.length, 'some rows never ended ok');
  }

  /** Runs the batch until it ends, or dies at the given step. */
  async #invoke(crashStep: number, acceptChanges = false) {
    const clock = this.#clock;
    const api = this.#api;
    let steps = 0;
    let die: () => void;
    const died = new Promise<void>((resolve) => {
      die = resolve;
    });
    const step = () => {
      if (++steps >= crashStep) die();
      return steps < crashStep;
    };
    const never = new Promise<never>(() => {});
    const after = (delayMs, callback) => clock.after(delayMs, () => steps < crashStep && callback());
    const mortalClock = { nowMs: clock.nowMs, wallMs: clock.wallMs, after } as VirtualClock;
    const knownEntries = this.#journal().ledger.entryCount;
    let run: ReturnType<typeof startSimulation>;
    try {
      run = startSimulation({
        rows: this.#rows.map((row) => this.#requestOf(row)),
        server: (request) => (step() ? api.serve(request).then((reply) => (step() ? reply : never)) : never),
        flags: { ...KINDS[this.kind], concurrency: `${this.#random.pick([1, 4, 16])}`, acceptChanges },
        seed: this.#random(),
        clock: mortalClock,
        disk: this.#file.open(mortalClock, step),
      });
    } catch (error) {
      assert.match(error.message, /--accept-changes/);
      this.events.add('refused as edited');
      return this.#invoke(crashStep, true);
    }
    run.journal.ledger.layout.forEach((entry, row) => {
      if (entry >= knownEntries) this.#refunds.set(entry, this.#rows[row]);
      else assert.deepEqual(this.#refunds.get(entry), this.#rows[row], 'a row was taken for another');
    });
    const ended = await Promise.race([run.ended, died]);
    steps = Number.POSITIVE_INFINITY;
    this.events.add(ended ? 'ended' : 'killed');
    if (ended) {
      const total = Object.values(ended.counts).reduce((sum, count) => sum + count);
      assert.equal(total, this.#rows.length, 'the counts do not add up');
    }
    if (this.#random.chance(0.6)) this.#file.cutPower();
  }

  #requestOf(row: Refund): SimulatedRow {
    if (this.kind === 'pages') return { url: `/lists/${row.refund}` };
    return {
      url: '/refunds',
      body: JSON.stringify(row),
      ownKey: this.kind === 'ownKeys' ? `key-${row.refund}-${row.amount}` : undefined,
      group: this.kind === 'groups' ? `customer ${row.refund % 3}` : undefined,
    };
  }

  /** As the next process would find it. */
  #journal() {
    return new Journal(memoryDisk(this.#file.open(this.#clock, () => true)));
  }

  #check() {
    const journal = this.#journal();
    for (const [refund, times] of this.#api.paid) assert(times === 1, `refund ${refund} was paid ${times} times`);
    for (const entry of journal.ledger.layout) {
      const { refund, amount } = this.#refunds.get(entry);
      const { outcome, reply } = journal.stateOf(entry);
      this.events.add(outcome);
      if (this.kind === 'pages') {
        if (outcome !== 'ok') continue;
        const pages = [...Array.from(journal.pagesOf(entry), (page) => page.reply), reply];
        const wanted = Array.from({ length: PAGES }, (_, at) => ({ list: `/lists/${refund}`, page: at + 1 }));
        assert.deepEqual(
          pages.map(({ json }) => JSON.parse(json)),
          wanted,
        );
      } else if (outcome !== 'unknown' && amount > 0) {
        assert.equal(this.#api.paid.has(refund), outcome === 'ok', `refund ${refund} is wrongly ${outcome}`);
        if (outcome === 'ok' && reply) assert.equal(JSON.parse(reply.json).refund, refund, "another row's reply");
      } else assert.notEqual(outcome, 'ok');
    }
    return journal;
  }

  /** The user asks the API about each unknown row. */
  async #settle() {
    const journal = new Journal(this.#file.open(this.#clock, () => true));
    const { ledger } = journal;
    const answers = Array.from(ledger.layout)
      .filter((entry) => ledger.outcomeOf(entry) === 'unknown')
      .map((entry) => {
        const { refund, amount } = this.#refunds.get(entry);
        return { entries: [entry], outcome: amount > 0 && this.#api.paid.has(refund) ? 'ok' : 'pending' } as const;
      });
    if (answers.length === 0) return;
    journal.append({ type: 'answers', atMs: this.#clock.wallMs(), answers, settled: true });
    await journal.log.sync();
    this.events.add('settled');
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
    if (edit === 'correct') this.#correctBadRows();
  }

  #addRow() {
    const amount = this.kind !== 'pages' && this.#random.chance(0.1) ? -1 : 1;
    this.#rows.splice(this.#random.int(0, this.#rows.length), 0, { refund: this.#nextRefund++, amount });
  }

  #correctBadRows() {
    this.#rows = this.#rows.map((row) => ({ ...row, amount: 1 }));
  }
}
