import type { Quota } from '../../signals/signals.js';
import { CLOCK_GRAIN_MS, clamp, NEVER, SECOND_MS, type Weight } from '../ask.js';
import type { LimitBase } from '../enforce/enforcer.js';
import { type Guard, newGuard } from '../guard.js';
import { jitterMs } from '../traffic.js';
import { measuredBucketModel, newBucket, statedBucketModel } from './bucket.js';
import { fixedModel, hasResetMoved, isStraggler, mayHaveEnded, newFixed, reopensMs } from './fixed.js';
import type { Model, Scale } from './model.js';
import { newPrice, type Price, resetPrice, samplePrice } from './price.js';
import { type Arrival, type Reading, resetInterval } from './reading.js';
import { newSliding, slidingModel } from './sliding.js';

/** In order of preference, where replies cannot tell them apart. */
const MODELS = { fixed: fixedModel, sliding: slidingModel, bucket: statedBucketModel, drift: measuredBucketModel };
export type ModelName = keyof typeof MODELS;
const MODEL_NAMES = Object.keys(MODELS) as ModelName[];
type ModelStates = { [Name in ModelName]: (typeof MODELS)[Name] extends Model<infer State> ? State : never };

/** Our copy of one advertised counter. Amounts are in the server's units. */
export interface Counter extends LimitBase, Scale {
  readonly kind: 'counter';
  readonly name: string;
  readonly unit: string;
  /** Which of a request's weights it counts. */
  readonly measure: keyof Weight;
  readonly models: ModelStates;
  /** Fading sums of how far off each model has been, and the one that is obeyed. */
  readonly errors: Record<ModelName, number>;
  best: ModelName;
  readonly price: Price;
  readonly evidence: Evidence;
  /** The reply to the latest-sent request so far. */
  last: { number: number; remaining: number; changedMs: number; required: number };
  /** Replies in a row that have left it out. */
  missed: number;
  /** Kept in hand, because requests that seemed to fit were refused. */
  margin: number;
  /** When the next request is due, while the quota is being spread. */
  dueMs: number;
}

/** What decides whether a counter is believed, and how its reset is read. */
interface Evidence {
  /** The first reply. */
  readonly first: { resetMs: number | null; remaining: number; sentMs: number; nowMs: number };
  hasFallen: boolean;
  /** It has been seen to come back, or its reset to keep time with the clock. */
  returns: boolean;
  /** So many replies must go as predicted before it is believed again. */
  doubts: number;
  /** 1/1000, if the reset has proved to count milliseconds. */
  readonly resetScale: number;
  /** Added to resets, once they have proved early. */
  lateMs: number;
  /** Outlasts the doubts, so that trials get ever rarer. */
  guard: Guard;
}

/** A reset that proves early is put off by this, doubling, up to the second that rounding down can hide. */
const FIRST_LATENESS_MS = 50;
/** Each surprise doubles the doubts, up to this many replies. */
const MOST_DOUBTS = 16;
/** A larger margin would cost more than the refusals that it saves. */
const MOST_MARGIN_SHARE = 0.2;

export function modelOf(counter: Counter, name = counter.best): { model: Model<unknown>; state: unknown } {
  return { model: MODELS[name], state: counter.models[name] };
}

/** A server that shows whichever quota is tightest changes the limit as it does, so the limit is part of the id. */
export function counterId({ unit, name, limit, partition }: Quota): string {
  return `${unit} ${name} ${limit ?? ''} ${partition ?? ''}`;
}

/** What a request takes from the counter. One that outweighs it all goes when the quota is whole. */
export function amountOf(counter: Counter, weight: Weight): number {
  return Math.min(counter.limit, weight[counter.measure] * counter.price.each);
}

