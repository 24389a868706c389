import { plainText } from '../text/plain-text.js';
import { formatCount } from '../text/units.js';
import { nextSteps } from './next-steps.js';
import { describeWarning, remarksOn, verdictOf } from './phrases.js';
import type { Report } from './report.js';
import {
  causesTable,
  detailTables,
  figuresOf,
  type ReportTable,
  retriedRowsTable,
  settledTable,
  stepsTable,
  timeTable,
} from './tables.js';

const MAX_ROWS = 20;

/** The report for a terminal. `target` is the run folder, as the commands in it should name it. */
export function renderText(report: Report, target: string): string {
  const steps = nextSteps(report, target);
  const figures = figuresOf(report).map(({ label, value, detail }) => [label, value, detail]);
  const tables = [
    stepsTable(report),
    causesTable(report, MAX_ROWS),
    settledTable(report, MAX_ROWS),
    timeTable(report),
    ...detailTables(report, MAX_ROWS),
    retriedRowsTable(report, MAX_ROWS),
  ];
  const paragraphs = [
    [`${plainText(report.input || target)}: ${verdictOf(report)}`, report.heldBack.explanation, ...remarksOn(report)],
    report.warnings.map((warning) => `Warning: ${describeWarning(warning)}`),
    steps.length > 0 ? ['What to do next', ...steps.map((step) => `  ${step}`)] : [],
    aligned(figures, (column) => column === 1),
    ...tables.map(linesOf),
  ];
  return paragraphs
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n');
}

function linesOf({ title, columns, figures, rows, total }: ReportTable): string[] {
  if (rows.length === 0) return [];
  const lines = aligned([columns, ...rows], (column) => figures.includes(columns[column] ?? ''));
  const more = total > rows.length ? [`  and ${formatCount(total - rows.length)} more; see --format json`] : [];
  return [title, ...lines, ...more];
}

function aligned(rows: readonly (readonly string[])[], isFigure: (column: number) => boolean): string[] {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  const pad = (cell: string, column: number): string =>
    isFigure(column) ? cell.padStart(widths[column] ?? 0) : cell.padEnd(widths[column] ?? 0);
  return rows.map((row) => `  ${row.map(pad).join('  ')}`.trimEnd());
}
