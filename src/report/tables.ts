import { STATUS_CODES } from 'node:http';
import { plainText } from '../text/plain-text.js';
import { counted, formatCount, formatDuration } from '../text/units.js';
import { WAIT_SOURCES } from '../waits.js';
import { describeProblem, formatAmount, formatDate, formatShare, formatSum } from './phrases.js';
import type { Counts, Limit, Report, ShownAttempt } from './report.js';
import { WAIT_TRAITS } from './wait-traits.js';

// The text and the page show the same figures in the same words, and differ only in how they lay these out.

export interface ReportTable {
  readonly title: string;
  readonly columns: readonly string[];
  /** The columns that hold figures. */
  readonly figures: readonly string[];
  readonly rows: readonly (readonly string[])[];
  /** How many rows there are, with those left out. */
  readonly total: number;
}

export interface Figure {
  readonly label: string;
  readonly value: string;
  readonly detail: string;
  readonly flagged?: boolean;
}

export function figuresOf({ requests, time, waits, latencyMs, savings, retriedRows, sums }: Report): Figure[] {
  const rate = formatAmount((requests.sent * 1000) / Math.max(1, time.runningMs));
  const unsent = requests.unsent > 0 ? `; ${formatCount(requests.unsent)} more could not be sent` : '';
  const over = time.invocations > 1 ? `, over ${time.invocations} invocations` : '';
  const figures: Figure[] = [
    {
      label: 'Time',
      value: formatDuration(time.runningMs),
      detail: `${formatDuration(waits.totalMs)} of it held back${over}`,
    },
    { label: 'Requests', value: formatCount(requests.sent), detail: `${rate} a second${unsent}` },
    {
      label: 'Retries',
      value: formatCount(requests.retried),
      detail: retriedRows.total > 0 ? `for ${counted(retriedRows.total, 'row')}` : '',
    },
    {
      label: 'Throttled',
      value: formatCount(requests.throttled),
      detail: `${formatShare(requests.throttledShare)} of requests${requests.throttledTooOften ? ', above the 1% mark' : ''}`,
      flagged: requests.throttledTooOften,
    },
  ];
  if (latencyMs) {
    const [p50 = '', p90, p99] = [latencyMs.p50, latencyMs.p90, latencyMs.p99].map(formatDuration);
    figures.push({ label: 'Median latency', value: p50, detail: `p90 ${p90}, p99 ${p99}` });
  }
  if (savings.total > 0 || savings.cacheLookups > 0) {
    const { cache, revalidated, dedupe, batch, cacheHitRate } = savings;
    const ways = Object.entries({ 'by --cache': cache, 'by --dedupe': dedupe, 'by --batch': batch })
      .filter(([, count]) => count > 0)
      .map(([way, count]) => `${formatCount(count)} ${way}`);
    if (cacheHitRate !== null) {
      const including = revalidated > 0 ? ` with ${formatCount(revalidated)} revalidated` : '';
      ways.push(`cache hit rate ${formatShare(cacheHitRate)}${including}`);
    }
    figures.push({ label: 'Requests saved', value: formatCount(savings.total), detail: ways.join(', ') });
  }
  const totals = Object.entries(sums).map(([name, sum]) => ({
    label: `Total ${plainText(name)}`,
    value: formatSum(sum),
    detail: '',
  }));
  return [...figures, ...totals];
}

export function causesTable({ causes }: Report, maxRows: number): ReportTable {
  return table('Causes', ['Rows', 'Outcome', 'Such as', 'Cause'], ['Rows'], causes, maxRows, (cause) => [
    formatCount(cause.rows),
    cause.outcome,
    `${cause.rows === 1 ? 'row' : 'rows'} ${cause.exampleRows.join(', ')}`,
    `${describeProblem(cause)}${cause.mixed && cause.rows > 1 ? ' (and other messages)' : ''}`,
  ]);
}

export function stepsTable({ steps }: Report): ReportTable {
  const figures = ['Ok', 'Passed over', 'Pending', 'Failed', 'Unknown'];
  return table(
    'Steps',
    ['Step', ...figures],
    figures,
    steps,
    steps.length,
    ({ name, ok, passedOver, pending, failed, unknown }) => [
      name,
      ...[ok, passedOver, pending, failed, unknown].map(formatCount),
    ],
  );
}

export function settledTable({ settled }: Report, maxRows: number): ReportTable {
  const listed = table(
    'Settled rows',
    ['Row', 'Outcome', 'Settled', 'When'],
    ['Row'],
    settled.listed,
    maxRows,
    (row) => [String(row.row), row.outcome, row.by === 'user' ? 'by you' : 'by verifying', formatDate(row.at)],
  );
  return { ...listed, total: settled.total };
}

