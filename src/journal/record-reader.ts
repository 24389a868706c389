import { Column } from '../collections/column.js';
import { answerOffsets, answersOf, decodeRecord, SHARED_FORM } from './encoding.js';
import { type Log, NEWLINE, PREFIX_BYTES } from './log.js';
import type { Answer, JournalRecord } from './records.js';

const TAB = 0x09;

/** The `entries` and `answers` of a record that several entries share are left out. */
type Head = JournalRecord;

/** Reads records back by their places, in time that does not grow with the number of entries that share one. */
export class RecordReader {
  readonly #log: Log;
  readonly #placeOf: (entry: number) => number;
  /** For an entry of a shared record: where its answer lies, or where the record's text does if it has none. */
  readonly #answerPositions = new Column(Float64Array);
  #last: { place: number; head: Head; isShared: boolean } | undefined;

  constructor(log: Log, ledger: { placeOf(entry: number): number }) {
    this.#log = log;
    this.#placeOf = (entry) => ledger.placeOf(entry);
  }

  headAt(place: number): Head {
    return this.#open(place).head;
  }

  /** An entry's answer in the record that last spoke of it. */
  answerAt(place: number, entry: number): Omit<Answer, 'entries'> | undefined {
    const { head, isShared } = this.#open(place);
    if (!isShared) return answerIn(head, entry);
    const start = place + PREFIX_BYTES;
    if (this.#answerPositions.get(entry) < start) {
      for (const [member, offset] of answerOffsets(this.#log.bytesAt(start, NEWLINE))) {
        if (this.#placeOf(member) === place) this.#answerPositions.set(member, start + offset);
      }
    }
    const position = this.#answerPositions.get(entry);
    return position > start ? this.#pieceAt(position) : undefined;
  }

  /** With the other entries that it is for. */
  wholeAnswerAt(place: number, entry: number): Answer | undefined {
    return answerIn(decodeRecord(this.#log.read(place)), entry);
  }

  #open(place: number): { head: Head; isShared: boolean } {
    if (this.#last?.place !== place) {
      const start = place + PREFIX_BYTES;
      const isShared = this.#log.beginsWith(place, SHARED_FORM);
      const head = isShared
        ? this.#pieceAt<Head>(start + `${SHARED_FORM},\t`.length)
        : decodeRecord(this.#log.read(place));
      this.#last = { place, head, isShared };
    }
    return this.#last;
  }

  #pieceAt<Piece>(position: number): Piece {
    const bytes = this.#log.bytesAt(position, TAB);
    return JSON.parse(bytes.toString('utf8', 0, bytes.length - ','.length));
  }
}

function answerIn(record: JournalRecord, entry: number): Answer | undefined {
  return answersOf(record).findLast((answer) => answer.entries.includes(entry));
}
