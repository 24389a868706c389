import { Column } from '../collections/column.js';
import type { Pause } from '../pacing/pacer.js';
import { FINGERPRINT_WORDS } from '../request/prepared-row.js';
import {
  type Answer,
  type AnswersRecord,
  type AttemptRecord,
  type BatchRecord,
  type IntentRecord,
  type JournalRecord,
  type LayoutRecord,
  OUTCOMES,
  type Outcome,
  type StartRecord,
} from './records.js';

const DOUBTFUL = 1;
const APPLIED = 2;
/** Gone from the file, and the user has said that it was not edited into another row. */
const DISMISSED = 4;
const ALL_PAGES_IN = 8;
const FOREIGN = 16;

/** The one reducer from records to the state of each entry. A live run, a resume and a report all use it. */
export class Ledger {
  batch: BatchRecord | undefined;
  lastStart: StartRecord | undefined;
  /** The rules that the stored replies were last judged by. */
  rules: string | undefined;
  pauses: Pause[] = [];
  entryCount = 0;
  /** The words of every entry's fingerprint, one entry after another, until an invocation has been planned. */
  readonly fingerprints = new Column(Uint32Array);
  /** The entry of each row of the file, as last read. */
  layout = new Uint32Array(0);
  /** How many of those rows are this folder's: all, unless it is a shard's. */
  rowCount = 0;
  /** The layout that the result files show. */
  resultsLayout: Uint32Array | undefined;

  readonly #outcomes = new Column(Uint8Array);
  readonly #flags = new Column(Uint8Array);
  readonly #attempts = new Column(Uint32Array);
  readonly #rowNumbers = new Column(Uint32Array);
  readonly #places = new Column(Float64Array);
  readonly #firstSentMs = new Column(Float64Array);
  readonly #openIntents = new Map<number, { intent: IntentRecord; place: number }>();
  readonly #doubtfulIntents = new Map<number, IntentRecord>();
  /** Each entry's pages are a list, linked backwards by page serials that start at 1. */
  readonly #lastPage = new Column(Uint32Array);
  readonly #pageBefore = new Column(Uint32Array);
  readonly #pagePlaces = new Column(Float64Array);
  #pageCount = 0;

  outcomeOf(entry: number): Outcome {
    return OUTCOMES[this.#outcomes.get(entry)] ?? 'pending';
  }

  attemptsOf(entry: number): number {
    return this.#attempts.get(entry);
  }

  /** Its number, from 1, in the last file that held it. */
  rowNumberOf(entry: number): number {
    return this.#rowNumbers.get(entry);
  }

  /** Where the record that last spoke of it lies. 0 if none has. */
  placeOf(entry: number): number {
    return this.#places.get(entry);
  }

  /** When a change first left. 0 if none has. */
  firstSentMsOf(entry: number): number {
    return this.#firstSentMs.get(entry);
  }

  /** The intent under which it first came into doubt. */
  doubtOf(entry: number): IntentRecord | undefined {
    return this.#doubtfulIntents.get(entry);
  }

  isDoubtful(entry: number): boolean {
    return this.#has(entry, DOUBTFUL);
  }

  isApplied(entry: number): boolean {
    return this.#has(entry, APPLIED);
  }

  /** It is not `ok`, and yet its change may have been made. */
  mayHaveActed(entry: number): boolean {
    return this.#has(entry, DOUBTFUL | APPLIED);
  }

  isDismissed(entry: number): boolean {
    return this.#has(entry, DISMISSED);
  }

  /** It is another shard's to send. */
  isForeign(entry: number): boolean {
    return this.#has(entry, FOREIGN);
  }

  hasAllPages(entry: number): boolean {
    return this.#has(entry, ALL_PAGES_IN);
  }

  hasEarlierPage(entry: number): boolean {
    return this.#lastPage.get(entry) > 0;
  }

  pagePlacesOf(entry: number): number[] {
    const places: number[] = [];
    for (let page = this.#lastPage.get(entry); page > 0; page = this.#pageBefore.get(page)) {
      places.push(this.#pagePlaces.get(page));
    }
    return places.reverse();
  }

  /** The outcomes of the file's rows, or of the first so many. */
  counts(rowCount = this.layout.length): Record<Outcome, number> {
    const counts = { ok: 0, failed: 0, unknown: 0, skipped: 0, invalid: 0, pending: 0 };
    for (const entry of this.layout.subarray(0, rowCount)) {
      if (!this.isForeign(entry)) counts[this.outcomeOf(entry)] += 1;
    }
    return counts;
  }

  apply(record: JournalRecord, place: number): void {
    if (record.type === 'attempt') this.#attempt(record, place);
    else if (record.type === 'answers') this.#answers(record, place);
    else if (record.type === 'intent') {
      for (const entry of record.entries) this.#openIntents.set(entry, { intent: record, place });
    } else if (record.type === 'withdraw') {
      for (const entry of record.entries) this.#openIntents.delete(entry);
    } else if (record.type === 'rows') this.#addRows(Buffer.from(record.fingerprints, 'base64'));
    else if (record.type === 'layout') this.#setLayout(record);
    else if (record.type === 'start') this.#start(record);
    else if (record.type === 'batch') this.batch = record;
    else if (record.type === 'page') this.#addPage(record.entries, record.number, place);
    else if (record.type === 'rules') this.rules = record.rules;
    else if (record.type === 'pause') this.pauses.push(record);
    else if (record.type === 'unpause') this.pauses = [];
    else if (record.type === 'results') this.resultsLayout = this.layout;
  }

  /** The process that wrote the open intents is dead, so their requests may have left. */
  abandonIntents(): void {
    for (const [entry, { place }] of this.#openIntents) {
      this.#sent(entry, place, true);
      this.#attempts.set(entry, this.attemptsOf(entry) + 1);
    }
    this.#openIntents.clear();
  }

  #start(record: StartRecord): void {
    this.abandonIntents();
    this.lastStart = record;
    this.pauses = this.pauses.filter((pause) => pause.untilWallMs > record.atMs);
    // These two are found afresh by each invocation.
    for (const entry of this.layout) {
      const outcome = this.outcomeOf(entry);
      if (outcome !== 'skipped' && outcome !== 'invalid') continue;
      this.#setOutcome(entry, 'pending');
      this.#places.set(entry, 0);
    }
  }

  #addRows(bytes: Buffer): void {
    const firstWord = this.entryCount * FINGERPRINT_WORDS;
    const wordCount = bytes.length / 4;
    for (let word = 0; word < wordCount; word++) this.fingerprints.set(firstWord + word, bytes.readUInt32LE(word * 4));
    this.entryCount += wordCount / FINGERPRINT_WORDS;
  }

