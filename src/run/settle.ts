import { systemClock } from '../clock.js';
import { RatebatchError } from '../errors.js';
import type { Ledger } from '../journal/ledger.js';
import type { Answer } from '../journal/records.js';
import { findRunFolder } from '../journal/run-folder.js';
import { loadSettings } from '../options/saved-flags.js';
import type { Settings } from '../options/settings.js';
import { writeResultFiles } from '../output/result-files.js';
import { openRows } from '../request/open-rows.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { plainText } from '../text/plain-text.js';
import { type OpenFolder, openFolder } from './batch.js';
import { isCopy, locateInput, stampOf } from './input.js';

interface Verdicts {
  readonly done?: readonly string[];
  readonly notDone?: readonly string[];
}

interface SavedJobs {
  readonly prepared: PreparedRows;
  readonly settings: Settings;
}

export async function settle(target: string, { done = [], notDone = [] }: Verdicts): Promise<void> {
  if (done.length + notDone.length === 0)
    throw new RatebatchError('Say what you found: --done ROWS, --not-done ROWS, or both.');
  const opened = await openFolder(findRunFolder(target), false);
  const { journal, path } = opened.folder;
  const { ledger } = journal;
  let saved: SavedJobs | undefined;
  try {
    const moved = (row: number): boolean => (ledger.resultsLayout ?? ledger.layout)[row] !== ledger.layout[row];
    // Beside a list of rows, `all` means all the others.
    const rowsFor = (own: readonly string[], other: readonly string[]): number[] => {
      const others = new Set(own.includes('all') && !other.includes('all') ? rowsNamed(other, ledger) : []);
      return rowsNamed(own, ledger).filter((row) => !others.has(row));
    };
    const [doneRows, notDoneRows] = [rowsFor(done, notDone), rowsFor(notDone, done)];
    if ([...done, ...notDone].some((list) => list !== 'all') && [...doneRows, ...notDoneRows].some(moved)) {
      throw new RatebatchError(
        `The file has been edited since the last results, so its row numbers have moved. Bring them up to date first: ratebatch resume ${path} --max-rows 0`,
      );
    }
    const notDoneSet = new Set(notDoneRows);
    const both = doneRows.find((row) => notDoneSet.has(row));
    if (both !== undefined)
      throw new RatebatchError(`Row ${both + 1} is in both --done and --not-done. Nothing was changed.`);

    saved = await openSavedJobs(opened);
    const echoes = [...doneRows, ...notDoneRows].map((row) => {
      const words = saved?.prepared.shownAt(row).cells.join(', ') ?? journal.stateOf(ledger.layout[row] ?? 0).url ?? '';
      return `row ${row + 1}: unknown -> ${notDoneSet.has(row) ? 'pending' : 'ok'}  ${plainText(words)}\n`;
    });
    const answerFor = (rows: number[], outcome: Answer['outcome']): Answer => ({
      entries: rows.map((row) => ledger.layout[row] ?? 0),
      outcome,
    });
    const answers = [answerFor(doneRows, 'ok'), answerFor(notDoneRows, 'pending')];
    journal.append({ type: 'answers', atMs: systemClock.wallMs(), answers, settled: true });
    await journal.log.sync();
    if (journal.log.failure) throw journal.log.failure;
    process.stdout.write(echoes.join('') || 'No row is unknown.\n');
    if (saved) {
      const report = opened.recorder.report(journal, false);
      await writeResultFiles({ folder: path, journal, report, prepared: saved.prepared }, saved.settings);
    }
    if (notDoneRows.length > 0 || !saved) {
      process.stderr.write(
        `To ${notDoneRows.length > 0 ? 'send what is pending' : 'bring the results up to date'}: ratebatch resume ${path}\n`,
      );
    }
  } finally {
    saved?.prepared.table.close();
    opened.folder.close();
  }
}

/** Rows counted from 0, all of them `unknown`. */
function rowsNamed(lists: readonly string[], ledger: Ledger): number[] {
  const { layout } = ledger;
  const outcomeOf = (row: number): string => ledger.outcomeOf(layout[row] ?? 0);
  const rows = new Set<number>();
  for (const part of lists.flatMap((list) => list.split(','))) {
    const isAll = part.trim() === 'all';
    const [, first = isAll ? 1 : 0, last = isAll ? layout.length : first] =
      /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part) ?? [];
    if (Number(first) < 1 || Number(first) > Number(last))
      throw new RatebatchError(`"${part}" names no rows. Write all, or numbers like 3,7-9.`);
    if (Number(last) > layout.length)
      throw new RatebatchError(`There is no row ${last}: the last is ${layout.length}. Nothing was changed.`);
    for (let row = Number(first) - 1; row < Number(last); row++) {
      if (outcomeOf(row) === 'unknown') rows.add(row);
      else if (!isAll)
        throw new RatebatchError(`Row ${row + 1} is ${outcomeOf(row)}, not unknown. Nothing was changed.`);
    }
  }
  return [...rows];
}

/** Needs no credentials, but does need the file as it was. Gives nothing if that is not at hand. */
async function openSavedJobs({ folder }: OpenFolder): Promise<SavedJobs | undefined> {
  const { lastStart: start, layout } = folder.journal.ledger;
  const path = start && locateInput(folder.path, start.input);
  if (!start || !path || !(isCopy(start.input.path) || stampOf(path) === start.input.stamp)) return undefined;
  let prepared: PreparedRows | undefined;
  try {
    const settings = await loadSettings(start.options, { remembered: true });
    prepared = openRows(path, { ...settings.flags, withoutCredentials: true }, {});
    let rowCount = 0;
    for (const _ of prepared.check()) rowCount += 1;
    if (rowCount === layout.length) return { prepared, settings };
  } catch (error) {
    // The verdicts need only the journal, and the next resume will name whatever is wrong here.
    if (!(error instanceof RatebatchError)) throw error;
  }
  prepared?.table.close();
  return undefined;
}
