import { dirname } from 'node:path';
import { RatebatchError } from '../errors.js';
import { type Input, openInput } from '../input/input.js';
import type { Ledger } from '../journal/ledger.js';
import { settlementAnswers } from '../journal/settlement.js';
import type { Flags } from '../options/flags.js';
import { readSettings, type Settings } from '../options/settings.js';
import { writeResultFiles } from '../output/result-files.js';
import { openRows } from '../request/open-rows.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { plainText } from '../text/plain-text.js';
import { type Context, nearPath, refusing } from './context.js';
import { existingFolder, type OpenFolder, openFolder } from './folders.js';
import { isCopy, locateInput, stampOf } from './input.js';
import { readJob, type Target, withJobFile } from './job.js';

interface Verdicts {
  readonly done?: readonly string[];
  readonly notDone?: readonly string[];
}

interface SavedRows {
  readonly input: Input;
  readonly prepared: PreparedRows;
  readonly settings: Settings;
}

/** Records what the user found out about unknown rows. Gives a line for each. */
export function settle(target: Target, flags: Flags, verdicts: Verdicts, context: Context): Promise<string> {
  return refusing(context, async () =>
    settleIn(existingFolder(await readJob(target, flags, context), context), verdicts, context),
  );
}

async function settleIn(folderPath: string, { done = [], notDone = [] }: Verdicts, context: Context): Promise<string> {
  if (done.length + notDone.length === 0)
    throw new RatebatchError('Say what you found: --done ROWS, --not-done ROWS, or both.');
  const opened = await openFolder(folderPath, false, context);
  const { journal, path } = opened.folder;
  const { ledger } = journal;
  let saved: SavedRows | undefined;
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

    saved = await openSavedRows(opened, context);
    const echoes = [...doneRows, ...notDoneRows].map((row) => {
      const words = saved?.prepared.shownAt(row).cells.join(', ') ?? journal.stateOf(ledger.layout[row] ?? 0).url ?? '';
      return `row ${row + 1}: unknown -> ${notDoneSet.has(row) ? 'pending' : 'ok'}  ${plainText(words)}\n`;
    });
    const entriesOf = (rows: readonly number[]): number[] => rows.map((row) => ledger.layout[row] ?? 0);
    const answers = settlementAnswers(ledger, entriesOf(doneRows), entriesOf(notDoneRows));
    journal.append({ type: 'answers', atMs: context.clock.wallMs(), answers });
    await journal.log.sync();
    if (journal.log.failure) throw journal.log.failure;
    if (saved) {
      const report = opened.recorder.report(journal, false);
      await writeResultFiles({ folder: path, journal, report, prepared: saved.prepared }, saved.settings);
    }
    if (notDoneRows.length > 0 || !saved) {
      context.say(
        `To ${notDoneRows.length > 0 ? 'send what is pending' : 'bring the results up to date'}: ratebatch resume ${nearPath(path, context)}`,
      );
    }
    return echoes.join('') || 'No row is unknown.\n';
  } finally {
    saved?.input.close();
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
async function openSavedRows({ folder }: OpenFolder, context: Context): Promise<SavedRows | undefined> {
  const { lastStart: start, layout } = folder.journal.ledger;
  const path = start && locateInput(folder.path, start.input);
  if (!start || !path || !(isCopy(start.input.path) || stampOf(path) === start.input.stamp)) return undefined;
  let input: Input | undefined;
  try {
    const settings = readSettings((await withJobFile(start.options, true)).flags, context.env);
    input = await openInput(path, settings);
    const prepared = await openRows(
      input,
      { ...settings.flags, inputFolder: dirname(path), withoutCredentials: true },
      {},
    );
    let rowCount = 0;
    for (const _ of prepared.check()) rowCount += 1;
    if (rowCount === layout.length) return { input, prepared, settings };
  } catch (error) {
    // The verdicts need only the journal, and the next resume will name whatever is wrong here.
    if (!(error instanceof RatebatchError)) throw error;
  }
  input?.close();
  return undefined;
}