  #setLayout({ runs, accepted, foreign = '' }: LayoutRecord): void {
    const foreignBits = Buffer.from(foreign, 'base64');
    this.rowCount = 0;
    if (accepted) for (let entry = 0; entry < this.entryCount; entry++) this.#mark(entry, DISMISSED, true);
    this.layout = new Uint32Array(runs.reduce((sum, value, at) => sum + (at % 2) * value, 0));
    for (let at = 0, row = 0; at < runs.length; at += 2) {
      const [first = 0, count = 0] = runs.slice(at, at + 2);
      for (let entry = first; entry < first + count; entry++) {
        const isForeign = ((foreignBits[row >>> 3] ?? 0) & (1 << (row & 7))) !== 0;
        this.#mark(entry, FOREIGN, isForeign);
        if (!isForeign) this.rowCount += 1;
        this.layout[row++] = entry;
        this.#rowNumbers.set(entry, row);
        this.#mark(entry, DISMISSED, false);
      }
    }
  }

  #attempt(record: AttemptRecord, place: number): void {
    for (const entry of record.entries) {
      if (!record.follows) this.#attempts.set(entry, this.attemptsOf(entry) + 1);
      if (record.applied) this.#mark(entry, APPLIED, true);
      if (record.applied) this.#doubt(entry);
      this.#sent(entry, place, record.doubtful === true);
    }
    this.#answers(record, place);
    for (const entry of record.entries) this.#openIntents.delete(entry);
  }

  /** A request has gone, and until an answer says more its row is `pending`, or `unknown` if in doubt. */
  #sent(entry: number, place: number, doubtful: boolean): void {
    const intent = this.#openIntents.get(entry)?.intent;
    if (intent && this.firstSentMsOf(entry) === 0) this.#firstSentMs.set(entry, intent.atMs);
    if (doubtful && intent?.keyTag) this.#doubt(entry);
    this.#setOutcome(entry, this.mayHaveActed(entry) ? 'unknown' : 'pending');
    this.#places.set(entry, place);
  }

  #doubt(entry: number): void {
    const intent = this.#openIntents.get(entry)?.intent;
    if (intent && !this.isDoubtful(entry)) this.#doubtfulIntents.set(entry, intent);
    this.#mark(entry, DOUBTFUL, true);
  }

  #answers(record: AttemptRecord | AnswersRecord, place: number): void {
    const settled = record.type === 'answers' && record.settled === true;
    for (const answer of record.answers ?? []) {
      for (const entry of answer.entries) this.#answer(entry, answer, place, settled);
    }
  }

  #addPage(entries: readonly number[], number: number, place: number): void {
    for (const entry of entries) {
      const page = ++this.#pageCount;
      this.#pagePlaces.set(page, place);
      this.#pageBefore.set(page, number === 1 ? 0 : this.#lastPage.get(entry));
      this.#lastPage.set(entry, page);
      this.#mark(entry, ALL_PAGES_IN, false);
    }
  }

  #answer(entry: number, answer: Answer, place: number, settled: boolean): void {
    this.#setOutcome(entry, answer.outcome);
    this.#places.set(entry, place);
    if (answer.outcome === 'unknown') this.#doubt(entry);
    if (answer.applied) this.#mark(entry, APPLIED, true);
    if (answer.pages === 1) this.#lastPage.set(entry, 0);
    if (answer.pages) this.#mark(entry, ALL_PAGES_IN, true);
    if (answer.outcome === 'ok' || settled) {
      this.#mark(entry, DOUBTFUL | APPLIED, false);
      this.#doubtfulIntents.delete(entry);
    }
    if (settled) this.#firstSentMs.set(entry, 0);
  }

  #setOutcome(entry: number, outcome: Outcome): void {
    this.#outcomes.set(entry, OUTCOMES.indexOf(outcome));
  }

  #has(entry: number, flag: number): boolean {
    return (this.#flags.get(entry) & flag) !== 0;
  }

  #mark(entry: number, flags: number, on: boolean): void {
    const before = this.#flags.get(entry);
    this.#flags.set(entry, on ? before | flags : before & ~flags);
  }
}
