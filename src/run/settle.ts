import { dirname } from 'node:path';
import { RatebatchError } from '../errors.js';
import { type Input, openInput } from '../input/input.js';
import type { Ledger } from '../journal/ledger.js';
import { settlementRecords } from '../journal/settlement.js';
import type { Flags, FlagsOf } from '../options/flags.js';
import { savedFlags } from '../options/saved-flags.js';
import { readSettings, type Settings } from '../options/settings.js';
import type { SETTLE_OPTIONS } from '../options/table.js';
import { writeResultFiles } from '../output/result-files.js';
import { entriesWithId } from '../plan/ids.js';
import { openRows } from '../request/open-rows.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { plainText } from '../text/plain-text.js';
import { type Context, nearPath, refusing } from './context.js';
import { existingFolder, type OpenFolder, openFolder } from './folders.js';
import { isCopy, locateInput, stampOf } from './input.js';
import { type JobTarget, readJob, withJobFile } from './job.js';

/** What the user found out. */
export type Findings = FlagsOf<typeof SETTLE_OPTIONS>;

export interface Settlement {
  /** Its number in the file, from 1. */
  readonly row: number;
  readonly outcome: 'ok' | 'pending';
  /** The step that was in doubt. */
  readonly step: string | undefined;
  /** Its cells, or else its URL, to know it by. */
  readonly description: string;
}

interface SavedRows {
  readonly input: Input;
  readonly prepared: PreparedRows;
  readonly settings: Settings;
}

/** Records what became of unknown rows, and brings the result files up to date. */
export function settle(target: JobTarget, flags: Flags, findings: Findings, context: Context): Promise<Settlement[]> {
  return refusing(context, async () => {
    if (!Object.values(findings).some((list) => list.length > 0)) {
      throw refusal('Say what you found: --done ROWS, --not-done ROWS, --done-id ID or --not-done-id ID.');
    }
    const opened = await openFolder(existingFolder(await readJob(target, flags, context), context), false, context);
    let saved: SavedRows | undefined;
    try {
      saved = await openSavedRows(opened, context);
      return await record(opened, saved, findings, context);
    } finally {
      saved?.input.close();
      opened.folder.close();
    }
  });
}

async function record(
  opened: OpenFolder,
  saved: SavedRows | undefined,
  findings: Findings,
  context: Context,
): Promise<Settlement[]> {
  const { journal, path } = opened.folder;
  const { ledger } = journal;
  const resume = `ratebatch resume ${nearPath(path, context)}`;
  const [done, notDone] = rowsMeant(findings, ledger, resume);
  const entryOf = (index: number): number => ledger.layout[index] ?? 0;
  const describe = (index: number, outcome: Settlement['outcome']): Settlement => {
    const { step, url = '' } = journal.stateOf(entryOf(index));
    const description = plainText(saved?.prepared.shownAt(index).cells.join(', ') ?? url);
    return { row: ledger.rowNumberAt(index), outcome, step, description };
  };
  const settled = [
    ...done.map((index) => describe(index, 'ok')),
    ...notDone.map((index) => describe(index, 'pending')),
  ];
  const records = settlementRecords(ledger, done.map(entryOf), notDone.map(entryOf), context.clock.wallMs());
  for (const one of records) journal.append(one);
  await journal.log.sync();
  if (journal.log.failure) throw journal.log.failure;
  if (saved && !context.openFolder) {
    const report = opened.recorder.report(journal, false);
    const { failure } = await writeResultFiles(
      { folder: path, shownFolder: nearPath(path, context), journal, report, prepared: saved.prepared },
      saved.settings,
    );
    if (failure)
      throw new RatebatchError(`The rows are settled, but the results are not up to date. ${failure.message}`);
  }
  if (ledger.counts().pending > 0) context.say(`To send what is pending: ${resume}`);
  else if (!saved) context.say(`To bring the results up to date: ${resume}`);
  return settled;
}