export function readingOf(counter: Counter, given: Quota, arrival: Arrival): Reading {
  const { request, traffic } = arrival;
  const { measure, evidence } = counter;
  if (isRoundedDown(given)) evidence.lateMs = given.resetStepMs * evidence.resetScale;
  const quota = corrected(given, evidence.resetScale, evidence.lateMs);
  const { earliestMs, latestMs } = resetInterval(quota, arrival);
  const others = request.beside[measure] + traffic.sent[measure] - request.through[measure];
  const overlap = others * Math.max(counter.price.each, measure === 'cost' ? 1 : 0);
  const isNewest = request.number >= counter.last.number;
  return { arrival, quota, remaining: quota.remaining ?? 0, earliestMs, latestMs, overlap, isNewest };
}

/** Only rounding down gives a reset of 0 to a window that is in use. */
function isRoundedDown({ resetMs, resetAtMs, refills, remaining, limit }: Quota): boolean {
  return resetMs === 0 && resetAtMs === null && !refills && remaining !== limit;
}

function corrected(quota: Quota, scale: number, lateMs: number): Quota {
  const { resetMs, resetAtMs, resetStepMs } = quota;
  if (resetMs === null || (scale === 1 && lateMs === 0)) return quota;
  const atMs = resetAtMs === null ? null : resetAtMs + lateMs;
  return { ...quota, resetMs: resetMs * scale + lateMs, resetAtMs: atMs, resetStepMs: resetStepMs * scale };
}

/** Against a `Date` header, a whole window looks up to a second longer than it is. */
function windowShownBy({ windowMs, resetMs, resetAtMs, resetStepMs }: Quota): number {
  if (windowMs !== null || resetMs === null || resetAtMs === null) return windowMs ?? resetMs ?? 0;
  return Math.max(1, Math.floor((resetMs - (resetStepMs === SECOND_MS ? 1 : 0)) / SECOND_MS)) * SECOND_MS;
}

export function newCounter(given: Quota, arrival: Arrival, resetScale = 1): Counter {
  const { request, refused, nowMs } = arrival;
  const lateMs = isRoundedDown(given) ? given.resetStepMs * resetScale : 0;
  const quota = corrected(given, resetScale, lateMs);
  const { name, unit, resetMs } = quota;
  const measure = unit.includes('token') ? 'tokens' : 'cost';
  const remaining = quota.remaining ?? 0;
  const limit = Math.max(quota.limit ?? remaining + request[measure], remaining, 1);
  const price = newPrice(quota, limit - remaining, request[measure], refused);
  const reading = { ...resetInterval(quota, arrival), arrival, quota, remaining, overlap: 0, isNewest: true };
  const amount = refused ? 0 : request[measure] * price.each;
  // Only a bare number can be in the wrong unit, and not if it fits the stated window.
  const hasClearReset = quota.resetAtMs !== null || quota.refills || (resetMs ?? 0) <= (quota.windowMs ?? -1);
  const guard = newGuard(nowMs);
  const counter: Counter = {
    kind: 'counter',
    id: counterId(quota),
    basis: 'advertised',
    guard,
    name,
    unit,
    measure,
    limit,
    windowMs: windowShownBy(quota),
    models: { fixed: newFixed(reading), sliding: newSliding(), bucket: newBucket(reading), drift: newBucket(reading) },
    errors: { fixed: quota.refills ? limit : 0, sliding: quota.refills ? limit : 0, bucket: 0, drift: 0 },
    best: quota.refills ? (resetMs === null && quota.refillPerMs === null ? 'drift' : 'bucket') : 'fixed',
    price,
    evidence: {
      first: { resetMs, remaining, sentMs: request.sentMs, nowMs },
      hasFallen: quota.limit !== null && limit - remaining === amount,
      returns: resetScale !== 1 || (hasClearReset && (resetMs ?? quota.windowMs ?? quota.refillPerMs) !== null),
      doubts: 0,
      resetScale,
      lateMs,
      guard,
    },
    last: { number: request.number, remaining, changedMs: nowMs, required: quota.required ?? 0 },
    missed: 0,
    margin: 0,
    dueMs: -NEVER,
  };
  slidingModel.charge(counter.models.sliding, counter, amount, arrival);
  slidingModel.correct(counter.models.sliding, counter, reading);
  statedBucketModel.correct(counter.models.bucket, counter, reading);
  return counter;
}

