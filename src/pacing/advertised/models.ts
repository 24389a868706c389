import { CLOCK_GRAIN_MS, NEVER } from '../ask.js';
import { type BucketModelState, measuredBucketModel, newBucket, statedBucketModel } from './bucket.js';
import { type FixedState, fixedModel, hasResetMoved, mayHaveEnded, newFixed, reopensMs } from './fixed.js';
import type { Model, Scale } from './model.js';
import type { Reading } from './reading.js';
import { newSliding, type SlidingModelState, slidingModel } from './sliding.js';

/** Every model's picture of one counter, and which of them has predicted it best. */
export interface Modelled extends Scale {
  readonly models: { fixed: FixedState; sliding: SlidingModelState; bucket: BucketModelState; drift: BucketModelState };
  /** Fading sums of how far off each has been. */
  readonly errors: Record<ModelName, number>;
  best: ModelName;
}

/** In order of preference, where replies cannot tell them apart. */
const MODELS = { fixed: fixedModel, sliding: slidingModel, bucket: statedBucketModel, drift: measuredBucketModel };
type ModelName = keyof typeof MODELS;
const NAMES = Object.keys(MODELS) as ModelName[];

/** A measured refill fits itself to anything, so it must do better than the others by this share of the limit. */
const DRIFT_HANDICAP_SHARE = 0.05;

export function modelOf(name: ModelName): Model<unknown> {
  return MODELS[name];
}

/** From a first reply, whose request took `amount`. */
export function newModelled(scale: Scale, reading: Reading, amount: number): Modelled {
  const { refills, resetMs, refillPerMs } = reading.quota;
  const [bucket, drift] = [newBucket(reading), newBucket(reading)];
  const models = { fixed: newFixed(reading), sliding: newSliding(), bucket, drift };
  slidingModel.charge(models.sliding, scale, amount, reading.arrival);
  slidingModel.correct(models.sliding, scale, reading);
  statedBucketModel.correct(models.bucket, scale, reading);
  const windowError = refills ? scale.limit : 0;
  const best = !refills ? 'fixed' : (resetMs ?? refillPerMs) === null ? 'drift' : 'bucket';
  return { ...scale, models, errors: { fixed: windowError, sliding: windowError, bucket: 0, drift: 0 }, best };
}

/** What the best model expects a request to find. */
export function leftAt(counter: Modelled, atMs: number): number {
  return modelOf(counter.best).left(counter.models[counter.best], counter, atMs);
}

export function misfit(counter: Modelled, reading: Reading, name = counter.best): number {
  return modelOf(name).misfit(counter.models[name], counter, reading, reading.amount);
}

/** Whether the reset is that of the window so far, or another. Undefined if that window may have ended. */
function hasSameReset({ models: { fixed } }: Modelled, reading: Reading): boolean | undefined {
  if (reading.quota.resetMs === null || mayHaveEnded(fixed, reading.arrival.nowMs)) return undefined;
  return !hasResetMoved(fixed, reading) && reading.latestMs >= fixed.edge.earliestMs - CLOCK_GRAIN_MS;
}

/** Scores the models by a reply, and changes to another if that has done clearly better. */
export function score(counter: Modelled, reading: Reading): void {
  const { errors, best, limit, models } = counter;
  const { quota, remaining, arrival } = reading;
  const { fixed } = models;
  // Until the count rises or the reset moves, a fall of any size is a matter of price.
  const isFirstWindow =
    best === 'fixed' && fixed.edge.ended === 0 && arrival.request.sentMs < reopensMs(fixed, arrival.traffic);
  if (isFirstWindow && remaining <= fixed.lowest + reading.overlap && !hasResetMoved(fixed, reading)) return;
  const amount = reading.amount || 1;
  const kept = Math.exp(-amount / (2 * limit));
  for (const name of NAMES) {
    const hadRoom = arrival.refused && modelOf(name).left(models[name], counter, arrival.request.sentMs) >= 1;
    const error = arrival.refused ? Number(hadRoom) * Math.max(2, limit / 10) : misfit(counter, reading, name);
    errors[name] = errors[name] * kept + Math.abs(error);
  }
  // A window's reset stands still until it ends. A bucket's is put off by each request, if by more than its rounding.
  const isSame = hasSameReset(counter, reading);
  const slackMs = 2 * (reading.latestMs - reading.earliestMs + arrival.traffic.typicalMs);
  const wouldShow = (spent: number): boolean => ((quota.resetMs ?? 0) * spent) / (limit - remaining || 1) > slackMs;
  const fall = models.bucket.shown - remaining;
  if (isSame === false) for (const name of ['fixed', 'sliding'] as const) errors[name] += amount;
  else if (isSame && wouldShow(Math.max(amount, fall))) errors.bucket += amount;
  // That outranks a dialect whose names suggest a bucket. Counts of tokens are too rounded to prove it.
  if (isSame && quota.refills && quota.unit === 'requests' && fixed.edge.ended === 0 && wouldShow(fall))
    errors.fixed = 0;
  // Headers that imply no refill make no bucket.
  if (models.bucket.refillPerMs === 0) errors.bucket = Math.max(errors.bucket, errors.drift + amount);
  // A measured refill of nothing is a window that has not ended.
  const handicap = models.drift.refillPerMs > 0 || quota.refills ? 0 : NEVER;
  const drift = errors.drift + 2 * amount + limit * DRIFT_HANDICAP_SHARE + handicap;
  const tolerated = Math.min(errors.fixed, errors.sliding, errors.bucket, drift) + amount / 2;
  if (errors[best] + (best === 'drift' ? handicap : 0) > tolerated)
    counter.best = NAMES.find((name) => errors[name] <= tolerated) ?? best;
}

export function chargeAll(counter: Modelled, amount: number, arrival: Reading['arrival']): void {
  for (const name of NAMES) modelOf(name).charge(counter.models[name], counter, amount, arrival);
}

export function correctAll(counter: Modelled, reading: Reading): void {
  for (const name of NAMES) modelOf(name).correct(counter.models[name], counter, reading);
}
