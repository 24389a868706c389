import type { Fault } from '../exchange.js';
import type { Disk } from './disk.js';
import { decodeRecord, encodeRecord } from './encoding.js';
import type { Settlement } from './entry-states.js';
import { Ledger } from './ledger.js';
import { Log } from './log.js';
import { RecordReader } from './record-reader.js';
import {
  type Answer,
  JOURNAL_FORMAT,
  type JournalRecord,
  type Outcome,
  type PageRecord,
  type StepDigests,
} from './records.js';
import { formatOf, fromFormat1 } from './upgrade.js';

/** Told of each record, replayed or new, after the ledger has taken it in. */
export type Listener = (record: JournalRecord, ledger: Ledger) => void;

/** All that is known of one entry. For a row with steps, the reply and the rest are those of the step it stands at. */
export interface RowState
  extends Pick<Answer, 'outcome' | 'error' | 'reply' | 'applied' | 'pages' | 'warnings' | 'unsettled'> {
  readonly attempts: number;
  readonly durationMs?: number;
  readonly url?: string;
  /** The name of that step. */
  readonly step?: string;
  readonly settled?: Settlement;
}

export interface StepState extends Pick<RowState, 'attempts' | 'reply' | 'pages'> {
  readonly entry: number;
  readonly outcome: Outcome | 'passed-over';
}

/** The last write that left for an entry. */
export interface SentWrite {
  readonly atMs: number;
  readonly key: string | undefined;
}

const INTERRUPTED: Fault = { code: 'interrupted', message: 'ratebatch was stopped while this request was in flight' };

/** The record of a batch, and the only truth about it. */
export class Journal {
  readonly ledger = new Ledger();
  readonly log: Log;
  readonly #listeners: Listener[];
  readonly #reader: RecordReader;
  /** Intents were given up on opening, and the next replay must give them up at the same point. */
  #owesAbandon = false;

  /** Replays the disk. With `live`, its writer is still running, and so open intents are no cause for doubt. */
  constructor(disk: Disk, { listeners = [], live = false }: { listeners?: readonly Listener[]; live?: boolean } = {}) {
    this.log = new Log(disk);
    this.#listeners = [...listeners];
    let format = JOURNAL_FORMAT;
    const upgraded = fromFormat1();
    this.log.replay((json, place) => {
      const record = decodeRecord(json);
      if (place === 0) format = formatOf(record);
      if (format === JOURNAL_FORMAT) this.#take(record, place);
      else for (const one of upgraded(record)) this.#take(one, place);
    });
    this.#reader = new RecordReader(this.log, this.ledger);
    this.#owesAbandon = !live && this.ledger.hasOpenIntents;
    if (!live) this.ledger.abandonIntents();
  }

  listen(listener: Listener): void {
    this.#listeners.push(listener);
  }

  append(record: JournalRecord): void {
    if (this.#owesAbandon) {
      this.#owesAbandon = false;
      this.append({ type: 'abandon' });
    }
    this.#take(record, this.log.append(encodeRecord(record)));
  }

  /**
   * The entry under which a row's step is to be sent. A corrected request gets a new one, and with it a new key. A write
   * that is `ok`, in doubt or being polled keeps its own.
   */
  stepEntry(row: number, name: string, digests: StepDigests): number {
    const { ledger } = this;
    const step = ledger.steps.named(row, name);
    if (step !== undefined && !ledger.steps.isPassedOver(step)) {
      const { identity, filled } = ledger.steps.digestsOf(step);
      if (ledger.hasWritten(step) || (identity === digests.identity && filled === digests.filled)) return step;
    }
    this.append({ type: 'step', row, name, digests });
    return ledger.entryCount - 1;
  }

  /** Notes that a step's condition does not hold. That cannot undo a write. */
  passOver(row: number, name: string): void {
    const { ledger } = this;
    const step = ledger.steps.named(row, name);
    if (step === undefined || !(ledger.steps.isPassedOver(step) || ledger.hasWritten(step)))
      this.append({ type: 'step', row, name });
  }