/** By how much a reply shows more than a model allows, or, if negative, less. Before the request is charged. */
export function misfit(counter: Counter, reading: Reading, name = counter.best): number {
  const { model, state } = modelOf(counter, name);
  const { request, refused } = reading.arrival;
  return model.misfit(state, counter, reading, refused ? 0 : amountOf(counter, request));
}

/** The misfit of the model that comes closest. */
export function leastMisfit(counter: Counter, reading: Reading): number {
  let least = misfit(counter, reading);
  for (const name of MODEL_NAMES) {
    const off = least === 0 ? 0 : misfit(counter, reading, name);
    if (Math.abs(off) < Math.abs(least)) least = off;
  }
  return least;
}

/** The reset has moved, later or earlier, though the window that it belongs to cannot have ended. */
export function isOtherReset({ models: { fixed } }: Counter, reading: Reading): boolean {
  const hasMoved = hasResetMoved(fixed, reading) || reading.latestMs < fixed.edge.earliestMs - CLOCK_GRAIN_MS;
  return hasMoved && !mayHaveEnded(fixed, reading.arrival.nowMs);
}

/** The reset has fallen by one for each millisecond since the first reply, or outlasts the stated window. */
export function countsMilliseconds({ evidence }: Counter, { quota, arrival }: Reading): boolean {
  const { first } = evidence;
  if (evidence.resetScale !== 1 || quota.resetMs === null || quota.resetAtMs !== null) return false;
  if (quota.resetMs > 2 * (quota.windowMs ?? NEVER)) return true;
  const fall = ((first.resetMs ?? 0) - quota.resetMs) / SECOND_MS;
  const leastMs = arrival.request.sentMs - first.nowMs - CLOCK_GRAIN_MS;
  const isTelling = fall > 100;
  return !evidence.returns && isTelling && fall >= leastMs && fall <= arrival.nowMs - first.sentMs + CLOCK_GRAIN_MS;
}

/** Scores the models by a reply, and changes to another if that has done clearly better. */
function score(counter: Counter, reading: Reading): void {
  const { errors, best } = counter;
  const amount = amountOf(counter, reading.arrival.request) || 1;
  const kept = Math.exp(-amount / (2 * counter.limit));
  const resetError = isOtherReset(counter, reading) ? amount : 0;
  for (const name of MODEL_NAMES) {
    const isWindow = name === 'fixed' || name === 'sliding';
    errors[name] = errors[name] * kept + Math.abs(misfit(counter, reading, name)) + (isWindow ? resetError : 0);
  }
  const tolerated =
    Math.min(errors.fixed, errors.sliding, errors.bucket, errors.drift + amount + counter.limit * 0.05) + amount / 2;
  if (errors[best] <= tolerated) return;
  counter.best = MODEL_NAMES.find((name) => errors[name] <= tolerated) ?? best;
  // What came back unforeseen has made the price look lower than it is.
  if (best === 'fixed') resetPrice(counter.price);
}

/** Since the first reply, the reset has run down with the clock. A bucket's has also grown with what is used. */
function keepsTime({ evidence: { first }, limit }: Counter, { quota, remaining, arrival }: Reading): boolean {
  const { resetMs, resetStepMs } = quota;
  if (resetMs === null || first.resetMs === null) return false;
  const elapsedMs = arrival.nowMs - first.nowMs;
  return [1, (limit - remaining) / Math.max(1, limit - first.remaining)].some((growth) => {
    const offMs = Math.abs((first.resetMs ?? 0) * growth - elapsedMs - resetMs);
    const isTelling = arrival.request.sentMs > first.nowMs + CLOCK_GRAIN_MS * growth;
    return isTelling && offMs <= resetStepMs * Math.max(1, growth) + jitterMs(arrival.traffic);
  });
}

