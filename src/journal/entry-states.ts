import { Column } from '../collections/column.js';
import { type Answer, type AttemptRecord, type IntentRecord, OUTCOMES, type Outcome, type Settler } from './records.js';
import { StepEntries } from './step-entries.js';

/** The server took the write, though the entry is not `ok`. */
const APPLIED = 1;
const WAS_DOUBTED = 2;
const ALL_PAGES_IN = 4;
/** By an edit that the user accepted, it stands for another request than the one that it sent. */
const KEPT = 8;
const WAS_SENT_AS_SET = 16;

/** Why it is not known whether a write happened. */
export interface StoredDoubt {
  /** Under which it first came into doubt. */
  readonly intent: IntentRecord | undefined;
  /** When its last attempt in doubt ended. One that was killed ends when the next invocation starts. */
  endedMs: number | undefined;
}

export interface Settlement {
  readonly by: Settler;
  readonly atMs: number;
}

/**
 * What has become of each entry's request. A row with steps sends nothing itself: it is in doubt when one of its steps
 * is, and takes the outcome of a step that is not `ok`.
 */
export class EntryStates {
  readonly steps = new StepEntries();

  readonly #outcomes = new Column(Uint8Array);
  readonly #flags = new Column(Uint8Array);
  readonly #attempts = new Column(Uint32Array);
  readonly #renewals = new Column(Uint32Array);
  readonly #places = new Column(Float64Array);
  readonly #intentPlaces = new Column(Float64Array);
  readonly #pollPlaces = new Column(Float64Array);
  readonly #firstSentMs = new Column(Float64Array);
  /** For a row: the entry, plus one, of the step that ran last. */
  readonly #lastSteps = new Column(Uint32Array);
  readonly #openIntents = new Map<number, { intent: IntentRecord; place: number }>();
  readonly #doubts = new Map<number, StoredDoubt>();
  readonly #settlements = new Map<number, Settlement>();
  /** Each entry's pages are a list, linked backwards by page serials that start at 1. */
  readonly #lastPage = new Column(Uint32Array);
  readonly #pageBefore = new Column(Uint32Array);
  readonly #pagePlaces = new Column(Float64Array);
  #pageCount = 0;

