import type { Quota } from '../../signals/signals.js';
import { clamp, NEVER, SECOND_MS, type Weight } from '../ask.js';
import type { LimitBase } from '../enforce/enforcer.js';
import { type Guard, newGuard } from '../guard.js';
import { type Interval, periodMs } from './edge.js';
import { reopensMs } from './fixed.js';
import { chargeAll, correctAll, type Modelled, misfit, newModelled, score } from './models.js';
import { newPrice, type Price, samplePrice } from './price.js';
import { type Arrival, type Reading, resetInterval, windowShownBy } from './reading.js';
import { isDoubted, newTrust, type Trust, weigh } from './trust.js';

/** Our copy of one advertised counter. Amounts are in the server's units. */
export interface Counter extends LimitBase, Modelled {
  readonly kind: 'counter';
  /** Its trial is never due while the counter is believed. */
  readonly guard: Guard;
  readonly name: string;
  readonly unit: string;
  /** Which of a request's weights it counts. */
  readonly measure: keyof Weight;
  readonly price: Price;
  readonly trust: Trust;
  /** Resets are multiplied by `scale`, which is 1/1000 if they count milliseconds, and put off by `lateMs`. */
  readonly reset: { readonly scale: number; lateMs: number };
  /** The reply to the latest-sent request so far. */
  last: { number: number; remaining: number; required: number; heardMs: number } & Interval;
  /** When the next request is due, while the quota is being spread. */
  dueMs: number;
}

/** What it takes to read a reply. */
type Basics = Pick<Counter, 'limit' | 'measure' | 'price' | 'reset' | 'last'>;

/** A reset that proves early is put off by this, doubling, up to the second that rounding down can hide. */
const FIRST_LATENESS_MS = 50;

/** A server that shows whichever quota is tightest changes the limit as it does, so the limit is part of the id. */
export function counterId({ unit, name, limit, partition }: Quota): string {
  return `${unit} ${name} ${limit ?? ''} ${partition ?? ''}`;
}

/** What a request takes from the counter. One that outweighs it all goes when the quota is whole. */
export function amountOf({ limit, measure, price }: Basics, weight: Weight): number {
  return Math.min(limit, weight[measure] * price.each);
}

function corrected(quota: Quota, reset: Counter['reset']): Quota {
  const { resetMs, resetAtMs, resetStepMs, refills, remaining, limit } = quota;
  // Only rounding down gives a reset of 0 to a window that is in use.
  if (resetMs === 0 && resetAtMs === null && !refills && remaining !== limit) reset.lateMs = resetStepMs * reset.scale;
  const { scale, lateMs } = reset;
  if (resetMs === null || (scale === 1 && lateMs === 0)) return quota;
  const atMs = resetAtMs === null ? null : resetAtMs + lateMs;
  return { ...quota, resetMs: resetMs * scale + lateMs, resetAtMs: atMs, resetStepMs: resetStepMs * scale };
}

export function readingOf(counter: Basics, given: Quota, arrival: Arrival): Reading {
  const { request, traffic, refused } = arrival;
  const { measure, price } = counter;
  const quota = corrected(given, counter.reset);
  const { earliestMs, latestMs } = resetInterval(quota, arrival);
  const others = request.beside[measure] + traffic.sent[measure] - request.through[measure];
  const amount = refused ? 0 : amountOf(counter, request);
  const isNewest = request.number >= counter.last.number;
  const overlap = others * price.each;
  return { arrival, quota, remaining: quota.remaining ?? 0, amount, earliestMs, latestMs, overlap, isNewest };
}

export function newCounter(quota: Quota, arrival: Arrival, resetScale = 1): Counter {
  const { request, refused, nowMs } = arrival;
  const { name, unit, required = 0 } = quota;
  const measure = unit.includes('token') ? 'tokens' : 'cost';
  const remaining = quota.remaining ?? 0;
  const limit = Math.max(quota.limit ?? remaining + request[measure], remaining, 1);
  const price = newPrice(unit, refused ? 0 : (limit - remaining) / (request[measure] || 1), remaining, nowMs);
  const last = { number: request.number, remaining, required, earliestMs: -NEVER, latestMs: NEVER, heardMs: nowMs };
  const known: Basics = { limit, measure, price, last, reset: { scale: resetScale, lateMs: 0 } };
  const reading = readingOf(known, quota, arrival);
  const modelled = newModelled({ limit, windowMs: windowShownBy(reading.quota) }, reading, reading.amount);
  const traits = { kind: 'counter', id: counterId(quota), basis: 'advertised', name, unit } as const;
  return { ...traits, ...known, ...modelled, guard: newGuard(nowMs), dueMs: -NEVER, trust: newTrust(reading) };
}

/** A request that went after the reset was refused, so the window ends later than it says. */
function allowForRefusal({ id, reset, models, best, trust }: Counter, { quota, arrival }: Reading): void {
  const { request, traffic } = arrival;
  if (request.defies?.includes(id) || best !== 'fixed' || request.sentMs < reopensMs(models.fixed, traffic)) return;
  const isPast = quota.resetMs === null && trust.first.resetMs !== null;
  reset.lateMs = clamp(isPast ? SECOND_MS : 2 * reset.lateMs, FIRST_LATENESS_MS, SECOND_MS);
}

/** Counts an accepted request. */
export function charge(counter: Counter, arrival: Arrival): void {
  chargeAll(counter, amountOf(counter, arrival.request), arrival);
  counter.price.weight += arrival.request[counter.measure];
}

/** What comes back each millisecond, if the best model knows that apart from our spending. */
function knownRefill({ best, models }: Counter, { quota }: Reading): number | null {
  const isSure = (quota.windowMs ?? quota.refillPerMs) !== null || (quota.resetMs ?? 0) > 4 * quota.resetStepMs;
  if (best === 'bucket') return isSure ? models.bucket.refillPerMs : null;
  return best === 'fixed' && models.fixed.pastEdge === 0 ? 0 : null;
}

/** Corrects the counter by a reply that shows it. */
export function observe(counter: Counter, reading: Reading): void {
  const { arrival, remaining, quota, isNewest, amount, earliestMs, latestMs } = reading;
  const { request, refused, nowMs } = arrival;
  const hasMoved = remaining !== counter.trust.still.remaining;
  if (isNewest) weigh(counter, reading);
  const isOld = !hasMoved && isDoubted(counter.trust) && !refused && misfit(counter, reading) !== 0;
  if (isNewest && !isOld) score(counter, reading);
  if (refused) allowForRefusal(counter, reading);
  else charge(counter, arrival);
  if (isOld) return;
  if (isNewest) samplePrice(counter.price, counter.limit, reading, knownRefill(counter, reading));
  if (quota.limit === null) counter.limit = Math.max(counter.limit, remaining + amount);
  if (!refused) counter.windowMs = quota.windowMs ?? Math.max(counter.windowMs, windowShownBy(quota));
  correctAll(counter, { ...reading, isStale: counter.trust.isStale });
  if (!quota.refills) counter.windowMs ||= periodMs(counter.models.fixed.edge) ?? 0;
  const required = quota.required ?? 0;
  if (isNewest) counter.last = { number: request.number, remaining, required, earliestMs, latestMs, heardMs: nowMs };
}
