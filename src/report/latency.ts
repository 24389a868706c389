import type { Latency } from './report.js';

/** Each bucket is 1% wider than the last, and together they reach past a day. */
const BUCKETS_PER_E = 100;
const BUCKET_COUNT = 2200;
const FINEST_MS = 0.05;

/** Percentiles to within 1%, in constant memory. */
export class LatencyHistogram {
  readonly #counts = new Float64Array(BUCKET_COUNT);
  #count = 0;
  #totalMs = 0;
  #minMs = Number.POSITIVE_INFINITY;
  #maxMs = 0;

  add(durationMs: number): void {
    const bucket = Math.min(BUCKET_COUNT - 1, Math.round(Math.log1p(durationMs / FINEST_MS) * BUCKETS_PER_E));
    this.#counts[bucket] = (this.#counts[bucket] ?? 0) + 1;
    this.#count += 1;
    this.#totalMs += durationMs;
    this.#minMs = Math.min(this.#minMs, durationMs);
    this.#maxMs = Math.max(this.#maxMs, durationMs);
  }

  summary(): Latency | null {
    if (this.#count === 0) return null;
    return {
      min: tenths(this.#minMs),
      mean: tenths(this.#totalMs / this.#count),
      p50: this.#percentile(50),
      p90: this.#percentile(90),
      p95: this.#percentile(95),
      p99: this.#percentile(99),
      max: tenths(this.#maxMs),
    };
  }

  #percentile(percent: number): number {
    let left = Math.ceil((this.#count * percent) / 100);
    const bucket = this.#counts.findIndex((count) => {
      left -= count;
      return left <= 0;
    });
    return tenths(Math.min(this.#maxMs, Math.max(this.#minMs, Math.expm1(bucket / BUCKETS_PER_E) * FINEST_MS)));
  }
}

function tenths(ms: number): number {
  return Math.round(ms * 10) / 10;
}