function weighEvidence(counter: Counter, reading: Reading, isSurprise: boolean): void {
  const { evidence, last } = counter;
  const { remaining, overlap, arrival } = reading;
  evidence.hasFallen ||= remaining < last.remaining && !arrival.refused;
  evidence.returns ||= keepsTime(counter, reading) || remaining > last.remaining + overlap;
  evidence.doubts = isSurprise ? Math.min(MOST_DOUBTS, 2 * evidence.doubts + 1) : Math.max(0, evidence.doubts - 1);
}

/** A request that seemed to fit was refused: either the window ended later than it said, or less was left. */
function allowForRefusal(counter: Counter, reading: Reading): void {
  const { evidence, models, best } = counter;
  const { request, traffic } = reading.arrival;
  if (request.defies?.includes(counter.id)) return;
  if (best === 'fixed' && request.sentMs >= reopensMs(models.fixed, traffic)) {
    const roundsDown = reading.quota.resetMs === null && evidence.first.resetMs !== null;
    evidence.lateMs = clamp(roundsDown ? NEVER : 2 * evidence.lateMs, FIRST_LATENESS_MS, SECOND_MS);
  } else counter.margin = Math.min(counter.margin + amountOf(counter, request), counter.limit * MOST_MARGIN_SHARE);
}

/** Counts an accepted request in every model. */
export function charge(counter: Counter, arrival: Arrival): void {
  const amount = amountOf(counter, arrival.request);
  for (const name of MODEL_NAMES)
    (MODELS[name] as Model<unknown>).charge(counter.models[name], counter, amount, arrival);
  counter.price.weight += arrival.request[counter.measure];
  counter.margin *= Math.exp(-amount / (4 * counter.limit));
}

/** Corrects the counter by a reply that shows it. */
export function observe(counter: Counter, reading: Reading): void {
  const { arrival, remaining, quota, isNewest } = reading;
  const { request, refused, nowMs } = arrival;
  const { last } = counter;
  const isTelling = isNewest && !(counter.best === 'fixed' && isStraggler(counter.models.fixed, reading));
  // A count that should have moved and has not is stale or stuck. Either way it says nothing of the models.
  const isStill = remaining === last.remaining && !refused;
  const off = leastMisfit(counter, reading);
  const isBehind = isStill && off > 0;
  const isSurprise = isStill ? misfit(counter, reading) !== 0 : off > amountOf(counter, request);
  if (isTelling && !isBehind && !refused) score(counter, reading);
  if (isTelling) weighEvidence(counter, reading, isSurprise);
  if (refused) allowForRefusal(counter, reading);
  else charge(counter, arrival);
  counter.missed = 0;
  if (isBehind) {
    measuredBucketModel.correct(counter.models.drift, counter, reading);
    return;
  }

  if (isTelling) samplePrice(counter, reading, refillOf(counter, reading));
  if (quota.limit === null) counter.limit = Math.max(counter.limit, remaining + amountOf(counter, request));
  if (!refused) counter.windowMs = quota.windowMs ?? Math.max(counter.windowMs, windowShownBy(quota));
  for (const name of MODEL_NAMES) (MODELS[name] as Model<unknown>).correct(counter.models[name], counter, reading);
  if (!isTelling) return;
  const changedMs = remaining === last.remaining ? last.changedMs : nowMs;
  counter.last = { number: request.number, remaining, changedMs, required: quota.required ?? 0 };
}

/** What comes back each millisecond, if the model knows that apart from our spending. */
function refillOf({ best, models }: Counter, { quota, arrival }: Reading): number | null {
  const isSure = (quota.windowMs ?? quota.refillPerMs) !== null || (quota.resetMs ?? 0) > 4 * quota.resetStepMs;
  if (best === 'bucket') return isSure ? models.bucket.refillPerMs : null;
  return best === 'fixed' && !mayHaveEnded(models.fixed, arrival.nowMs) ? 0 : null;
}
