import { RatebatchError } from '../errors.js';
import type { Fault } from '../exchange.js';
import type { Disk } from './disk.js';
import { decodeRecord, encodeRecord } from './encoding.js';
import { Ledger } from './ledger.js';
import { JournalDamaged, Log } from './log.js';
import { type Answer, JOURNAL_FORMAT, type JournalRecord, type Outcome, type PageRecord } from './records.js';

/** Told of each record, replayed or new, after the ledger has taken it in. */
export type Listener = (record: JournalRecord, ledger: Ledger) => void;

/** All that is known of one entry. */
export interface RowState extends Omit<Answer, 'entries'> {
  readonly attempts: number;
  readonly durationMs?: number;
  readonly url?: string;
}

const INTERRUPTED: Fault = { code: 'interrupted', message: 'ratebatch was stopped while this request was in flight' };

/** The record of a batch, and the only truth about it. */
export class Journal {
  readonly ledger = new Ledger();
  readonly log: Log;
  readonly #listeners: Listener[];
  /** The rows of a pack share a record. */
  #lastRead: { place: number; record: JournalRecord; answers: Map<number, Answer> | undefined } | undefined;

  /** Replays the disk. With `live`, its writer is still running, and so open intents are no cause for doubt. */
  constructor(disk: Disk, { listeners = [], live = false }: { listeners?: readonly Listener[]; live?: boolean } = {}) {
    this.log = new Log(disk);
    this.#listeners = [...listeners];
    this.log.replay((json, place) => {
      const record = decodeRecord(json);
      if (place === 0) checkFormat(record);
      // Whoever wrote this record had already given up the intents of the dead.
      if (record.type === 'answers' && record.settled) this.ledger.abandonIntents();
      this.#take(record, place);
    });
    if (!live) this.ledger.abandonIntents();
  }

  listen(listener: Listener): void {
    this.#listeners.push(listener);
  }

  append(record: JournalRecord): void {
    this.#take(record, this.log.append(encodeRecord(record)));
  }

  stateOf(entry: number): RowState {
    const outcome: Outcome = this.ledger.outcomeOf(entry);
    const attempts = this.ledger.attemptsOf(entry);
    const place = this.ledger.placeOf(entry);
    if (place === 0) return { outcome, attempts };
    const record = this.#recordAt(place);
    if (record.type !== 'attempt' && record.type !== 'answers') return { outcome, attempts, error: INTERRUPTED };
    const answer = this.#answerIn(record.answers ?? [], entry);
    if (record.type === 'answers') return { ...answer, outcome, attempts };
    const { durationMs, url, status } = record;
    if (!answer)
      return {
        outcome,
        attempts,
        durationMs,
        url,
        error: record.error ?? (record.applied && INTERRUPTED),
        reply: status ? { status } : undefined,
      };
    const { error, reply, applied, pages } = answer;
    return { outcome, attempts, durationMs, url, error, reply, applied, pages };
  }

  /** The pages before the last, one at a time. */
  *pagesOf(entry: number): Iterable<PageRecord> {
    for (const place of this.ledger.pagePlacesOf(entry)) {
      const record = this.#recordAt(place);
      if (record.type === 'page') yield record;
    }
  }

  #take(record: JournalRecord, place: number): void {
    this.ledger.apply(record, place);
    for (const listener of this.#listeners) listener(record, this.ledger);
  }

  #recordAt(place: number): JournalRecord {
    if (this.#lastRead?.place !== place) {
      this.#lastRead = { place, record: decodeRecord(this.log.read(place)), answers: undefined };
    }
    return this.#lastRead.record;
  }

  /** Finds an entry's answer among those of the record read last. */
  #answerIn(answers: readonly Answer[], entry: number): Answer | undefined {
    if (answers.length <= 1 || !this.#lastRead) return answers[0];
    this.#lastRead.answers ??= new Map(answers.flatMap((answer) => answer.entries.map((one) => [one, answer])));
    return this.#lastRead.answers.get(entry);
  }
}

function checkFormat(record: JournalRecord): void {
  if (record.type !== 'batch') throw new JournalDamaged('its first line is missing');
  if (record.format > JOURNAL_FORMAT) {
    throw new RatebatchError(
      `This run folder has format ${record.format}, from a later ratebatch. Upgrade to open it.`,
    );
  }
}