export function problemRowsTable({ problemRows }: Report, maxRows: number): ReportTable {
  const columns = ['Row', 'Outcome', 'Attempts', 'Cause', 'URL'];
  const listed = table('Rows that are not ok', columns, ['Row', 'Attempts'], problemRows.listed, maxRows, (row) => [
    String(row.row),
    row.outcome,
    String(row.attempts),
    describeProblem(row),
    row.url ?? '',
  ]);
  return { ...listed, total: problemRows.total };
}

export function retriedRowsTable({ retriedRows }: Report, maxRows: number): ReportTable {
  const columns = ['Row', 'Outcome', 'Attempts', 'What happened'];
  const listed = table('Retried rows', columns, ['Row', 'Attempts'], retriedRows.listed, maxRows, (row) => [
    String(row.row),
    row.outcome,
    String(row.attempts),
    row.history.map(describeAttempt).join(' → '),
  ]);
  return { ...listed, total: retriedRows.total };
}

export function timeTable({ waits, time }: Report): ReportTable {
  const kinds = { guided: 'guided by the API', guessed: 'guessed', stated: 'set by you' };
  const parts = [
    ...WAIT_SOURCES.map((source) => {
      const { label, kind } = WAIT_TRAITS[source];
      return { label, kind: kinds[kind], ms: waits.bySourceMs[source] ?? 0 };
    }),
    { label: 'a free slot of --concurrency', kind: kinds.stated, ms: time.slotsFullMs },
    { label: 'replies', kind: '', ms: time.awaitingRepliesMs },
  ]
    .filter(({ ms }) => ms >= 1)
    .sort((one, other) => other.ms - one.ms);
  const columns = ['Waiting for', 'Time', 'Share', 'Wait'];
  return table('Where the time went', columns, ['Time', 'Share'], parts, parts.length, ({ label, kind, ms }) => [
    label,
    formatDuration(ms),
    formatShare(ms / Math.max(ms, time.runningMs)),
    kind,
  ]);
}

/** Statuses, limits, hosts, routes and notices. */
export function detailTables({ limits, hosts, routes, requests, notices }: Report, maxRows: number): ReportTable[] {
  // Every body has an estimate of its tokens, which means something only to an API that counts them.
  const countsTokens = limits.some(({ unit }) => unit.includes('token'));
  const figures = ['Requests', 'Throttled', 'Errors', 'Cost', ...(countsTokens ? ['Tokens'] : [])];
  const cellsOf = ({ sent, throttled, errors, cost, tokens }: Counts): string[] =>
    [sent, throttled, errors, cost, tokens].slice(0, figures.length).map(formatAmount);
  const onlyHost = hosts.length === 1 ? hosts[0] : undefined;
  const statuses = Object.entries(requests.byStatus);
  return [
    table('Statuses', ['Status', 'Requests', 'Share'], ['Requests', 'Share'], statuses, maxRows, ([status, count]) => [
      status === 'none' ? 'no reply' : `${status} ${STATUS_CODES[status] ?? ''}`,
      formatCount(count),
      formatShare(count / requests.sent),
    ]),
    table('Limits', ['Limit', 'Basis', 'Least left'], ['Least left'], limits, maxRows, (limit) => [
      limit.host === onlyHost?.host ? describeLimit(limit) : `${describeLimit(limit)} on ${limit.host}`,
      limit.basis,
      limit.lowestRemaining === null ? '' : formatCount(limit.lowestRemaining),
    ]),
    table('Hosts', ['Host', ...figures], figures, onlyHost ? [] : hosts, maxRows, (host) => [
      host.host,
      ...cellsOf(host),
    ]),
    table(
      onlyHost ? `Routes of ${plainText(onlyHost.host)}` : 'Routes',
      ['Route', ...figures],
      figures,
      routes,
      maxRows,
      (route) => [onlyHost ? route.route : `${route.host} ${route.route}`, ...cellsOf(route)],
    ),
    table('Notices', ['Times', 'Notice'], ['Times'], notices, maxRows, ({ count, message }) => [
      formatCount(count),
      message,
    ]),
  ];
}

function table<Item>(
  title: string,
  columns: readonly string[],
  figures: readonly string[],
  items: readonly Item[],
  maxRows: number,
  cellsOf: (item: Item) => string[],
): ReportTable {
  const rows = items.slice(0, maxRows).map((item) => cellsOf(item).map((cell) => plainText(cell, 600)));
  return { title, columns, figures, rows, total: items.length };
}

function describeAttempt({ status, error, throttled, waitedMs, waitSource }: ShownAttempt): string {
  const wait = waitedMs === null ? '' : `wait ${formatDuration(waitedMs)} (${waitSource}) → `;
  return `${wait}${status ?? error ?? 'no reply'}${throttled && status !== 429 ? ' (throttled)' : ''}`;
}

function describeLimit({ name, unit, limit, windowMs }: Limit): string {
  const amount = limit === null ? `${unit}, size not given` : `${formatAmount(limit)} ${unit}`;
  return `${name ? `${name}: ` : ''}${amount}${windowMs ? ` per ${formatDuration(windowMs)}` : ''}`;
}
