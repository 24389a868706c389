import { Column } from '../collections/column.js';
import { EntryStates } from './entry-states.js';
import { Fingerprints, rowCountOf } from './fingerprints.js';
import type {
  BatchRecord,
  EndRecord,
  JournalRecord,
  KeptRecord,
  LayoutRecord,
  Outcome,
  PauseRecord,
  RowsRecord,
  StartRecord,
  VariablesRecord,
} from './records.js';

/** Gone from the file, and the user has said that it was not edited into another row. */
const DISMISSED = 1;
const FOREIGN = 2;
const ACCEPTED = 4;

/** A value of `{{env.NAME}}`. */
export interface StoredVariable {
  readonly digest: string;
  /** What `doneCount` was when it came into use. */
  readonly doneBefore: number;
}

/** The one reducer from records to the state of a batch. A live run, a resume and a report all use it. */
export class Ledger extends EntryStates {
  batch: BatchRecord | undefined;
  lastStart: StartRecord | undefined;
  /** How the last invocation ended. Nothing if it was killed, or is running. */
  lastEnd: EndRecord | undefined;
  /** The last invocation got as far as writing its result files. */
  hasResults = false;
  /** When the last request left. */
  lastSentMs: number | undefined;
  /** Whether any write was about to leave. */
  hasWrites = false;
  /** The rules that the stored replies were last judged by. */
  rules: string | undefined;
  stepNames: readonly string[] = [];
  readonly variables = new Map<string, StoredVariable>();
  /** The hosts that have answered in JSON. From them, a page that asks for a password is no answer. */
  readonly jsonHosts = new Set<string>();
  readonly priorQueries = new Set<string>();
  pauses: PauseRecord[] = [];
  entryCount = 0;
  /** The entry of each row of the batch, as last read, by the row's index. Signed, or V8 would hand on floats. */
  layout = new Int32Array(0);
  /** How many of those rows are this folder's: all, unless it is a shard's. */
  rowCount = 0;
  /** How many rows of the file `--where` leaves out. */
  omittedCount = 0;
  /** The layout that the result files show. */
  resultsLayout: Int32Array | undefined;

  #fingerprints: Fingerprints | undefined = new Fingerprints();
  readonly #marks = new Column(Uint8Array);
  /** Plus one, so that 0 means that it was never in a file. */
  readonly #indexes = new Column(Uint32Array);
  readonly #omittedAbove = new Column(Uint32Array);
  readonly #leftPlaces = new Column(Float64Array);
  /** Where an invocation first started on an input that the one before it had read too, if that is still the input. */
  #sameInputPlace = Number.POSITIVE_INFINITY;

  /** Those of every row's entry. They are the bulk of its memory and serve only to plan, so they are handed over once. */
  takeFingerprints(): Fingerprints {
    const fingerprints = this.#fingerprints;
    if (!fingerprints) throw new Error('An invocation has already been planned on this journal.');
    this.#fingerprints = undefined;
    return fingerprints;
  }

  /** A row's index in the last layout that held it. -1 if none has. For a step, its row's. */
  rowIndexOf(entry: number): number {
    return this.#indexes.get(this.steps.rowOf(entry) ?? entry) - 1;
  }

  /** A row's number, from 1, in the last file that held it: the one to show. For a step, its row's. */
  rowNumberOf(entry: number): number {
    const row = this.steps.rowOf(entry) ?? entry;
    return this.#indexes.get(row) + this.#omittedAbove.get(row);
  }

  /** The number in the file of the row at this index. */
  rowNumberAt(index: number): number {
    return this.rowNumberOf(this.layout[index] ?? 0);
  }

