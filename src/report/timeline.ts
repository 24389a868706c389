import type { AttemptRecord, SampleRecord } from '../journal/records.js';
import { WAIT_SOURCES } from '../waits.js';
import type { Interval, Time, Timeline } from './report.js';
import { classOf } from './traffic.js';
import { WAIT_TRAITS } from './wait-traits.js';

/** Doubles into whole seconds. */
const FIRST_STEP_MS = 125;
const MAX_STEPS = 160;
/** Steps that hold fewer requests than this show chance rather than a rate, so they are merged while many remain. */
const STEADY_REQUESTS = 8;
/** Pauses are sampled no finer than this, so shorter steps would only blur them. */
const SAMPLE_MS = 1000;
const FEW_STEPS = 48;
const MAX_RESUMES = 100;
const PAUSES = WAIT_SOURCES.filter((source) => WAIT_TRAITS[source].pauses);

type Bucket = Record<'ok' | 'throttled' | 'errors' | 'flightMs' | 'pausedMs' | 'quotaLeftShare', number>;

/** What happened when, on an axis that leaves out the gaps between invocations. Its steps merge as it grows. */
export class TimelineRecorder {
  #buckets: Bucket[] = [];
  #stepMs = FIRST_STEP_MS;
  readonly #resumedAtMs: number[] = [];
  #invocations = 0;
  #firstWallMs = 0;
  #startWallMs = 0;
  /** Where this invocation, its last sample and its last event lie on the axis. */
  #startMs = 0;
  #sampledMs = 0;
  #endMs = 0;

  start(wallMs: number): void {
    if (this.#invocations === 0) this.#firstWallMs = wallMs;
    else if (this.#resumedAtMs.length < MAX_RESUMES) this.#resumedAtMs.push(Math.round(this.#endMs));
    this.#invocations += 1;
    this.#startWallMs = wallMs;
    this.#startMs = this.#endMs;
    this.#sampledMs = this.#endMs;
  }

  /** Extends the axis to a time, and returns its place there. A clock that was set back cannot lead off the axis. */
  reach(wallMs: number): number {
    const atMs = this.#startMs + Math.max(0, wallMs - this.#startWallMs);
    this.#endMs = Math.max(this.#endMs, atMs);
    while (atMs >= this.#stepMs * MAX_STEPS) {
      this.#buckets = merged(this.#buckets);
      this.#stepMs *= 2;
    }
    while (this.#buckets.length * this.#stepMs <= atMs) this.#buckets.push(emptyBucket());
    return atMs;
  }

  attempt(record: AttemptRecord): void {
    const toMs = this.reach(record.atMs + record.durationMs);
    const fromMs = this.reach(record.atMs);
    if (record.unsent) return;
    this.#bucketAt(fromMs)[classOf(record)] += 1;
    this.#spread('flightMs', toMs - fromMs, fromMs, toMs);
  }

  sample({ atMs, heldMs }: SampleRecord, quotaLeftShare: number): void {
    const toMs = this.reach(atMs);
    const pausedMs = PAUSES.reduce((total, source) => total + (heldMs[source] ?? 0), 0);
    this.#spread('pausedMs', pausedMs, this.#sampledMs, toMs);
    this.#sampledMs = toMs;
    const bucket = this.#bucketAt(toMs);
    bucket.quotaLeftShare = Math.min(bucket.quotaLeftShare, quotaLeftShare);
  }

  time(): Omit<Time, 'pausedUntil' | 'slotsFullMs' | 'awaitingRepliesMs'> {
    const dateOf = (wallMs: number): string | null => (this.#invocations ? new Date(wallMs).toISOString() : null);
    return {
      startedAt: dateOf(this.#firstWallMs),
      lastActiveAt: dateOf(this.#startWallMs + this.#endMs - this.#startMs),
      invocations: this.#invocations,
      runningMs: Math.round(this.#endMs),
    };
  }

  timeline(): Timeline {
    let buckets = this.#buckets;
    let stepMs = this.#stepMs;
    const sent = buckets.reduce((total, { ok, throttled, errors }) => total + ok + throttled + errors, 0);
    const isTooFine = (): boolean => stepMs < SAMPLE_MS || buckets.length > sent / STEADY_REQUESTS;
    for (; buckets.length > FEW_STEPS && isTooFine(); stepMs *= 2) buckets = merged(buckets);
    const steps = buckets.map(({ ok, throttled, errors, flightMs, pausedMs, quotaLeftShare }, at): Interval => {
      const lengthMs = Math.max(1, Math.min(stepMs, this.#endMs - at * stepMs));
      return {
        ok,
        throttled,
        errors,
        inFlight: Number((flightMs / lengthMs).toFixed(3)),
        pausedMs: Math.round(pausedMs),
        quotaLeftShare: Number.isFinite(quotaLeftShare) ? Number(quotaLeftShare.toFixed(3)) : null,
      };
    });
    return { stepMs, resumedAtMs: [...this.#resumedAtMs], steps };
  }

  #bucketAt(atMs: number): Bucket {
    return this.#buckets[Math.floor(atMs / this.#stepMs)] ?? emptyBucket();
  }

  #spread(field: 'flightMs' | 'pausedMs', amountMs: number, fromMs: number, toMs: number): void {
    for (let atMs = fromMs; atMs < toMs; ) {
      const nextMs = Math.min(toMs, (Math.floor(atMs / this.#stepMs) + 1) * this.#stepMs);
      this.#bucketAt(atMs)[field] += (amountMs * (nextMs - atMs)) / (toMs - fromMs);
      atMs = nextMs;
    }
  }
}

function emptyBucket(): Bucket {
  return { ok: 0, throttled: 0, errors: 0, flightMs: 0, pausedMs: 0, quotaLeftShare: Number.POSITIVE_INFINITY };
}

function merged(buckets: readonly Bucket[]): Bucket[] {
  return Array.from({ length: Math.ceil(buckets.length / 2) }, (_, at) => {
    const [one = emptyBucket(), next = emptyBucket()] = buckets.slice(2 * at, 2 * at + 2);
    return {
      ok: one.ok + next.ok,
      throttled: one.throttled + next.throttled,
      errors: one.errors + next.errors,
      flightMs: one.flightMs + next.flightMs,
      pausedMs: one.pausedMs + next.pausedMs,
      quotaLeftShare: Math.min(one.quotaLeftShare, next.quotaLeftShare),
    };
  });
}
