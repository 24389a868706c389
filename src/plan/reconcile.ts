import { FINGERPRINT_WORDS, type Fingerprints } from '../journal/fingerprints.js';
import type { Ledger } from '../journal/ledger.js';
import type { JournalRecord } from '../journal/records.js';

// The words of a fingerprint. The owner is the row's own key and its credential, which may change under a row.
const [REQUEST, CELLS, OWNER] = [[0, 1, 2], [3, 4], [6]];
const ALL_ALIKE = [...REQUEST, ...CELLS, ...OWNER];
/** What a row and an entry must share, from the surest match down. */
const LIKENESSES = [ALL_ALIKE, [...REQUEST, ...CELLS], [...REQUEST, ...OWNER], REQUEST];
const ID_WORD = 5;
/** Few enough that the record's text is garbage of the kind that is collected at once. */
const ROWS_PER_RECORD = 512;
const NONE = 0xffffffff;

/** How the file as it is now lies against the journal. */
export interface Match {
  /** The entry of each row. New rows are numbered on from the journal's last entry. */
  readonly layout: Uint32Array;
  /** A row that was sent and has gone, with a new row that it may have been edited into. */
  readonly suspect: { readonly goneEntry: number; readonly newRow: number; readonly goneCount: number } | undefined;
  /** How many rows were taken for changes already made, though their other cells differ. */
  readonly lookalikes: number;
}

/**
 * Recognises rows by their request, then among equal ones by their cells or keys, and last by their count.
 * `idsCompare` is false when ids are no longer made as they were, and so tell nothing apart.
 */
export function reconcile(
  ledger: Ledger,
  known: Fingerprints,
  fingerprints: Fingerprints,
  rowCount: number,
  { idsCompare }: { readonly idsCompare: boolean },
): Match {
  const layout = new Uint32Array(rowCount).fill(NONE);
  const claimed = new Uint8Array(ledger.entryCount);
  let unclaimedCount = ledger.entryCount;
  let lookalikes = 0;
  const assign = (row: number, entry: number): void => {
    const before = layout[row] ?? NONE;
    if (before === NONE) unclaimedCount -= 1;
    else claimed[before] = 0;
    layout[row] = entry;
    claimed[entry] = 1;
  };
  // Most files are as they were, from the top down to any edit, and need no index.
  for (let row = 0; row < Math.min(rowCount, ledger.layout.length); row++) {
    const entry = ledger.layout[row] ?? 0;
    if (!isAlike(fingerprints, row, known, entry, ALL_ALIKE)) break;
    assign(row, entry);
  }
  const isSettled = new Uint8Array(rowCount);
  const offer = (
    words: readonly number[],
    isFree: (entry: number) => boolean,
    wants: (entry: number) => boolean,
  ): void => {
    if (unclaimedCount === 0) return;
    const take = indexEntries(
      ledger,
      known,
      (entry) => !claimed[entry] && ledger.steps.rowOf(entry) === undefined && isFree(entry),
      words,
    );
    for (let row = 0; row < rowCount; row++) {
      const entry = !isSettled[row] && wants(layout[row] ?? NONE) ? take(fingerprints, row) : NONE;
      if (entry !== NONE) assign(row, entry);
    }
  };
  const wasSent = (entry: number): boolean => ledger.outcomeOf(entry) === 'ok' || ledger.mayHaveActed(entry);
  for (const words of LIKENESSES) {
    offer(
      words,
      () => true,
      (entry) => entry === NONE,
    );
    // Where equal rows have become fewer, there is no telling which went. Those left count as the ones that were sent.
    offer(words, wasSent, (entry) => entry !== NONE && !wasSent(entry));
    for (let row = 0; row < rowCount; row++) isSettled[row] = Number(layout[row] !== NONE);
  }
  let nextEntry = ledger.entryCount;
  layout.forEach((entry, row) => {
    if (entry === NONE) layout[row] = nextEntry++;
    else if (ledger.firstSentMsOf(entry) > 0 && wasSent(entry) && !isAlike(fingerprints, row, known, entry, CELLS))
      lookalikes += 1;
  });
  const hasNewRows = nextEntry > ledger.entryCount;
  const suspect = hasNewRows ? findSuspect(ledger, known, claimed, fingerprints, layout, idsCompare) : undefined;
  return { layout, suspect, lookalikes };
}

