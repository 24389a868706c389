import { refillPerMs } from './advertised/bucket.js';
import { latestEndMs, periodMs } from './advertised/edge.js';
import type { Meter } from './advertised/meter.js';
import { logWindowMs } from './advertised/sliding.js';
import { availableIn, meterTimeMs } from './advertised/spend.js';
import { learnedLimit } from './learned/learner.js';
import type { Backlog, LimitView, StatedLimits } from './pacer.js';
import type { Pool } from './pool.js';
import type { ScopeState } from './scope.js';
import { type StatedState, statedRemaining, windowsOf } from './stated.js';
import { NEVER, type Rules } from './step.js';

/** What the state means for people: the limits as now understood, and the time that they will cost. */

function windowOf(meter: Meter): number | null {
  if (meter.kind === 'window') return periodMs(meter.edge);
  if (meter.kind === 'sliding') return logWindowMs(meter);
  return refillPerMs(meter) > 0 ? Math.round(meter.limit / refillPerMs(meter)) : null;
}

function poolViews(host: string, key: string, pool: Pool, nowMs: number): LimitView[] {
  const poolName = key.startsWith('limits ') ? '' : key.slice(key.indexOf(' ') + 1);
  const views = pool.meters.map((meter): LimitView => {
    const endMs = latestEndMs(meter.edge);
    const hasEnded = meter.kind === 'window' && endMs <= nowMs;
    const left = hasEnded ? meter.limit - meter.pastEdge : availableIn(meter, pool.traffic, nowMs);
    return {
      host,
      name: [poolName, meter.name].filter(Boolean).join(' '),
      unit: meter.unit,
      basis: 'advertised',
      limit: meter.limit,
      windowMs: windowOf(meter),
      remaining: Math.max(0, Math.floor(left)),
      resetMs: endMs > nowMs && endMs < NEVER / 2 ? Math.round(endMs - nowMs) : null,
    };
  });
  const learned = learnedLimit(pool.learner);
  if (learned) views.push({ host, name: poolName, basis: 'learned', ...learned, remaining: null, resetMs: null });
  return views;
}

export function scopeViews(host: string, state: ScopeState, nowMs: number): LimitView[] {
  return Object.entries(state.pools).flatMap(([key, pool]) => poolViews(host, key, pool, nowMs));
}

export function statedViews(host: string, state: StatedState, stated: StatedLimits, nowMs: number): LimitView[] {
  const view = { host, name: '', basis: 'stated', resetMs: null } as const;
  const views = windowsOf(stated).map(({ measure, rate }): LimitView => {
    const remaining = Math.floor(statedRemaining(state, measure, rate, nowMs));
    return {
      ...view,
      unit: measure === 'cost' ? 'requests' : 'tokens',
      limit: rate.count,
      windowMs: rate.windowMs,
      remaining,
    };
  });
  if (stated.qps)
    views.push({ ...view, name: 'qps', unit: 'requests', limit: stated.qps, windowMs: 1000, remaining: null });
  return views;
}

export function poolTimeMs(pool: Pool, backlog: Backlog, rules: Rules, nowMs: number): number {
  const pausedMs = Math.max(0, (pool.pause?.untilMs ?? nowMs) - nowMs);
  const learned = learnedLimit(pool.learner);
  const learnedMs = learned ? (backlog.requests / learned.limit) * (learned.windowMs ?? pool.traffic.typicalMs) : 0;
  const ask = { cost: 0, tokens: 0, backlog, rules, nowMs };
  return Math.max(pausedMs + learnedMs, ...pool.meters.map((meter) => meterTimeMs(meter, pool.traffic, ask)));
}
