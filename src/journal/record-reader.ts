import type { Answer, JournalRecord } from './records.js';

/** What a record says of one entry. */
export interface RecordPart {
  readonly record: JournalRecord;
  readonly answer: Answer | undefined;
}

/** Reads records back by their places. */
export class RecordReader {
  readonly #read: (place: number) => JournalRecord;
  #last: { place: number; record: JournalRecord; answers: Map<number, Answer> | undefined } | undefined;

  constructor(read: (place: number) => JournalRecord) {
    this.#read = read;
  }

  recordAt(place: number): JournalRecord {
    if (this.#last?.place !== place) this.#last = { place, record: this.#read(place), answers: undefined };
    return this.#last.record;
  }

  partAt(place: number, entry: number): RecordPart {
    const record = this.recordAt(place);
    if (!this.#last || !('answers' in record)) return { record, answer: undefined };
    this.#last.answers ??= new Map(record.answers?.flatMap((answer) => answer.entries.map((one) => [one, answer])));
    return { record, answer: this.#last.answers.get(entry) };
  }
}