  stateOf(entry: number): RowState {
    const { ledger } = this;
    const own = this.#ownState(entry);
    const active = ledger.activeEntryOf(entry);
    if (active === entry) return own;
    const { outcome, attempts, settled } = own;
    const step = ledger.steps.nameOf(active);
    const { error: cause, reply, applied, pages, warnings, unsettled, durationMs, url } = this.#ownState(active);
    const stepError = cause && { code: cause.code, message: `step ${step}: ${cause.message}` };
    const error = own.error ?? (outcome === 'ok' ? undefined : stepError);
    const allWarnings = own.warnings ?? warnings;
    return {
      outcome,
      attempts,
      settled,
      durationMs,
      url,
      error,
      reply,
      applied,
      pages,
      warnings: allWarnings,
      unsettled,
      step,
    };
  }

  /** The steps that a row has reached, by name. */
  stepsOf(row: number): Map<string, StepState> {
    const { steps } = this.ledger;
    return new Map(
      steps.of(row).map((entry): [string, StepState] => {
        const { outcome, attempts, reply, pages } = this.#ownState(entry);
        const shown = steps.isPassedOver(entry) ? 'passed-over' : outcome;
        return [steps.nameOf(entry), { entry, outcome: shown, attempts, reply, pages }];
      }),
    );
  }

  /** For a row with steps: that of the step it stands at, or else of the last step that wrote. */
  lastWriteOf(entry: number): SentWrite | undefined {
    const { ledger } = this;
    let place = ledger.intentPlaceOf(ledger.activeEntryOf(entry));
    if (place === 0) for (const step of ledger.steps.of(entry)) place = Math.max(place, ledger.intentPlaceOf(step));
    const intent = place === 0 ? undefined : this.#reader.headAt(place);
    return intent?.type === 'intent' ? { atMs: intent.atMs, key: intent.key } : undefined;
  }

  /** The answer that opened an entry's poll: where to ask, the first reply, and the entries that wait on it. */
  pollOf(entry: number): Answer | undefined {
    const place = this.ledger.pollPlaceOf(entry);
    return place === 0 ? undefined : this.#reader.wholeAnswerAt(place, entry);
  }

  /** The pages before the last, one at a time. For a row with steps, those of the step it stands at. */
  *pagesOf(entry: number): Iterable<PageRecord> {
    for (const place of this.ledger.pagePlacesOf(this.ledger.activeEntryOf(entry))) {
      const record = this.#reader.headAt(place);
      if (record.type === 'page') yield { ...record, entries: [entry] };
    }
  }

  /** Every record so far, read again from the disk. */
  *records(): Iterable<JournalRecord> {
    for (const line of this.log.lines()) yield decodeRecord(line);
  }

  #ownState(entry: number): RowState {
    const { ledger } = this;
    const outcome = ledger.outcomeOf(entry);
    const attempts = ledger.attemptsOf(entry);
    const settled = ledger.settlementOf(entry);
    const place = ledger.placeOf(entry);
    if (place === 0) return { outcome, attempts, settled };
    const record = this.#reader.headAt(place);
    const answer = this.#reader.answerAt(place, entry);
    const attempt = record.type === 'attempt' ? record : undefined;
    const durationMs = attempt?.durationMs;
    const url = attempt?.url;
    if (answer) {
      const { error, reply, applied, pages, warnings, unsettled } = answer;
      return { outcome, attempts, settled, durationMs, url, error, reply, applied, pages, warnings, unsettled };
    }
    const error = attempt ? (attempt.error ?? (attempt.applied && INTERRUPTED)) : INTERRUPTED;
    const reply = attempt?.status ? { status: attempt.status } : undefined;
    return { outcome, attempts, settled, durationMs, url, error, reply };
  }

  #take(record: JournalRecord, place: number): void {
    this.ledger.apply(record, place);
    for (const listener of this.#listeners) listener(record, this.ledger);
  }
}
