import type { Backlog } from '../pacer.js';
import { type Ask, later, nextSlotMs, type Rules, type Wait, waitUntil } from '../step.js';
import { inFlight, type Traffic } from '../traffic.js';
import { bucketModel } from './bucket.js';
import { amountOf, type Meter } from './meter.js';
import type { Claim, Model } from './model.js';
import { slidingModel } from './sliding.js';
import { reopensMs, windowModel } from './window.js';

const MODELS: Record<Meter['kind'], Model> = { window: windowModel, sliding: slidingModel, bucket: bucketModel };

/** When costs are only averages, this share of what is in flight is kept in hand, and one request more. */
const MARGIN_SHARE_OF_FLIGHT = 0.25;
/** But a small quota cannot spare that. */
const MOST_MARGIN_SHARE = 0.05;

export function availableIn(meter: Meter, traffic: Traffic, nowMs: number): number {
  return MODELS[meter.kind].available(meter, traffic, nowMs);
}

function reserveOf(meter: Meter, { reserve }: Rules): number {
  if (reserve === undefined) return 0;
  return 'count' in reserve ? (meter.measure === 'cost' ? reserve.count : 0) : Math.ceil(reserve.share * meter.limit);
}

function backlogOf(meter: Meter, backlog: Readonly<Backlog>): number {
  return Math.max(backlog[meter.measure], meter.measure === 'tokens' ? backlog.requests : 0) * meter.scale;
}

function claimOf(meter: Meter, traffic: Traffic, ask: Ask): Claim {
  const amount = amountOf(meter, ask);
  const unsure = amount + inFlight(traffic, meter.measure) * meter.scale * MARGIN_SHARE_OF_FLIGHT;
  const margin = meter.isExact ? 0 : Math.min(unsure, meter.limit * MOST_MARGIN_SHARE);
  // A reserve that leaves no room for a request would stop the run for good.
  const keep = Math.min(reserveOf(meter, ask.rules) + margin, meter.limit - amount);
  return { ask, traffic, amount, keep, backlog: Math.max(amount, backlogOf(meter, ask.backlog)) };
}

export function holdMeter(meter: Meter, traffic: Traffic, ask: Ask): Wait | undefined {
  const claim = claimOf(meter, traffic, ask);
  if (claim.amount === 0) return undefined;
  const model = MODELS[meter.kind];
  const fits = claim.backlog + claim.keep <= model.available(meter, traffic, ask.nowMs);
  return fits ? undefined : later(model.hold(meter, claim), waitUntil(meter.dueMs, 'quota', ask.nowMs));
}

/** Before the request joins the traffic. */
export function takeMeter(meter: Meter, traffic: Traffic, ask: Ask): void {
  const { nowMs } = ask;
  const claim = claimOf(meter, traffic, ask);
  if (claim.amount === 0) return;
  const model = MODELS[meter.kind];
  if (ask.rules.pace === 'steady') meter.dueMs = nextSlotMs(meter.dueMs, model.gapMs(meter, claim), nowMs);
  if (meter.kind === 'window' && nowMs >= reopensMs(meter, traffic)) meter.pastEdge += claim.amount;
  if (meter.kind === 'bucket') meter.balance = model.available(meter, traffic, nowMs);
  meter.balance -= claim.amount;
  meter.balanceAtMs = nowMs;
}

export function meterTimeMs(meter: Meter, traffic: Traffic, { backlog, rules, nowMs }: Ask): number {
  const reserve = Math.min(reserveOf(meter, rules), meter.limit - 1);
  const shortfall = backlogOf(meter, backlog) - Math.max(0, availableIn(meter, traffic, nowMs) - reserve);
  const stretch = meter.kind === 'bucket' ? 1 : meter.limit / (meter.limit - reserve || 1);
  return shortfall > 0 ? MODELS[meter.kind].timeForMs(meter, shortfall * stretch, nowMs) : 0;
}
