import type { Column } from '../column.js';
import { FINGERPRINT_WORDS } from '../request/job.js';
import type { Ledger } from './ledger.js';
import type { JournalRecord } from './records.js';

const REQUEST_WORDS = 3;
const REQUEST_AND_CELL_WORDS = 5;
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
}

/** Recognises rows by their request, then among equal ones by their cells, and last by their count. */
export function reconcile(ledger: Ledger, fingerprints: Column, rowCount: number): Match {
  const layout = new Uint32Array(rowCount).fill(NONE);
  const claimed = new Uint8Array(ledger.entryCount);
  let unmatchedCount = Math.min(rowCount, ledger.entryCount);
  // Most files are as they were, from the top down to any edit, and need no index.
  for (let row = 0; row < Math.min(rowCount, ledger.layout.length); row++) {
    const entry = ledger.layout[row] ?? 0;
    if (!isAlike(fingerprints, row, ledger, entry, REQUEST_AND_CELL_WORDS)) break;
    layout[row] = entry;
    claimed[entry] = 1;
    unmatchedCount -= 1;
  }
  for (const wordCount of [REQUEST_AND_CELL_WORDS, REQUEST_WORDS]) {
    if (unmatchedCount === 0) break;
    const claim = indexUnclaimed(ledger, claimed, wordCount);
    for (let row = 0; row < rowCount; row++) {
      if (layout[row] !== NONE) continue;
      layout[row] = claim(fingerprints, row);
      if (layout[row] !== NONE) unmatchedCount -= 1;
    }
  }
  let nextEntry = ledger.entryCount;
  for (let row = 0; row < rowCount; row++) if (layout[row] === NONE) layout[row] = nextEntry++;
  const hasNewRows = nextEntry > ledger.entryCount;
  return { layout, suspect: hasNewRows ? findSuspect(ledger, claimed, fingerprints, layout) : undefined };
}

/** The records that bring the journal in line with the file. */
export function* recordsFor(
  ledger: Ledger,
  fingerprints: Column,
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

function wordOf(fingerprints: Column, index: number, word: number): number {
  return fingerprints.get(index * FINGERPRINT_WORDS + word);
}

function isAlike(fingerprints: Column, row: number, ledger: Ledger, entry: number, wordCount: number): boolean {
  let word = 0;
  while (word < wordCount && wordOf(fingerprints, row, word) === wordOf(ledger.fingerprints, entry, word)) word++;
  return word === wordCount;
}

/** Returns a function that claims the first free entry whose leading words are a row's, or gives NONE. */
function indexUnclaimed(ledger: Ledger, claimed: Uint8Array, wordCount: number): (of: Column, row: number) => number {
  const mask = 2 ** Math.ceil(Math.log2(ledger.entryCount + 1)) - 1;
  const bucketOf = (of: Column, index: number): number =>
    (wordOf(of, index, 0) ^ wordOf(of, index, wordCount - 1)) & mask;
  const heads = new Uint32Array(mask + 1).fill(NONE);
  const links = new Uint32Array(ledger.entryCount);
  const inLastFile = new Uint8Array(ledger.entryCount);
  for (const entry of ledger.layout) inLastFile[entry] = 1;
  // Added last to first, so that chains run in order, and rows of the last file come before those long gone.
  for (const wanted of [0, 1]) {
    for (let entry = ledger.entryCount - 1; entry >= 0; entry--) {
      if (claimed[entry] || inLastFile[entry] !== wanted) continue;
      const bucket = bucketOf(ledger.fingerprints, entry);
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
      if (!isAlike(of, row, ledger, entry, wordCount)) continue;
      if (before === NONE) heads[bucket] = links[entry] ?? NONE;
      else links[before] = links[entry] ?? NONE;
      claimed[entry] = 1;
      return entry;
    }
    return NONE;
  };
}

function findSuspect(ledger: Ledger, claimed: Uint8Array, fingerprints: Column, layout: Uint32Array): Match['suspect'] {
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
    const id = wordOf(ledger.fingerprints, entry, ID_WORD);
    if (id !== 0) return newRowsById.get(id) ?? newRowsById.get(0);
    const samePlace = ledger.rowNumberOf(entry) - 1;
    return isNew(layout[samePlace]) ? samePlace : firstNewRow;
  };
  const suspects = gone.filter((entry) => newRowLike(entry) !== undefined);
  const [goneEntry] = suspects;
  if (goneEntry === undefined) return undefined;
  return { goneEntry, newRow: newRowLike(goneEntry) ?? firstNewRow, goneCount: suspects.length };
}