/** The indexes of the rows that are done, and of those that are not. All of them are `unknown`. */
function rowsMeant(findings: Findings, ledger: Ledger, resume: string): [number[], number[]] {
  const outcomeAt = (index: number): string => ledger.outcomeOf(ledger.layout[index] ?? 0);
  const unknown = [...ledger.layout.keys()].filter((index) => outcomeAt(index) === 'unknown');
  const unknownByNumber = new Map(unknown.map((index) => [ledger.rowNumberAt(index), index]));

  const byNumber = (number: number): number => {
    const index = unknownByNumber.get(number) ?? ledger.layout.findIndex((_, at) => ledger.rowNumberAt(at) === number);
    if (index < 0)
      throw refusal(`There is no row ${number}: the last is ${ledger.rowNumberAt(ledger.layout.length - 1)}.`);
    if (outcomeAt(index) !== 'unknown') throw refusal(`Row ${number} is ${outcomeAt(index)}, not unknown.`);
    if ((ledger.resultsLayout ?? ledger.layout)[index] !== ledger.layout[index]) {
      throw refusal(
        'The file has been edited since the last results, so its row numbers have moved. ' +
          `Bring the results up to date first: ${resume} --max-rows 0.`,
      );
    }
    return index;
  };
  const known = ledger.takeFingerprints();
  const unknownEntries = unknown.map((index) => ledger.layout[index] ?? 0);
  const byId = (id: string): number => {
    const [index, other] = entriesWithId(id.trim(), known, unknownEntries).map((entry) => ledger.rowIndexOf(entry));
    if (index === undefined)
      throw refusal(`No unknown row has the id "${plainText(id)}". An id comes from --id, or the column "id".`);
    if (other !== undefined) throw refusal(`Several unknown rows have the id "${plainText(id)}". Name them by number.`);
    return index;
  };
  const named = (
    lists: readonly string[] = [],
    ids: readonly string[] = [],
  ): { indexes: Set<number>; isAll: boolean } => {
    const parts = lists.flatMap((list) => list.split(',')).map((part) => part.trim());
    const indexes = new Set(ids.map(byId));
    for (const part of parts) if (part !== 'all') for (const number of numbersIn(part)) indexes.add(byNumber(number));
    return { indexes, isAll: parts.includes('all') };
  };

  const done = named(findings.done, findings.doneId);
  const notDone = named(findings.notDone, findings.notDoneId);
  // Beside a list of rows, `all` means all the others.
  const [doneRows, notDoneRows] = [
    unknown.filter((index) => done.indexes.has(index) || (done.isAll && !notDone.indexes.has(index))),
    unknown.filter((index) => notDone.indexes.has(index) || (notDone.isAll && !done.indexes.has(index))),
  ];
  const notDoneSet = new Set(notDoneRows);
  const both = doneRows.find((index) => notDoneSet.has(index));
  if (both !== undefined) throw refusal(`Row ${ledger.rowNumberAt(both)} is in both --done and --not-done.`);
  return [doneRows, notDoneRows];
}

/** `7`, or `7-9`. */
function* numbersIn(part: string): Generator<number> {
  const [, first = 0, last = first] = /^(\d+)\s*(?:-\s*(\d+))?$/.exec(part) ?? [];
  if (Number(first) < 1 || Number(first) > Number(last)) {
    throw refusal(`"${plainText(part)}" names no rows. Write all, or numbers like 3,7-9.`);
  }
  for (let number = Number(first); number <= Number(last); number++) yield number;
}

function refusal(problem: string): RatebatchError {
  return new RatebatchError(`${problem} Nothing was changed.`, { code: 'bad-rows' });
}

/** Needs no credentials, but does need the input as it was. Gives nothing if that is not at hand. */
async function openSavedRows({ folder }: OpenFolder, context: Context): Promise<SavedRows | undefined> {
  const { lastStart: start, layout } = folder.journal.ledger;
  const path = start && locateInput(folder.path, start.input);
  if (!start || !path || !(isCopy(start.input.path) || stampOf(path) === start.input.stamp)) return undefined;
  let input: Input | undefined;
  try {
    const settings = readSettings((await withJobFile(savedFlags(start), true)).flags, context.env);
    input = await openInput(path, settings);
    const options = {
      ...settings.flags,
      cwd: context.cwd,
      inputFolder: settings.flags.relativeTo?.input ?? dirname(path),
      withoutCredentials: true,
    };
    const prepared = await openRows(input, options, {});
    let rowCount = 0;
    for (const _ of prepared.check()) rowCount += 1;
    if (rowCount === layout.length) return { input, prepared, settings };
  } catch (error) {
    // Settling needs only the journal, and the next resume will name whatever is wrong here.
    if (!(error instanceof RatebatchError)) throw error;
  }
  input?.close();
  return undefined;
}
