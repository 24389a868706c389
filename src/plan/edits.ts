import { RatebatchError } from '../errors.js';
import { WORDS } from '../journal/fingerprints.js';
import type { Ledger } from '../journal/ledger.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { isDone, type Match } from './match.js';
import type { RowIndex } from './row-index.js';
import { NONE, WordIndex } from './word-index.js';

/** A row that was done and has gone, and a new row that it may have been edited into. */
export interface Edit {
  readonly goneEntry: number;
  readonly newRow: number;
  /** How many rows have gone in this way. */
  readonly goneCount: number;
}

/** A step that has been carried out, and whose request the row or the job no longer makes. */
export interface ChangedStep {
  readonly row: number;
  readonly entry: number;
  readonly identity: number;
}

export interface EditOptions {
  /** False when ids are no longer made as they were, and so tell nothing apart. */
  readonly idsCompare: boolean;
  /** Whether an entry's row is still in the file, and only left out by `--where`. */
  readonly isLeftOut: (entry: number) => boolean;
}

export function findEdit(match: Match, { idsCompare, isLeftOut }: EditOptions): Edit | undefined {
  const { ledger, known, rows } = match;
  if (!match.hasNewRows) return undefined;
  const gone = match.goneEntries().filter(
    // Another shard may have sent its row, for all that this one knows.
    (entry) => !ledger.isDismissed(entry) && (isDone(ledger, entry) || ledger.isForeign(entry)) && !isLeftOut(entry),
  );
  const [comeback] = match.comebacks;
  const fallback =
    comeback && isDone(ledger, comeback[1]) ? { newRow: comeback[0], goneEntry: comeback[1], goneCount: 1 } : undefined;
  if (gone.length === 0) return fallback;

  const newRows = [...match.entries.keys()].filter((row) => match.isNew(row));
  const finder = (words: readonly number[], among = newRows): ((entry: number) => number | undefined) => {
    const index = new WordIndex(rows, words, match.entries.length);
    for (const row of among.toReversed()) index.add(row);
    return (entry) => {
      const row = index.find(known, entry);
      return row === NONE ? undefined : row;
    };
  };
  const withCells = finder(WORDS.cells);
  const withId = finder(WORDS.looseId);
  const withRequest = finder(WORDS.requestLessId);
  const withOtherCells = finder(WORDS.cellsLessId);
  const fragileRows = newRows.filter((row) => rows.hasFragileId(row));
  const fragileWithOtherCells = finder(WORDS.cellsLessId, fragileRows);
  const rowWithoutId = newRows.find((row) => !rows.has(row, WORDS.looseId));

  const newRowLike = (entry: number): number | undefined => {
    const samePlace = ledger.rowIndexOf(entry);
    const inPlace = samePlace < match.entries.length && match.isNew(samePlace) ? samePlace : undefined;
    if (!idsCompare || !known.has(entry, WORDS.looseId)) return withCells(entry) ?? inPlace ?? newRows[0];
    const byId = withId(entry) ?? rowWithoutId;
    if (byId !== undefined || (!ledger.hasWritten(entry) && !ledger.isForeign(entry))) return byId;
    // Format 1 kept too little to tell what else is the same.
    if (!known.has(entry, WORDS.exactId))
      return inPlace !== undefined && rows.hasFragileId(inPlace) ? inPlace : undefined;
    // Where the request holds the id, one plain id in place of another is other work.
    return withRequest(entry) ?? (known.hasFragileId(entry) ? withOtherCells : fragileWithOtherCells)(entry);
  };
  const edited = gone.filter((entry) => newRowLike(entry) !== undefined);
  const [goneEntry] = edited;
  return goneEntry === undefined
    ? fallback
    : { goneEntry, newRow: newRowLike(goneEntry) ?? 0, goneCount: edited.length };
}

/** Those that guard their rows: writes that are `ok` or in doubt, and the reads of an `ok` row that has no write. */
export function findChangedSteps(match: Match, prepared: PreparedRows, rowIndex: RowIndex): ChangedStep[] {
  const { ledger } = match;
  const names = prepared.steps.map(({ name }) => name);
  const changed: ChangedStep[] = [];
  match.entries.forEach((rowEntry, row) => {
    if (rowEntry === NONE || !ledger.steps.hasAny(rowEntry) || !isDone(ledger, rowEntry)) return;
    if (rowIndex.faults.has(row)) return;
    const hasWritten = ledger.hasWritten(rowEntry);
    const steps = prepared.stepsAt(row);
    for (const entry of ledger.steps.of(rowEntry)) {
      if (hasWritten ? !ledger.hasWritten(entry) : ledger.outcomeOf(entry) !== 'ok') continue;
      const identity = steps[names.indexOf(ledger.steps.nameOf(entry))]?.digest();
      if (identity !== undefined && identity !== ledger.steps.digestsOf(entry).identity)
        changed.push({ row, entry, identity });
    }
  });
  return changed;
}

/** A write is known by its step's name, so under another it would be made again. No option overrides this. */
export function refuseLostSteps(ledger: Ledger, names: readonly string[]): void {
  if (ledger.stepNames.every((name) => names.includes(name))) return;
  for (let entry = 0; entry < ledger.entryCount; entry++) {
    if (ledger.steps.rowOf(entry) === undefined || !ledger.hasWritten(entry)) continue;
    const name = ledger.steps.nameOf(entry);
    if (names.includes(name)) continue;
    throw new RatebatchError(
      `The job no longer has the step "${name}", whose write is ${ledger.isDoubtful(entry) ? 'in doubt' : 'done'} for row ` +
        `${ledger.rowNumberOf(entry)}. Under another name it would be done twice. Nothing was sent. Put the step back ` +
        'under that name; to have other rows pass it over, give it "if: \'false\'".',
      { code: 'step-removed', option: 'steps' },
    );
  }
}
