import { WORDS } from '../journal/fingerprints.js';
import type { JournalRecord, LayoutRecord } from '../journal/records.js';
import type { PreparedRows } from '../request/prepared-row.js';
import type { ChangedStep } from './edits.js';
import type { Match } from './match.js';
import type { RowIndex } from './row-index.js';
import { NONE } from './word-index.js';

/** Few enough that the record's text is garbage of the kind that is collected at once. */
const ROWS_PER_RECORD = 512;
/** What may change while a row with steps stays itself. */
const CORRECTABLE = [...WORDS.cells, ...WORDS.requestLessId];

export interface LayoutChange {
  readonly match: Match;
  readonly keptSteps: readonly ChangedStep[];
  /** The user has said that the rows now missing were not edited into others. */
  readonly accepted: boolean;
}

/** The records that bring the journal in line with the file. Each must be appended before the next is asked for. */
export function* layoutRecords(
  change: LayoutChange,
  rowIndex: RowIndex,
  prepared: PreparedRows,
): Iterable<JournalRecord> {
  const { match, keptSteps } = change;
  const { ledger, known, rows, entries, keptRows, formerRows } = match;
  const layout = layoutOf(change, rowIndex, prepared);
  // These come first, so that no kill leaves an entry with a new fingerprint and free to repeat under its old key.
  if (keptRows.size > 0) yield { type: 'kept', entries: Array.from(keptRows, (row) => match.entryOf(row)) };
  if (keptSteps.length > 0) {
    const identities = keptSteps.map(({ identity }) => identity);
    yield { type: 'kept', entries: keptSteps.map(({ entry }) => entry), identities };
  }
  const hasSteps = ledger.stepNames.length > 0;
  const needsNewWords = (row: number): boolean =>
    !match.isNew(row) &&
    (keptRows.has(row) ||
      formerRows.has(row) ||
      (hasSteps && !rows.agree(row, known, match.entryOf(row), CORRECTABLE)) ||
      (rows.has(row, WORDS.exactId) && !known.has(match.entryOf(row), WORDS.exactId)));
  for (const some of chunks(ledger.layout.length > 0 ? entries.length : 0, needsNewWords))
    yield { type: 'rows', ...rows.encode(some), entries: some.map((row) => match.entryOf(row)) };
  for (const some of chunks(entries.length, (row) => match.isNew(row))) yield { type: 'rows', ...rows.encode(some) };
  if (layout) yield layout;
}

/** Nothing if it is as it was. */
function layoutOf(
  { match, accepted }: LayoutChange,
  rowIndex: RowIndex,
  prepared: PreparedRows,
): LayoutRecord | undefined {
  const { ledger, entries } = match;
  const omittedCount = prepared.leftOutCount();
  const foreign = new Bits(entries.length, 0);
  const omitted = new Bits(omittedCount > 0 ? entries.length + omittedCount : 0, 1);
  const runs: number[] = [];
  let isSame = entries.length === ledger.layout.length && omittedCount === ledger.omittedCount && ledger.entryCount > 0;
  let nextEntry = ledger.entryCount;
  let follower: number | undefined;
  entries.forEach((matched, row) => {
    const entry = matched === NONE ? nextEntry++ : matched;
    const number = omittedCount > 0 ? prepared.rowNumberAt(row) : row + 1;
    if (rowIndex.isForeign(row)) foreign.flip(row);
    if (omittedCount > 0) omitted.flip(number - 1);
    isSame &&=
      entry === ledger.layout[row] &&
      ledger.isForeign(entry) === rowIndex.isForeign(row) &&
      ledger.rowNumberOf(entry) === number;
    // A row is named by where it stood, so that the record grows with what has moved and not with all that ever did.
    const name = ledger.isInLayout(entry) ? -1 - ledger.rowIndexOf(entry) : entry;
    if (name === follower) runs.push((runs.pop() ?? 0) + 1);
    else runs.push(name, 1);
    follower = name < 0 ? name - 1 : name + 1;
  });
  if (isSame) return undefined;
  return {
    type: 'layout',
    runs,
    accepted: accepted || undefined,
    foreign: foreign.encode(),
    omitted: omitted.encode(),
  };
}

function* chunks(count: number, includes: (row: number) => boolean): Iterable<number[]> {
  let chunk: number[] = [];
  for (let row = 0; row < count; row++) {
    if (includes(row) && chunk.push(row) === ROWS_PER_RECORD) {
      yield chunk;
      chunk = [];
    }
  }
  if (chunk.length > 0) yield chunk;
}

/** A bit for each row, lowest first. */
class Bits {
  readonly #bytes: Buffer;

  constructor(count: number, value: 0 | 1) {
    this.#bytes = Buffer.alloc(Math.ceil(count / 8));
    for (let at = 0; value === 1 && at < count; at++) this.flip(at);
  }

  flip(at: number): void {
    this.#bytes[at >>> 3] = (this.#bytes[at >>> 3] ?? 0) ^ (1 << (at & 7));
  }

  /** Nothing if none is set. */
  encode(): string | undefined {
    return this.#bytes.some(Boolean) ? this.#bytes.toString('base64') : undefined;
  }
}
