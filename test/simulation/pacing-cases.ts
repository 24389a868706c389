import type { LimiterSpec } from './pacing-limiters.js';
import { isBlind, type ServerSpec } from './pacing-server.js';

const limiter =
  (kind: LimiterSpec['kind']) =>
  (limit: number, windowS: number, more: Partial<LimiterSpec> = {}): LimiterSpec => ({
    kind,
    limit,
    windowMs: windowS * 1000,
    phaseMs: windowS * 370,
    ...more,
  });
const [fixed, opening, sliding, weighted, bucket] = (
  ['fixed', 'first-request', 'sliding', 'weighted', 'bucket'] as const
).map(limiter);

type Case = [
  name: string,
  rows: number,
  dialect: ServerSpec['dialect'],
  limiters: LimiterSpec[],
  more?: Partial<ServerSpec>,
];

const hidden = true;
const slow = { latencyMs: [100, 500], concurrency: 32, tokens: [50, 950] } satisfies Partial<ServerSpec>;
const spiky = { spikes: { share: 0.05, ms: 120 } };
const tokens = (limit: number, windowS: number) => bucket(limit, windowS, { unit: 'tokens' });

/** Servers with a twist, in runs of about half a minute, where there is little time to learn. */
const CASES: Case[] = [
  ['burst and sustained limits', 800, 'policy', [fixed(60, 1), fixed(170, 6)]],
  ['only the tighter of two limits shown', 800, 'seconds', [fixed(60, 1), fixed(170, 6)]],
  ['a sliding window', 900, 'policy', [sliding(95, 3)]],
  ['a sliding window with epoch resets', 900, 'epoch', [sliding(70, 2)]],
  ['a weighted window', 900, 'seconds', [weighted(100, 3)]],
  ['windows that open on a request, with epoch resets', 1000, 'epoch', [opening(70, 2)]],
  ['resets reckoned as the reply leaves', 420, 'seconds', [fixed(40, 2)], { reckonsLate: true, latencyMs: [78, 82] }],
  ['a bucket with no reset', 700, 'shopify', [bucket(40, 2)]],
  ['a bucket shared with a rival', 700, 'policy', [bucket(90, 2, { rivals: 0.5 })]],
  ['a window shared with a rival', 700, 'seconds', [fixed(120, 3, { rivals: 0.4 })]],
  ['tokens', 650, 'openai', [bucket(200, 3), tokens(35_000, 3)], slow],
  ['tokens with coarse resets', 650, 'anthropic', [bucket(200, 3), tokens(35_000, 3)], slow],
  ['tokens that cost three times the estimate', 650, 'openai', [tokens(100_000, 3)], { ...slow, tokenFactor: 3 }],
  ['tokens that cost a third of the estimate', 650, 'openai', [tokens(12_000, 3)], { ...slow, tokenFactor: 0.33 }],
  ['requests that cost five each', 630, 'seconds', [fixed(300, 3)], { price: 5 }],
  ['an advertised limit that falls', 900, 'seconds', [fixed(150, 3, { change: { atMs: 10_000, limit: 60 } })]],
  ['a penalty for overrunning', 800, 'seconds', [fixed(85, 3)], { penaltyMs: 5000 }],
  ['a bucket hidden behind a roomy quota', 900, 'epoch', [fixed(5000, 3600), bucket(30, 1, { hidden })]],
  ['a window hidden behind a roomy quota', 900, 'seconds', [fixed(5000, 3600), fixed(60, 2, { hidden })]],
  ['a minute enforced by the second', 600, 'openai', [bucket(1200, 60), bucket(20, 1, { hidden })]],
  ['a silent bucket', 1200, 'silent', [bucket(12, 0.3)]],
  ['a bucket with Retry-After', 900, 'retry-after', [bucket(32, 1)]],
  ['a small bucket with Retry-After', 900, 'retry-after', [bucket(8, 0.25)]],
  ['a silent window', 1000, 'silent', [fixed(100, 3)]],
  ['a silent window of a second', 1000, 'silent', [fixed(35, 1)]],
  ['a silent sliding window', 1000, 'silent', [sliding(70, 2)]],
  ['a window with Retry-After', 1000, 'retry-after', [fixed(100, 3)]],
  ['a window of a second with Retry-After', 1000, 'retry-after', [fixed(35, 1)]],
  ['a sliding window with Retry-After', 1000, 'retry-after', [sliding(70, 2)]],
  ['silent burst and sustained limits', 1800, 'silent', [bucket(60, 1, { burst: 20 }), fixed(170, 6)]],
  ['burst and sustained limits with Retry-After', 1800, 'retry-after', [fixed(60, 1), fixed(170, 6)]],
  ['a silent weighted window', 1000, 'silent', [weighted(100, 3)]],
  ['a silent window of an odd length', 1000, 'silent', [fixed(90, 2.7)]],
  ['a silent limit on tokens', 650, 'silent', [tokens(12_000, 1)], slow],
  ['a silent window that doubles', 1500, 'silent', [fixed(60, 2, { change: { atMs: 13_300, limit: 120 } })]],
  ['a silent window that halves', 1200, 'silent', [fixed(120, 2, { change: { atMs: 11_300, limit: 60 } })]],
  [
    'a limit with Retry-After that triples',
    1500,
    'retry-after',
    [bucket(25, 1, { change: { atMs: 11_000, limit: 75 } })],
  ],
  ['a silent bucket, and strays besides', 1200, 'silent', [bucket(12, 0.3)], { strays: 0.02 }],
  [
    'a cap on concurrency behind a roomy quota',
    1500,
    'epoch',
    [fixed(5000, 3600)],
    { mostInFlight: 5, latencyMs: [50, 150] },
  ],
  ['a silent limit that triples', 1500, 'silent', [bucket(10, 0.4, { change: { atMs: 11_000, limit: 30 } })]],
  ['a silent limit that falls to a third', 1200, 'silent', [bucket(30, 0.4, { change: { atMs: 9000, limit: 10 } })]],
  [
    'no burst at all, refused with 503',
    1200,
    'silent',
    [bucket(40, 1, { burst: 1 })],
    { refusalStatus: 503, latencyMs: [1, 2] },
  ],
  [
    'a small burst, refused with 503',
    2400,
    'silent',
    [bucket(80, 1, { burst: 6 })],
    { refusalStatus: 503, latencyMs: [1, 3] },
  ],
  ['a cap on concurrency', 1500, 'silent', [], { mostInFlight: 5, latencyMs: [50, 150] }],
  ['a cap on concurrency with Retry-After', 2400, 'retry-after', [], { mostInFlight: 8, latencyMs: [50, 150] }],
  ['one request at a time', 600, 'silent', [], { mostInFlight: 1, refusalStatus: 503 }],
  ['a silent penalty', 3000, 'silent', [sliding(25, 1)], { penaltyMs: 4000 }],
  [
    'a window that another program empties once',
    1250,
    'seconds',
    [fixed(150, 5)],
    { raids: [{ atMs: 14_000, share: 1 }] },
  ],
  [
    'a bucket that another program empties once',
    1250,
    'policy',
    [bucket(150, 5)],
    { raids: [{ atMs: 2000, share: 1 }] },
  ],
  ['a spell of refusals with quota left', 2450, 'seconds', [fixed(150, 5)], { spellMs: [8000, 12_000] }],
  ['a silent spell of refusals', 10_000, 'silent', [], { spellMs: [8000, 10_000] }],
  ['spikes: a fixed window', 940, 'seconds', [fixed(100, 3)], spiky],
  ['spikes: epoch resets', 940, 'epoch', [fixed(110, 4)], spiky],
  ['spikes: a sliding window', 900, 'policy', [sliding(95, 3)], spiky],
  ['spikes: two limits', 800, 'policy', [fixed(60, 1), fixed(170, 6)], spiky],
  ['spikes: a bucket with no reset', 700, 'shopify', [bucket(40, 2)], spiky],
  ['spikes: a silent bucket', 1200, 'silent', [bucket(12, 0.3)], spiky],
  ['spikes: a bucket with Retry-After', 900, 'retry-after', [bucket(32, 1)], spiky],
  ['spikes: a silent sliding window', 1000, 'silent', [sliding(70, 2)], spiky],
  [
    'spikes: no burst at all',
    1050,
    'silent',
    [bucket(50, 1, { burst: 1 })],
    { refusalStatus: 503, latencyMs: [0.6, 1.2], spikes: { share: 0.02, ms: 10 } },
  ],
  ['jitter: no burst at all', 1050, 'silent', [bucket(50, 1, { burst: 1 })], { refusalStatus: 503, latencyMs: [1, 4] }],
  ['three 429s in a hundred by chance', 10_000, 'silent', [], { strays: 0.03 }],
  ['one 503 in ten by chance', 5000, 'silent', [], { strays: 0.1, refusalStatus: 503 }],
  [
    'one 503 in twenty by chance, with quota headers',
    1000,
    'epoch',
    [fixed(100, 3)],
    { strays: 0.05, refusalStatus: 503 },
  ],
  [
    'one 503 in twenty by chance, with a roomy quota',
    3000,
    'epoch',
    [fixed(100_000, 600)],
    { strays: 0.05, refusalStatus: 503 },
  ],
  ['one 429 in a hundred by chance', 10_000, 'silent', [], { strays: 0.01 }],
  ['one 503 in twenty by chance', 10_000, 'silent', [], { strays: 0.05, refusalStatus: 503 }],
  ['a window under the headers of a bucket', 200, 'openai', [opening(40, 2)]],
];