/** The records that bring the journal in line with the file. */
export function* recordsFor(
  ledger: Ledger,
  fingerprints: Fingerprints,
  match: Match,
  isForeign: (row: number) => boolean,
): Iterable<JournalRecord> {
  const { layout, suspect } = match;
  const firstNewEntry = ledger.entryCount;
  const bytes = Buffer.alloc(ROWS_PER_RECORD * FINGERPRINT_WORDS * 4);
  const runs: number[] = [];
  const foreignBits = Buffer.alloc(Math.ceil(layout.length / 8));
  let same = layout.length === ledger.layout.length;
  let filled = 0;
  for (let row = 0; row < layout.length; row++) {
    const entry = layout[row] ?? 0;
    if (isForeign(row)) foreignBits[row >>> 3] = (foreignBits[row >>> 3] ?? 0) | (1 << (row & 7));
    same &&= entry === ledger.layout[row] && ledger.isForeign(entry) === isForeign(row);
    if (row > 0 && layout[row - 1] === entry - 1) runs.push((runs.pop() ?? 0) + 1);
    else runs.push(entry, 1);
    for (let word = 0; entry >= firstNewEntry && word < FINGERPRINT_WORDS; word++) {
      filled = bytes.writeUInt32LE(wordOf(fingerprints, row, word), filled);
    }
    if (filled === bytes.length || (filled > 0 && row === layout.length - 1)) {
      yield { type: 'rows', fingerprints: bytes.toString('base64', 0, filled) };
      filled = 0;
    }
  }
  const foreign = foreignBits.some(Boolean) ? foreignBits.toString('base64') : undefined;
  if (!same) yield { type: 'layout', runs, accepted: suspect ? true : undefined, foreign };
}

function wordOf(fingerprints: Fingerprints, index: number, word: number): number {
  return fingerprints.word(index, word);
}

function isAlike(
  fingerprints: Fingerprints,
  row: number,
  known: Fingerprints,
  entry: number,
  words: readonly number[],
): boolean {
  return words.every((word) => wordOf(fingerprints, row, word) === wordOf(known, entry, word));
}

/** Returns a function that takes out the first of some entries that shares these words with a row, or gives NONE. */
function indexEntries(
  ledger: Ledger,
  known: Fingerprints,
  includes: (entry: number) => boolean,
  words: readonly number[],
): (of: Fingerprints, row: number) => number {
  const mask = 2 ** Math.ceil(Math.log2(ledger.entryCount + 1)) - 1;
  const bucketOf = (of: Fingerprints, index: number): number =>
    words.reduce((mixed, word) => mixed ^ wordOf(of, index, word), 0) & mask;
  const heads = new Uint32Array(mask + 1).fill(NONE);
  const links = new Uint32Array(ledger.entryCount);
  const inLastFile = new Uint8Array(ledger.entryCount);
  for (const entry of ledger.layout) inLastFile[entry] = 1;
  // Added last to first, so that chains run in order, and rows of the last file come before those long gone.
  for (const wanted of [0, 1]) {
    for (let entry = ledger.entryCount - 1; entry >= 0; entry--) {
      if (inLastFile[entry] !== wanted || !includes(entry)) continue;
      const bucket = bucketOf(known, entry);
      links[entry] = heads[bucket] ?? NONE;
      heads[bucket] = entry;
    }
  }
  return (of, row) => {
    const bucket = bucketOf(of, row);
    for (
      let before = NONE, entry = heads[bucket] ?? NONE;
      entry !== NONE;
      before = entry, entry = links[entry] ?? NONE
    ) {
      if (!isAlike(of, row, known, entry, words)) continue;
      if (before === NONE) heads[bucket] = links[entry] ?? NONE;
      else links[before] = links[entry] ?? NONE;
      return entry;
    }
    return NONE;
  };
}

function findSuspect(
  ledger: Ledger,
  known: Fingerprints,
  claimed: Uint8Array,
  fingerprints: Fingerprints,
  layout: Uint32Array,
  idsCompare: boolean,
): Match['suspect'] {
  const isNew = (entry: number | undefined): boolean => entry !== undefined && entry >= ledger.entryCount;
  const gone = [];
  for (let entry = 0; entry < ledger.entryCount; entry++) {
    if (claimed[entry] || ledger.isDismissed(entry)) continue;
    // Another shard may have sent its row, for all that this one knows.
    if (ledger.outcomeOf(entry) === 'ok' || ledger.isDoubtful(entry) || ledger.isForeign(entry)) gone.push(entry);
  }
  if (gone.length === 0) return undefined;
  const newRowsById = new Map<number, number>();
  for (let row = layout.length - 1; row >= 0; row--) {
    if (isNew(layout[row])) newRowsById.set(wordOf(fingerprints, row, ID_WORD), row);
  }
  const firstNewRow = layout.findIndex(isNew);
  const newRowLike = (entry: number): number | undefined => {
    const id = wordOf(known, entry, ID_WORD);
    if (id !== 0 && idsCompare) return newRowsById.get(id) ?? newRowsById.get(0);
    const samePlace = ledger.rowNumberOf(entry) - 1;
    return isNew(layout[samePlace]) ? samePlace : firstNewRow;
  };
  const suspects = gone.filter((entry) => newRowLike(entry) !== undefined);
  const [goneEntry] = suspects;
  if (goneEntry === undefined) return undefined;
  return { goneEntry, newRow: newRowLike(goneEntry) ?? firstNewRow, goneCount: suspects.length };
}