  isInLayout(entry: number): boolean {
    return this.layout[this.#indexes.get(entry) - 1] === entry;
  }

  /** Where the layout lies that a row last went missing from. 0 if it never has. */
  leftPlaceOf(entry: number): number {
    return this.#leftPlaces.get(entry);
  }

  /** Whether the last invocation's input holds this row at its number, though `--where` may have left it out. */
  isInLastInput(entry: number): boolean {
    return this.isInLayout(entry) || this.leftPlaceOf(entry) > this.#sameInputPlace;
  }

  isDismissed(entry: number): boolean {
    return (this.#marks.get(entry) & DISMISSED) !== 0;
  }

  /** It came with an edit that the user accepted, and so may be another form of a row that has gone. */
  isAcceptedEdit(entry: number): boolean {
    return (this.#marks.get(entry) & ACCEPTED) !== 0;
  }

  /** It is another shard's to send. */
  isForeign(entry: number): boolean {
    return (this.#marks.get(entry) & FOREIGN) !== 0;
  }

  /** The outcomes of the batch's rows, or of the first so many. */
  counts(rowCount = this.layout.length): Record<Outcome, number> {
    const counts = { ok: 0, failed: 0, unknown: 0, skipped: 0, invalid: 0, pending: 0 };
    const entries = this.layout.subarray(0, rowCount);
    // The progress bar asks four times a second, so the two usual outcomes are counted with no look-up by name.
    for (let index = 0; index < entries.length; index++) {
      const entry = entries[index] ?? 0;
      const outcome = this.isForeign(entry) ? undefined : this.outcomeOf(entry);
      if (outcome === 'ok') counts.ok += 1;
      else if (outcome === 'pending') counts.pending += 1;
      else if (outcome) counts[outcome] += 1;
    }
    return counts;
  }

  /** The last invocation ran to its end, and left no row `pending` or `unknown`. */
  isFinished(): boolean {
    const { pending, unknown } = this.counts();
    return this.lastEnd !== undefined && pending + unknown === 0;
  }

  /** How many rows, in the file or gone from it, are `ok` or have written. */
  doneCount(): number {
    let count = 0;
    for (let entry = 0; entry < this.entryCount; entry++) {
      if (this.steps.rowOf(entry) === undefined && (this.outcomeOf(entry) === 'ok' || this.hasWritten(entry))) count++;
    }
    return count;
  }

  apply(record: JournalRecord, place: number): void {
    if (record.type === 'attempt') {
      this.lastSentMs = record.atMs;
      // Format 1 has only the reply to tell by.
      if (record.firstJson || record.answers?.[0]?.reply?.json !== undefined) this.jsonHosts.add(record.host);
      this.takeAttempt(record, place);
    } else if (record.type === 'intent') {
      this.hasWrites = true;
      this.openIntent(record, place);
    } else if (record.type === 'step') this.steps.add(this.entryCount++, record);
    else if (record.type === 'answers') this.takeAnswers(record.answers, place, record.atMs);
    else if (record.type === 'page') this.takePage(record.entries, record.number, place);
    else if (record.type === 'withdraw') this.closeIntents(record.entries);
    else if (record.type === 'abandon') this.abandonIntents();
    else if (record.type === 'renew') for (const entry of record.entries) this.renewKey(entry);
    else if (record.type === 'rows') this.#addRows(record);
    else if (record.type === 'kept') this.#keep(record);
    else if (record.type === 'layout') this.#setLayout(record, place);
    else if (record.type === 'batch') this.batch = record;
    else if (record.type === 'start') this.#start(record, place);
    else if (record.type === 'end') this.lastEnd = record;
    else if (record.type === 'steps') this.stepNames = record.names;
    else if (record.type === 'variables') this.#setVariables(record);
    else if (record.type === 'prior') this.priorQueries.add(record.query);
    else if (record.type === 'rules') this.rules = record.rules;
    else if (record.type === 'pause') this.pauses.push(record);
    else if (record.type === 'unpause') this.pauses = [];
    else if (record.type === 'results') {
      this.resultsLayout = this.layout;
      this.hasResults = true;
    }
  }

  #start(record: StartRecord, place: number): void {
    const isSameInput = record.input.stamp === this.lastStart?.input.stamp;
    this.#sameInputPlace = isSameInput ? Math.min(this.#sameInputPlace, place) : Number.POSITIVE_INFINITY;
    this.abandonIntents();
    this.endKilledAttempts(record.atMs);
    this.lastStart = record;
    this.lastEnd = undefined;
    this.hasResults = false;
    this.pauses = this.pauses.filter((pause) => pause.untilWallMs > record.atMs);
    // These two are found afresh by each invocation.
    for (const entry of this.layout) {
      const outcome = this.outcomeOf(entry);
      if (outcome === 'skipped' || outcome === 'invalid') this.forgetOutcome(entry);
    }
  }

  #addRows(record: RowsRecord): void {
    const first = this.entryCount;
    this.#fingerprints?.decode(record, (position) => record.entries?.[position] ?? first + position);
    if (!record.entries) this.entryCount += rowCountOf(record);
  }

  #keep({ entries, identities }: KeptRecord): void {
    for (const [at, entry] of entries.entries()) {
      this.keep(entry);
      if (identities) this.steps.setIdentity(entry, identities[at] ?? 0);
    }
  }

  #setVariables({ digests }: VariablesRecord): void {
    const doneBefore = this.doneCount();
    for (const [name, digest] of Object.entries(digests)) {
      if (this.variables.get(name)?.digest !== digest) this.variables.set(name, { digest, doneBefore });
    }
  }

  #setLayout({ runs, accepted, foreign = '', omitted = '' }: LayoutRecord, place: number): void {
    const before = this.layout;
    const foreignBits = Buffer.from(foreign, 'base64');
    const omittedBits = Buffer.from(omitted, 'base64');
    for (let entry = 0; accepted && entry < this.entryCount; entry++)
      this.#marks.set(entry, this.#marks.get(entry) | DISMISSED);
    this.layout = new Int32Array(runs.reduce((sum, value, at) => sum + (at % 2) * value, 0));
    this.rowCount = 0;
    this.omittedCount = 0;
    let index = 0;
    const passOmitted = (): void => {
      while (hasBit(omittedBits, index + this.omittedCount)) this.omittedCount += 1;
    };
    for (let at = 0; at < runs.length; at += 2) {
      const first = runs[at] ?? 0;
      for (let step = 0; step < (runs[at + 1] ?? 0); step++) {
        const entry = first < 0 ? (before[step - first - 1] ?? 0) : first + step;
        passOmitted();
        const isForeign = hasBit(foreignBits, index);
        if (!isForeign) this.rowCount += 1;
        const mark = accepted && this.#indexes.get(entry) === 0 ? ACCEPTED : this.#marks.get(entry) & ACCEPTED;
        this.#marks.set(entry, mark | (isForeign ? FOREIGN : 0));
        this.#omittedAbove.set(entry, this.omittedCount);
        this.layout[index++] = entry;
        this.#indexes.set(entry, index);
      }
    }
    passOmitted();
    for (const entry of before) if (!this.isInLayout(entry)) this.#leftPlaces.set(entry, place);
  }
}

function hasBit(bits: Uint8Array, at: number): boolean {
  return at >>> 3 < bits.length && ((bits[at >>> 3] ?? 0) & (1 << (at & 7))) !== 0;
}