const INFORMED = { efficiency: 0.89, refused: 0.005 };
/** The first wall refuses all that is in flight, and in so short a run that alone is over 1%. */
const BLIND = { efficiency: 0.82, refused: 0.04 };

/** The kinds that fall short of those. These bounds keep them from getting worse. */
const HARD: Record<string, Partial<typeof BLIND>> = {
  'silent burst and sustained limits': { refused: 0.08 },
  'burst and sustained limits with Retry-After': { refused: 0.08 },
  'a silent window of an odd length': { refused: 0.06 },
  'a silent limit on tokens': { refused: 0.06 },
  'a silent window that doubles': { efficiency: 0.75 },
  'a silent window that halves': { refused: 0.05 },
  'a silent penalty': { efficiency: 0.7 },
  'three 429s in a hundred by chance': { efficiency: 0.6 },
  'one 503 in twenty by chance': { efficiency: 0.7 },
  'one 503 in twenty by chance, with a roomy quota': { efficiency: 0.7 },
  'one 503 in ten by chance': { efficiency: 0.6 },
};

/** The pacer misses its bound against these. Their tests are expected to fail, and say so once one is met. */
export const BOUND_NOT_MET = new Set([
  'a weighted window',
  'a minute enforced by the second',
  'a silent weighted window',
  'a silent limit on tokens',
  'a silent window that halves',
  'spikes: a silent sliding window',
  'spikes: no burst at all',
]);

export const NAMED_SERVERS = CASES.map(([name, rows, dialect, limiters, more]) => {
  const usual = { latencyMs: [20, 60], concurrency: 16, skewMs: 437 } satisfies Partial<ServerSpec>;
  const spec: ServerSpec = { name, rows, dialect, limiters, ...usual, ...more };
  const { efficiency, refused } = { ...(isBlind(spec) ? BLIND : INFORMED), ...HARD[name] };
  // No pace avoids the refusals that come by chance.
  return { ...spec, expected: { efficiency, refused: refused + (spec.strays ?? 0) } };
});
