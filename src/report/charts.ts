import { formatDuration } from '../text/units.js';
import { html, type Markup } from './markup.js';
import { formatAmount, formatShare } from './phrases.js';
import type { Interval, Report } from './report.js';

// Shapes are drawn in a box of 100 by 100 that stretches to the page. Labels lie outside it, and so keep their size.

const RESULTS = ['ok', 'throttled', 'errors'] as const;
const TICKS_MS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * 60_000),
  ...[1, 2, 3, 6, 12, 24, 48, 168, 720].map((hours) => hours * 3_600_000),
];
const MAX_TICKS = 6;

/** A step with its place on the time axis. */
interface Bar extends Interval {
  readonly fromMs: number;
  readonly lengthMs: number;
  readonly x: number;
  readonly width: number;
}

interface Chart {
  readonly title: string;
  readonly legend: readonly string[];
  readonly height: number;
  /** The value at the top edge. */
  readonly top: number;
  readonly format: (value: number) => string;
  readonly shapes: Markup;
  /** For those who cannot see it. */
  readonly summary: string;
  readonly tipOf: (bar: Bar) => string;
}

export function renderCharts(report: Report): Markup[] {
  if (report.requests.sent === 0) return [];
  const { stepMs, steps } = report.timeline;
  // The last step is drawn whole, since a rate over a sliver of it would be noise.
  const spanMs = steps.length * stepMs;
  const width = 100 / steps.length;
  const bars = steps.map((step, at) => ({ ...step, fromMs: at * stepMs, lengthMs: stepMs, x: at * width, width }));
  const charts = [requestsChart(bars, stepMs), ...quotaChart(bars), flightChart(bars)];
  return charts.map((chart) => frame(chart, bars, spanMs, report.timeline.resumedAtMs));
}

function requestsChart(bars: readonly Bar[], stepMs: number): Chart {
  const peak = Math.max(...bars.map(({ ok, throttled, errors }) => ok + throttled + errors));
  const isSlow = (peak * 1000) / stepMs < 1;
  const scale = (isSlow ? 60_000 : 1000) / stepMs;
  const title = `Requests a ${isSlow ? 'minute' : 'second'}`;
  const top = roundedUp(peak * scale);
  const stackOf = (bar: Bar): (Markup | false)[] => {
    let y = 100;
    return RESULTS.map((result) => {
      // One refusal among thousands must still show.
      const height = bar[result] && Math.max(1.5, (100 * bar[result] * scale) / top);
      y -= height;
      return height > 0 && column(result, bar, y, height);
    });
  };
  return {
    title,
    legend: [...RESULTS, ...(bars.some((bar) => bar.pausedMs > 0) ? ['paused'] : [])],
    height: 150,
    top,
    format: formatAmount,
    shapes: html`${bars.map(stackOf)}`,
    summary: `${title} by result, at most ${formatAmount(peak * scale)}`,
    tipOf: (bar) => RESULTS.map((result) => `${formatAmount(bar[result])} ${result}`).join(', '),
  };
}

function quotaChart(bars: readonly Bar[]): Chart[] {
  const seen = bars.flatMap(({ x, width, quotaLeftShare: share }) =>
    share === null ? [] : { x: x + width / 2, share },
  );
  const [first] = seen;
  if (!first || seen.length < 2) return [];
  const line = seen.map(({ x, share }) => html`${x},${100 - 100 * share} `);
  return [
    {
      title: 'Quota left',
      legend: [],
      height: 80,
      top: 1,
      format: formatShare,
      shapes: html`<polygon class="area" points="${first.x},100 ${line}${seen.at(-1)?.x},100"/>
        <polyline class="line" points="${line}"/>`,
      summary: `The share left of the tightest quota, at least ${formatShare(Math.min(...seen.map(({ share }) => share)))}`,
      tipOf: ({ quotaLeftShare }) => (quotaLeftShare === null ? 'not sampled' : `${formatShare(quotaLeftShare)} left`),
    },
  ];
}

function flightChart(bars: readonly Bar[]): Chart {
  const peak = Math.max(...bars.map(({ inFlight }) => inFlight));
  const top = roundedUp(Math.max(1, peak));
  const line = bars.map(({ x, width, inFlight }) => {
    const y = 100 - (100 * inFlight) / top;
    return html`${x},${y} ${x + width},${y} `;
  });
  return {
    title: 'Requests in flight',
    legend: [],
    height: 80,
    top,
    format: formatAmount,
    shapes: html`<polygon class="area" points="0,100 ${line}100,100"/><polyline class="line" points="${line}"/>`,
    summary: `The mean of the requests in flight, at most ${formatAmount(peak)}`,
    tipOf: ({ inFlight }) => `${formatAmount(inFlight)} in flight`,
  };
}

function frame(chart: Chart, bars: readonly Bar[], spanMs: number, resumedAtMs: readonly number[]): Markup {
  const tickMs = TICKS_MS.find((ms) => spanMs / ms <= MAX_TICKS) ?? spanMs;
  const ticksMs = Array.from({ length: Math.ceil((spanMs * 0.97) / tickMs) }, (_, at) => at * tickMs);
  const xOf = (ms: number): Markup => html`${(100 * ms) / spanMs}%`;
  const pauses = bars
    .filter((bar) => bar.pausedMs > 0)
    .map(({ x, width, pausedMs, lengthMs }) => {
      const opacity = Math.min(1, pausedMs / lengthMs);
      return html`<rect class="paused" x="${x}" width="${width + 0.01}" height="100" opacity="${opacity}"/>`;
    });
  const tips = bars.map(
    (bar) =>
      html`<rect class="tip" x="${bar.x}" width="${bar.width}" height="100"><title>${`${formatDuration(bar.fromMs)} to ${formatDuration(bar.fromMs + bar.lengthMs)}: ${chart.tipOf(bar)}`}</title></rect>`,
  );
  const levels = [0, 50, 100].map(
    (y) => html`<line class="grid" x2="100%" y1="${y}%" y2="${y}%"/>
      <text x="-8" y="${y}%" dy="4" text-anchor="end">${chart.format(chart.top * (1 - y / 100))}</text>`,
  );
  const legend = [...chart.legend, ...(chart.legend.length > 0 && resumedAtMs.length > 0 ? ['resumed'] : [])];
  return html`<figure>
    <figcaption><b>${chart.title}</b>${legend.map((name) => html`<span class="key ${name}">${name}</span>`)}</figcaption>
    <svg class="chart" height="${chart.height}" role="img" aria-label="${chart.summary}">
    ${levels}
    <svg viewBox="0 0 100 100" preserveAspectRatio="none">${pauses}${chart.shapes}${tips}</svg>
    ${resumedAtMs.map((ms) => html`<line class="resumed" x1="${xOf(ms)}" x2="${xOf(ms)}" y2="100%"/>`)}
    ${ticksMs.map((ms) => html`<text x="${xOf(ms)}" y="100%" dy="17" text-anchor="middle">${ms ? formatDuration(ms) : '0'}</text>`)}
    </svg></figure>`;
}

function column(name: string, { x, width }: Bar, y: number, height: number): Markup {
  return html`<rect class="${name}" x="${x + width * 0.08}" y="${y}" width="${width * 0.84}" height="${height}"/>`;
}

/** The next round number whose half is round too. */
function roundedUp(value: number): number {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((digit) => digit * magnitude >= value * 0.999) ?? 10) * magnitude;
}
