import { seeded } from '../support/random.js';
import type { LimiterSpec } from './pacing-limiters.js';
import { isBlind, type ServerSpec } from './pacing-server.js';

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

type Random = ReturnType<typeof seeded>;

interface Twist {
  /** The servers that it makes sense for. */
  suits?: (spec: ServerSpec) => boolean;
  /** Two twists of one counter would hide each other. */
  isOfCounter?: boolean;
  apply(spec: ServerSpec, random: Random, limiter: LimiterSpec): Partial<ServerSpec>;
}

const advertises = (spec: ServerSpec) => !isBlind(spec);
const ofCounter = { suits: advertises, isOfCounter: true };

const TWISTS: Record<string, Twist> = {
  stuck: {
    ...ofCounter,
    apply: (_, random, { windowMs }) => ({
      stuck: { share: random.pick([0, 0, random(), 1]), resetMs: random.pick([1000, windowMs]) },
      refusalStatus: 429,
    }),
  },
  stale: {
    ...ofCounter,
    apply: (_, random, { windowMs }) => ({ staleMs: Math.min(2000, windowMs * random.between(0.05, 0.3)) }),
  },
  'reset in ms': {
    isOfCounter: true,
    suits: ({ dialect }) => dialect === 'seconds' || dialect === 'policy',
    apply: () => ({ resetInMs: true }),
  },
  nodes: {
    ...ofCounter,
    apply({ rows, concurrency }, random) {
      const nodes = random.int(2, 4);
      return { nodes, rows: rows * nodes, concurrency: concurrency * nodes };
    },
  },
  raids: {
    apply: (_, random, { windowMs }) => ({
      raids: Array.from({ length: random.int(1, 3) }, (_, nth) => ({
        atMs: windowMs * (3 * nth + random.between(0.2, 3)),
        share: random.between(0.3, 1),
      })),
    }),
  },
  'failing rows': {
    apply: ({ rows }, random) => ({
      failingRows: { every: Math.min(random.int(15, 100), Math.ceil(rows / 2)), status: random.pick([429, 503]) },
    }),
  },
  chance: { apply: (_, random) => ({ strays: random.between(0.01, 0.08), refusalStatus: 429 }) },
  'two hidden limits': {
    suits: (spec) => isBlind(spec) && spec.limiters[0].windowMs >= 5000 && spec.limiters[0].limit >= 10,
    apply({ limiters }, random, { limit, windowMs }) {
      const shortMs = [1000, 10_000, 60_000].findLast((ms) => ms <= windowMs / 5);
      const count = Math.ceil(((limit * shortMs) / windowMs) * random.between(1.5, 3));
      const kind = random.pick(['fixed', 'sliding', 'bucket'] as const);
      return { limiters: [...limiters, { kind, limit: count, windowMs: shortMs }] };
    },
  },
  freezes: {
    apply(_, random, { windowMs }) {
      const everyMs = Math.max(windowMs / 20, random.between(500, 3000));
      return { freezes: { everyMs, forMs: Math.min(2000, everyMs * random.between(0.05, 0.22)) } };
    },
  },
};

/** An honest server with one or two twists. */
export function drawTwistedServer(seed: number): ServerSpec {
  const random = seeded(`twists ${seed}`);
  const first = random.pick(Object.keys(TWISTS));
  const suits = (name: string, spec: ServerSpec) => TWISTS[name].suits?.(spec) ?? true;
  let spec = drawServer(`${seed}`);
  for (let draw = 1; !suits(first, spec); draw++) spec = drawServer(`${seed}.${draw}`);
  const others = Object.keys(TWISTS).filter(
    (name) => name !== first && suits(name, spec) && !(TWISTS[name].isOfCounter && TWISTS[first].isOfCounter),
  );
  const names = random.chance(0.5) ? [first] : [first, random.pick(others)];
  for (const name of names) spec = { ...spec, ...TWISTS[name].apply(spec, random, spec.limiters[0]) };
  return { ...spec, name: `${spec.name}; ${names.join(', ')}` };
}
