import { seeded } from '../support/random.js';
import type { LimiterSpec } from './pacing-limiters.js';
import type { ServerSpec } from './pacing-server.js';

const WINDOWS_S = [1, 1, 2, 3, 5, 10, 10, 15, 30, 60, 60, 60, 300, 900, 3600];
const SLOWEST_PER_S = 2 / 60;
const FASTEST_PER_S = 2000;
/** Keeps ten windows of the largest limit quick to simulate. */
const LARGEST_LIMIT = 2000;

const ANY_KIND = ['seconds', 'epoch', 'epoch-ms', 'fraction', 'policy'] as const;
const DIALECTS_BY_KIND = {
  fixed: [...ANY_KIND, 'seconds', 'epoch', 'hubspot', 'seconds-down'],
  'first-request': [...ANY_KIND, 'laravel'],
  sliding: [...ANY_KIND, 'hubspot'],
  bucket: [...ANY_KIND, 'openai', 'openai', 'anthropic', 'shopify'],
} as const;

/** A server drawn at random, with a batch of 10 to 16 windows. A third of them advertise nothing. */
export function drawServer(seed: number | string): ServerSpec {
  const random = seeded(`server ${seed}`);
  const logBetween = (low: number, high: number) => low * (high / low) ** random();
  const kind = random.pick(['fixed', 'fixed', 'first-request', 'sliding', 'bucket', 'bucket'] as const);
  const windowS = random.pick(WINDOWS_S);
  const least = Math.max(2, SLOWEST_PER_S * windowS);
  const limit = Math.round(logBetween(least, Math.min(LARGEST_LIMIT, FASTEST_PER_S * windowS)));
  const rivals = limit >= 20 && random.chance(0.2) ? random.between(0.1, 0.5) : 0;
  const limiter: LimiterSpec = { kind, limit, windowMs: windowS * 1000, phaseMs: random() * windowS * 1000, rivals };
  const dialect = random.chance(1 / 3)
    ? random.pick(['silent', 'retry-after'] as const)
    : random.pick(DIALECTS_BY_KIND[kind]);
  const typicalMs = logBetween(4, Math.min(500, windowS * 80));
  const jitter = random.between(0.05, 0.5);
  // The quota is the bottleneck: there are slots for at least three times its rate.
  const concurrency = Math.max(16, Math.ceil((3 * limit * typicalMs) / limiter.windowMs));
  return {
    name: `${seed}: ${kind} ${limit}/${windowS}s, ${dialect}, ${Math.round(typicalMs)} ms${rivals ? `, rivals ${Math.round(rivals * 100)}%` : ''}`,
    rows: Math.ceil(limit * (1 - rivals) * random.between(10, 16)),
    limiters: [limiter],
    dialect,
    latencyMs: [typicalMs * (1 - jitter), typicalMs * (1 + jitter)],
    concurrency,
    skewMs: random.chance(0.5) ? random.between(-600_000, 600_000) : random.between(0, 1000),
    refusalStatus: dialect === 'epoch' ? 403 : 429,
  };
}
