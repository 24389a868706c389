import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as breathe } from 'node:timers/promises';
import type { Journal } from '../journal/journal.js';
import { renderHtml } from '../report/html.js';
import type { Report } from '../report/report.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { DraftFile } from './draft-file.js';
import { addedCells, type ResultOptions, resultOf, writeJsonLine } from './result.js';
import { BYTE_ORDER_MARK, csvLine } from './spreadsheet.js';

const ADDED_COLUMNS = ['_outcome', '_status', '_attempts', '_error'];
const EXCERPTS = ['failed', 'unknown'] as const;
/** So that a second Ctrl-C is heard. */
const ROWS_PER_BREATH = 20_000;

export interface Results {
  readonly folder: string;
  readonly journal: Journal;
  readonly report: Report;
  readonly prepared: PreparedRows;
}

/** What was looked for in every row and found in none, as a mistyped path would have it. */
export interface Blanks {
  /** By name. */
  readonly picks: readonly string[];
  readonly nextPage: boolean;
}

/** Writes every file of the run folder anew. None replaces its old self until all are whole. */
export async function writeResultFiles(
  { folder, journal, report, prepared }: Results,
  options: ResultOptions,
): Promise<Blanks> {
  let blanks: Blanks;
  const drafts = new Map<string, DraftFile>();
  const open = (name: string): DraftFile => {
    const draft = new DraftFile(join(folder, name));
    drafts.set(name, draft);
    return draft;
  };
  try {
    blanks = await writeRows(open('results.ndjson'), open('results.csv'), journal, prepared, options);
    for (const outcome of EXCERPTS) {
      if (report.rows[outcome] === 0) continue;
      const { write } = open(`${outcome}.${prepared.table.extension}`);
      for (const piece of prepared.table.excerpt(rowsWith(outcome, journal))) write(piece);
    }
    open('report.json').write(`${JSON.stringify(report, null, 2)}\n`);
    open('report.html').write(renderHtml(report, folder));
    for (const draft of drafts.values()) draft.flush();
  } catch (error) {
    for (const draft of drafts.values()) draft.discard();
    throw error;
  }
  for (const draft of drafts.values()) draft.publish();
  for (const name of readdirSync(folder)) {
    if (/^(failed|unknown)\.[a-z]+$/.test(name) && !drafts.has(name)) rmSync(join(folder, name));
  }
  journal.append({ type: 'results' });
  return blanks;
}

async function writeRows(
  ndjson: DraftFile,
  csv: DraftFile,
  journal: Journal,
  prepared: PreparedRows,
  options: ResultOptions,
): Promise<Blanks> {
  let blank = options.picks.map((_, at) => at);
  let hasList = false;
  let foundNext = false;
  const { ledger } = journal;
  const { columns } = prepared.table;
  // A spreadsheet that saved with semicolons expects them back.
  const delimiter = prepared.table.delimiter === ';' ? ';' : ',';
  csv.write(
    BYTE_ORDER_MARK + csvLine([...columns, ...ADDED_COLUMNS, ...options.picks.map(({ name }) => name)], delimiter),
  );
  for (let row = 0; row < ledger.layout.length; row++) {
    if (row % ROWS_PER_BREATH === ROWS_PER_BREATH - 1) await breathe();
    const entry = ledger.layout[row] ?? 0;
    if (ledger.isForeign(entry)) continue;
    const result = resultOf(journal, row, prepared.shownAt(row), options);
    writeJsonLine(result, options, ndjson.write);
    csv.write(csvLine([...result.shown.cells, ...addedCells(result)], delimiter));
    if (blank.length > 0) blank = blank.filter((at) => result.picks[at] === 'null');
    const { pages, outcome, reply } = result.state;
    hasList ||= pages !== undefined;
    // The next page was found if it was asked for, or if the list was failed or cut to keep from following it.
    foundNext ||= ledger.hasEarlierPage(entry) || (pages === 1 && (outcome !== 'ok' || reply?.truncated === true));
  }
  const picks = options.picks.filter((_, at) => blank.includes(at)).map(({ name }) => name);
  return { picks, nextPage: hasList && !foundNext };
}

function* rowsWith(outcome: (typeof EXCERPTS)[number], { ledger }: Journal): Iterable<number> {
  for (let row = 0; row < ledger.layout.length; row++) {
    const entry = ledger.layout[row] ?? 0;
    if (ledger.outcomeOf(entry) === outcome && !ledger.isForeign(entry)) yield row;
  }
}
