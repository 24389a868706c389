import { createHistogram } from 'node:perf_hooks';
import type { Latency } from './report.js';

/** Percentiles to three digits, in constant memory. */
export class LatencyRecorder {
  /** Each value is a whole count of milliseconds plus 1, since the histogram takes no 0. */
  readonly #histogram = createHistogram();
  #totalMs = 0;
  #minMs = Number.POSITIVE_INFINITY;
  #maxMs = 0;
  /** Of the first reply of all, which had the server to itself. */
  firstMs: number | undefined;

  add(durationMs: number): void {
    this.#histogram.record(Math.max(0, Math.round(durationMs)) + 1);
    this.#totalMs += durationMs;
    this.#minMs = Math.min(this.#minMs, durationMs);
    this.#maxMs = Math.max(this.#maxMs, durationMs);
    this.firstMs ??= durationMs;
  }

  summary(): Latency | null {
    const histogram = this.#histogram;
    if (histogram.count === 0) return null;
    const percentile = (percent: number): number => {
      // The histogram rounds a rank to the nearest, where a percentile's is rounded up.
      const rank = Math.ceil((histogram.count * percent) / 100);
      return Math.min(this.#maxMs, histogram.percentile((100 * rank) / histogram.count) - 1);
    };
    return {
      min: this.#minMs,
      mean: Number((this.#totalMs / histogram.count).toFixed(1)),
      p50: percentile(50),
      p90: percentile(90),
      p95: percentile(95),
      p99: percentile(99),
      max: this.#maxMs,
    };
  }
}
