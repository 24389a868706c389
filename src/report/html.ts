import { createHash } from 'node:crypto';
import { plainText } from '../text/plain-text.js';
import { formatCount } from '../text/units.js';
import { renderCharts } from './charts.js';
import { html, Markup } from './markup.js';
import { planNextSteps } from './next-steps.js';
import { SCRIPT, STYLE } from './page-assets.js';
import { describeWarning, formatDate, remarksOn, verdictOf } from './phrases.js';
import type { Report } from './report.js';
import {
  causesTable,
  detailTables,
  figuresOf,
  problemRowsTable,
  type ReportTable,
  retriedRowsTable,
  settledTable,
  stepsTable,
  timeTable,
} from './tables.js';

/** The tables are cut by size as well as by rows, which keeps the page under 2 MB whatever they hold. */
const PROBLEM_ROWS = { rows: 5000, bytes: 1_000_000 };
const RETRIED_ROWS = { rows: 1000, bytes: 250_000 };
const OTHER_ROWS = { rows: 100, bytes: 60_000 };
const LONG_CELL = 32;
/** A longer table scrolls within its card. */
const ROWS_IN_VIEW = 20;
/** On a phone these get a line of their own. */
const PROSE_COLUMNS = new Set(['Cause', 'What happened']);
const SHOWN_OUTCOMES = ['ok', 'failed', 'invalid', 'unknown', 'skipped', 'pending'] as const;

/** One page that needs no network. `target` is the run folder, as the commands in it should name it. */
export function renderHtml(report: Report, target: string): string {
  const name = plainText(report.input || target);
  const charts = renderCharts(report);
  const details = [settledTable(report, OTHER_ROWS.rows), timeTable(report), ...detailTables(report, OTHER_ROWS.rows)];
  const policy = `default-src 'none'; style-src ${hashOf(STYLE)}; script-src ${hashOf(SCRIPT)}; base-uri 'none'; form-action 'none'`;
  return html`<!doctype html>
    <html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${name}: ratebatch report</title>
    <style>${new Markup(STYLE)}</style></head>
    <body><main>
    ${header(report, name)}
    ${warnings(report)}
    ${whatNext(report, target)}
    ${figures(report)}
    ${charts.length > 0 && html`<section aria-label="Charts over time">${charts}</section>`}
    ${section(stepsTable(report), OTHER_ROWS.bytes)}
    ${section(causesTable(report, OTHER_ROWS.rows), OTHER_ROWS.bytes)}
    ${section(problemRowsTable(report, PROBLEM_ROWS.rows), PROBLEM_ROWS.bytes, { searchable: true })}
    <div class="details">${details.map((table) => section(table, OTHER_ROWS.bytes))}</div>
    ${section(retriedRowsTable(report, RETRIED_ROWS.rows), RETRIED_ROWS.bytes, { searchable: true })}
    <footer>Made by ratebatch. Every row is in results.csv and results.ndjson, and these figures are in report.json.</footer>
    </main><script>${new Markup(SCRIPT)}</script></body></html>\n`.source;
}

function header(report: Report, name: string): Markup {
  const { rows, time } = report;
  const outcomes = SHOWN_OUTCOMES.filter((outcome) => rows[outcome] > 0);
  // One failure among a million must still show.
  const weightOf = (count: number): number => Math.max(count, rows.total / 150);
  const totalWeight = outcomes.reduce((total, outcome) => total + weightOf(rows[outcome]), 0);
  const toneOf = (outcome: string): string => (outcome === 'ok' && report.warnings.length > 0 ? 'warned' : outcome);
  let end = 0;
  const bars = outcomes.map((outcome) => {
    const width = (100 * weightOf(rows[outcome])) / totalWeight;
    end += width;
    return html`<rect class="${toneOf(outcome)}" x="${end - width}%" width="${width}%" height="100%"/>`;
  });
  const keys = outcomes.map(
    (outcome) => html`<span class="key ${toneOf(outcome)}">${formatCount(rows[outcome])} ${outcome}</span>`,
  );
  const started = time.startedAt ? ` · started ${formatDate(time.startedAt)}` : '';
  return html`<header><p class="soft">${name}${started}</p>
    <h1>${verdictOf(report)}</h1>
    <svg class="outcomes" aria-hidden="true">${bars}</svg><p class="keys">${keys}</p>
    <p class="why">${[report.heldBack.explanation, ...remarksOn(report)].join(' ')}</p></header>`;
}

function warnings(report: Report): Markup | false {
  const items = report.warnings.map((warning) => html`<li>${describeWarning(warning)}</li>`);
  return items.length > 0 && html`<section class="next warned"><h2>Warnings</h2><ul>${items}</ul></section>`;
}

function whatNext(report: Report, target: string): Markup | false {
  const items = planNextSteps(report, target).map(
    ({ text, command, isChoice }) =>
      html`<li${isChoice && html` class="choice"`}>${text} ${command && code(command)}</li>`,
  );
  return items.length > 0 && html`<section class="next"><h2>What to do next</h2><ul>${items}</ul></section>`;
}

/** A line may break between words, but not at the hyphens of a flag. */
function code(command: string): Markup {
  return html`<code>${command.split(' ').map((word, at) => html`${at > 0 && ' '}<span>${word}</span>`)}</code>`;
}

function figures(report: Report): Markup {
  const cards = figuresOf(report).map(
    ({ label, value, detail, flagged }) => html`<div${flagged && html` class="flagged"`}>
      <dt>${label}</dt><dd class="value">${value}</dd><dd class="soft">${detail}</dd></div>`,
  );
  return html`<dl class="figures">${cards}</dl>`;
}

function section(table: ReportTable, maxBytes: number, { searchable = false } = {}): Markup | false {
  const { title, columns, total } = table;
  if (table.rows.length === 0) return false;
  const classOf = (cell: string, at: number, isHead = false): Markup | false => {
    if (table.figures.includes(columns[at] ?? '')) return html` class="n"`;
    if (columns[at] === 'Outcome' && !isHead) return html` class="${cell}"`;
    if (columns[at] === 'URL') return html` class="prose url"`;
    if (PROSE_COLUMNS.has(columns[at] ?? '')) return html` class="prose"`;
    return cell.length > LONG_CELL && html` class="long"`;
  };
  const rows: Markup[] = [];
  let bytes = 0;
  for (const cells of table.rows) {
    const row = html`<tr>${cells.map((cell, at) => html`<td${classOf(cell, at)}>${cell}</td>`)}</tr>`;
    bytes += Buffer.byteLength(row.source);
    if (bytes > maxBytes) break;
    rows.push(row);
  }
  const isTall = rows.length > ROWS_IN_VIEW;
  const search = html`<div class="search" hidden>
    <input type="search" placeholder="Search these rows" aria-label="Search: ${title}"><output class="soft"></output></div>`;
  return html`<section><h2>${title}${(searchable || isTall) && html` <span class="soft">${formatCount(total)}</span>`}</h2>${searchable && search}
    <div class="scroll${isTall && ' tall'}" tabindex="0" role="region" aria-label="${title}"><table>
    <thead><tr>${columns.map((column, at) => html`<th${classOf(column, at, true)}>${column}</th>`)}</tr></thead>
    <tbody>${rows}</tbody></table></div>
    ${total > rows.length && html`<p class="soft">${formatCount(total - rows.length)} more are left out of this page.</p>`}
    </section>`;
}

function hashOf(source: string): string {
  return `'sha256-${createHash('sha256').update(source).digest('base64')}'`;
}