  outcomeOf(entry: number): Outcome {
    return OUTCOMES[this.#outcomes.get(entry)] ?? 'pending';
  }

  /** A row's include those of its steps. */
  attemptsOf(entry: number): number {
    return this.#attempts.get(entry);
  }

  /** The entry whose request a row stands at: its step in doubt, or else the step that ran last, or else its own. */
  activeEntryOf(row: number): number {
    const last = this.#lastSteps.get(row);
    if (last === 0) return row;
    return this.steps.of(row).find((step) => this.#doubts.has(step)) ?? last - 1;
  }

  /** Where the record that last spoke of it lies. 0 if none has. */
  placeOf(entry: number): number {
    return this.#places.get(entry);
  }

  /** Where the intent of the last write that left lies. 0 if none has. */
  intentPlaceOf(entry: number): number {
    return this.#intentPlaces.get(entry);
  }

  /** Where the answer that opened its poll lies. 0 if no poll is open. */
  pollPlaceOf(entry: number): number {
    return this.#pollPlaces.get(entry);
  }

  /** When a write first left under its present key. 0 if none has. */
  firstSentMsOf(entry: number): number {
    return this.#firstSentMs.get(entry);
  }

  /** How often its derived key has been replaced. */
  renewalsOf(entry: number): number {
    return this.#renewals.get(entry);
  }

  doubtOf(entry: number): Readonly<StoredDoubt> | undefined {
    return this.#doubts.size === 0 ? undefined : this.#doubts.get(this.activeEntryOf(entry));
  }

  settlementOf(entry: number): Settlement | undefined {
    return this.#settlements.get(entry);
  }

  isDoubtful(entry: number): boolean {
    return this.doubtOf(entry) !== undefined;
  }

  wasEverInDoubt(entry: number): boolean {
    return this.#has(entry, WAS_DOUBTED);
  }

  isApplied(entry: number): boolean {
    return this.#has(this.activeEntryOf(entry), APPLIED);
  }

  isKept(entry: number): boolean {
    return this.#has(entry, KEPT);
  }

  /** It is not `ok`, and yet its write may have been made. */
  mayHaveActed(entry: number): boolean {
    return this.isDoubtful(entry) || this.isApplied(entry);
  }

  hasOpenPoll(entry: number): boolean {
    return this.pollPlaceOf(entry) > 0 || this.steps.of(entry).some((step) => this.pollPlaceOf(step) > 0);
  }

  /** A write of its own or of one of its steps is `ok`, in doubt or being polled. */
  hasWritten(entry: number): boolean {
    if (this.steps.hasAny(entry)) return this.steps.of(entry).some((step) => this.hasWritten(step));
    if (this.#doubts.has(entry)) return true;
    return this.intentPlaceOf(entry) > 0 && (this.outcomeOf(entry) === 'ok' || this.pollPlaceOf(entry) > 0);
  }

  /** A `set` of its own has left, and so may stand whatever its outcome. */
  mayHaveSet(entry: number): boolean {
    return this.#has(entry, WAS_SENT_AS_SET);
  }

  get hasOpenIntents(): boolean {
    return this.#openIntents.size > 0;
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

  /** The process that wrote the open intents is dead, so their requests may have left. */
  abandonIntents(): void {
    for (const [entry, { place }] of this.#openIntents) {
      this.#countAttempt(entry);
      this.#sent(entry, place, true, undefined);
    }
    this.#openIntents.clear();
  }

  protected endKilledAttempts(atMs: number): void {
    for (const doubt of this.#doubts.values()) doubt.endedMs ??= atMs;
  }

  protected openIntent(intent: IntentRecord, place: number): void {
    const open = { intent, place };
    for (const entry of intent.entries) this.#openIntents.set(entry, open);
  }

  protected closeIntents(entries: readonly number[]): void {
    if (this.#openIntents.size > 0) for (const entry of entries) this.#openIntents.delete(entry);
  }

  protected takeAttempt(record: AttemptRecord, place: number): void {
    const endedMs = record.atMs + record.durationMs;
    for (const entry of record.entries) {
      if (!record.follows) this.#countAttempt(entry);
      if (record.applied) this.#mark(entry, APPLIED, true);
      if (record.applied) this.#doubt(entry, endedMs);
      this.#sent(entry, place, record.doubtful === true, endedMs);
    }
    if (record.answers) this.takeAnswers(record.answers, place, endedMs);
    this.closeIntents(record.entries);
  }

  protected takeAnswers(answers: readonly Answer[], place: number, atMs: number): void {
    for (const answer of answers) {
      for (const entry of answer.entries) this.#answer(entry, answer, place, atMs);
    }
  }

  protected takePage(entries: readonly number[], number: number, place: number): void {
    for (const entry of entries) {
      const page = ++this.#pageCount;
      this.#pagePlaces.set(page, place);
      this.#pageBefore.set(page, number === 1 ? 0 : this.#lastPage.get(entry));
      this.#lastPage.set(entry, page);
      this.#mark(entry, ALL_PAGES_IN, false);
    }
  }

  protected renewKey(entry: number): void {
    this.#renewals.set(entry, this.renewalsOf(entry) + 1);
    this.#mark(entry, KEPT, false);
    this.#firstSentMs.set(entry, 0);
  }

  protected keep(entry: number): void {
    this.#mark(entry, KEPT, true);
  }

  protected forgetOutcome(entry: number): void {
    this.#stand(entry, 'pending', 0);
  }

  /** A request has gone, and until an answer says more its entry is `pending`, or `unknown` if in doubt. */
  #sent(entry: number, place: number, doubtful: boolean, endedMs: number | undefined): void {
    const open = this.#openIntents.get(entry);
    if (open) {
      this.#intentPlaces.set(entry, open.place);
      if (this.firstSentMsOf(entry) === 0) this.#firstSentMs.set(entry, open.intent.atMs);
      if (open.intent.effect === 'set') this.#mark(entry, WAS_SENT_AS_SET, true);
      else if (doubtful) this.#doubt(entry, endedMs);
    }
    this.#stand(entry, this.mayHaveActed(entry) ? 'unknown' : 'pending', place);
  }

  #answer(entry: number, answer: Answer, place: number, atMs: number): void {
    const { outcome, poll, settled } = answer;
    if (this.steps.hasAny(entry)) {
      this.#stand(entry, this.isDoubtful(entry) ? 'unknown' : outcome, place);
      return;
    }
    // An answer that only restates a doubt does not move the end of its attempt.
    if (outcome === 'unknown' && (this.#openIntents.has(entry) || !this.#doubts.has(entry))) this.#doubt(entry, atMs);
    if (outcome === 'ok' || poll || settled) this.#doubts.delete(entry);
    const isResolved = (outcome === 'ok' || outcome === 'pending') && !this.#doubts.has(entry);
    // A 303 says that the write was made, until it turns out to lead to a login page.
    if (answer.applied || isResolved || answer.error?.code === 'login-page')
      this.#mark(entry, APPLIED, !!answer.applied);
    if (poll) this.#pollPlaces.set(entry, place);
    else if (this.#endsPoll(entry, answer)) this.#pollPlaces.set(entry, 0);
    if (answer.pages === 1) this.#lastPage.set(entry, 0);
    if (answer.pages) this.#mark(entry, ALL_PAGES_IN, true);
    if (settled) this.#settle(entry, { by: settled, atMs });
    this.#stand(entry, outcome, place);
  }

  /** A write that was accepted is polled until the server says how it ended, so that it is never submitted again. */
  #endsPoll(entry: number, { outcome, settled, endsPoll, applied }: Answer): boolean {
    if (outcome === 'ok' || settled || endsPoll) return true;
    return outcome === 'failed' && (applied === true || this.intentPlaceOf(entry) === 0);
  }

  #settle(entry: number, settlement: Settlement): void {
    this.#settlements.set(entry, settlement);
    this.#settlements.set(this.steps.rowOf(entry) ?? entry, settlement);
    this.#firstSentMs.set(entry, 0);
    if (this.isKept(entry)) this.renewKey(entry);
  }

  #doubt(entry: number, endedMs: number | undefined): void {
    const intent = this.#doubts.get(entry)?.intent ?? this.#openIntents.get(entry)?.intent;
    this.#doubts.set(entry, { intent, endedMs });
    this.#mark(entry, WAS_DOUBTED, true);
  }

  #stand(entry: number, outcome: Outcome, place: number): void {
    this.#outcomes.set(entry, OUTCOMES.indexOf(outcome));
    this.#places.set(entry, place);
    const row = this.steps.rowOf(entry);
    if (row === undefined) return;
    this.#lastSteps.set(row, entry + 1);
    this.#stand(row, this.isDoubtful(row) ? 'unknown' : outcome === 'ok' ? 'pending' : outcome, 0);
  }

  #countAttempt(entry: number): void {
    this.#attempts.set(entry, this.attemptsOf(entry) + 1);
    const row = this.steps.rowOf(entry);
    if (row !== undefined) this.#countAttempt(row);
  }

  #has(entry: number, flag: number): boolean {
    return (this.#flags.get(entry) & flag) !== 0;
  }

  #mark(entry: number, flag: number, on: boolean): void {
    const before = this.#flags.get(entry);
    this.#flags.set(entry, on ? before | flag : before & ~flag);
  }
}
