import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as yieldToEvents } from 'node:timers/promises';
import type { Journal } from '../journal/journal.js';
import type { Ledger } from '../journal/ledger.js';
import type { Outcome, Stop } from '../journal/records.js';
import { renderHtml } from '../report/html.js';
import type { Report } from '../report/report.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { textOfValue } from '../text/json-text.js';
import { BYTE_ORDER_MARK, csvLine } from '../text/spreadsheet.js';
import { DraftFiles } from './draft-files.js';
import { ItemTable } from './items.js';
import { extractionsOf, type Result, type ResultOptions, ResultReader } from './result.js';
import { ResultChecks } from './result-checks.js';

const ADDED_COLUMNS = ['_outcome', '_status', '_attempts', '_error'];
/** The files that only some runs have. One that is left from an earlier invocation is removed. */
const OPTIONAL_FILE = /^((failed|unknown)\.[a-z]+|items\.(csv|ndjson))$/;
/** So that a second Ctrl-C is heard, and a program that uses the library goes on working. */
const ROWS_PER_TURN = 2000;

export interface FinishedBatch {
  readonly folder: string;
  /** As commands in the report name it. A page that is passed on should not tell where it was made. */
  readonly shownFolder: string;
  readonly journal: Journal;
  readonly report: Report;
  readonly prepared: PreparedRows;
}

export interface Written {
  /** With the warnings that the writing brought to light. */
  readonly report: Report;
  /** How many lines the item files have, if there are any. */
  readonly itemCount: number | undefined;
  /** A file could not be replaced. */
  readonly failure: Stop | undefined;
}

/** Writes every file of the run folder anew. None replaces its old self until all are whole. */
export async function writeResultFiles(batch: FinishedBatch, options: ResultOptions): Promise<Written> {
  const { folder, journal, prepared } = batch;
  const results = new ResultReader(journal, prepared, options);
  const checks = new ResultChecks(results.pickNames, journal.ledger);
  const lists = extractionsOf(options).filter(({ items }) => items);
  const items = lists.length > 0 ? new ItemTable(results, lists) : undefined;
  const drafts = new DraftFiles(folder);
  // A spreadsheet that saved with semicolons expects them back.
  const delimiter = prepared.table.delimiter === ';' ? ';' : ',';
  const openCsv = (name: string, heading: readonly string[]): ((cells: readonly string[]) => void) => {
    const write = drafts.open(name);
    write(BYTE_ORDER_MARK + csvLine(heading, delimiter));
    return (cells) => write(csvLine(cells, delimiter));
  };
  try {
    const showsSettled = batch.report.settled.total > 0;
    const added = [...ADDED_COLUMNS, ...results.pickNames, ...(showsSettled ? ['_settled'] : [])];
    const writeCsv = openCsv('results.csv', [...prepared.columns(), ...added]);
    const writeJson = drafts.open('results.ndjson');
    const writeItem = items && drafts.open('items.ndjson');
    await forEachRow(journal.ledger, (index) => {
      const result = results.at(index);
      results.writeJsonLine(result, writeJson);
      writeCsv(csvCells(result, showsSettled));
      checks.take(result);
      if (writeItem) items.writeJsonLines(result, writeItem, checks.tally);
    });
    if (items) {
      const write = openCsv('items.csv', items.heading(prepared.columns()));
      await forEachRow(journal.ledger, (index) => {
        for (const cells of items.csvRows(results.at(index))) write(cells);
      });
    }
    for (const outcome of ['failed', 'unknown'] as const) {
      if (batch.report.rows[outcome] === 0) continue;
      const write = drafts.open(`${outcome}.${prepared.table.extension}`);
      for (const piece of prepared.excerpt(rowsWith(outcome, journal.ledger))) write(piece);
    }
    const warnings = checks.warnings();
    const others = batch.report.warnings.filter(({ code }) => !ResultChecks.CODES.includes(code));
    const report = { ...batch.report, warnings: [...others, ...warnings] };
    drafts.open('report.json')(`${JSON.stringify(report, null, 2)}\n`);
    drafts.open('report.html')(renderHtml(report, batch.shownFolder));
    const held = drafts.publish();
    for (const name of readdirSync(folder)) {
      if (OPTIONAL_FILE.test(name) && !drafts.has(name)) rmSync(join(folder, name));
    }
    if (held.length === 0) journal.append({ type: 'results', warnings: warnings.length > 0 ? warnings : undefined });
    return { report, itemCount: items?.count, failure: held.length > 0 ? heldOpen(held, folder) : undefined };
  } finally {
    drafts.discard();
  }
}

async function forEachRow(ledger: Ledger, visit: (index: number) => void): Promise<void> {
  for (let index = 0; index < ledger.layout.length; index++) {
    if (index % ROWS_PER_TURN === ROWS_PER_TURN - 1) await yieldToEvents();
    if (!ledger.isForeign(ledger.layout[index] ?? 0)) visit(index);
  }
}

function csvCells({ row, shown, state, picks }: Result, showsSettled: boolean): string[] {
  const { outcome, reply, attempts, error, settled } = state;
  const words = error ? `${outcome === 'unknown' ? `row ${row} is in doubt: ` : ''}${error.message}` : '';
  const cells = [...shown.cells, outcome, `${reply?.status ?? ''}`, `${attempts}`, words];
  for (const json of picks) cells.push(textOfValue(json ?? 'null'));
  if (showsSettled) cells.push(settled?.by ?? '');
  return cells;
}

function* rowsWith(outcome: Outcome, ledger: Ledger): Iterable<number> {
  for (const [index, entry] of ledger.layout.entries()) {
    if (ledger.outcomeOf(entry) === outcome && !ledger.isForeign(entry)) yield index;
  }
}

function heldOpen(names: readonly string[], folder: string): Stop {
  const cause = `${names.join(' and ')} in ${folder} could not be replaced, as when a spreadsheet has it open, and is out of date`;
  return { reason: 'output', message: `${cause}. Nothing is lost: close it, then resume with --max-rows 0.` };
}
