import type { Rate } from '../text/units.js';

/** One limit, as of the moment that the reply leaves. */
export interface LimitState extends Rate {
  readonly name: string;
  readonly remaining: number;
  /** Until more is allowed. On a refusal, until this request is. */
  readonly resetMs: number;
  /** Until the whole allowance is back. */
  readonly fullMs: number;
}

type Fields = Record<string, string | number>;

interface SandboxDialect {
  /** For every reply. Most dialects have room only for the tightest limit. */
  readonly quota?: (tightest: LimitState, wallMs: number, all: readonly LimitState[]) => Fields;
  /** Added to a refusal. */
  readonly refusal?: (waitMs: number) => Fields;
}

/** Rounded up, so that a caller who waits this long is never early. */
export function wholeSeconds(ms: number): number {
  return Math.max(0, Math.ceil(ms / 1000 - 1e-9));
}

export function retryAfterSeconds(waitMs: number): number {
  return Math.max(1, wholeSeconds(waitMs));
}

const retryAfter = (waitMs: number): Fields => ({ 'Retry-After': retryAfterSeconds(waitMs) });
const exactSeconds = (ms: number): string => (Math.ceil(ms) / 1000).toFixed(3);
const epochReset = (limit: LimitState, wallMs: number): number => wholeSeconds(wallMs + limit.resetMs);
const used = (limit: LimitState): number => limit.count - limit.remaining;

function trio(prefix: string, limit: LimitState, reset: string | number): Fields {
  return { [`${prefix}-Limit`]: limit.count, [`${prefix}-Remaining`]: limit.remaining, [`${prefix}-Reset`]: reset };
}

/** The drafts have no way to write a window that is not whole seconds. */
function policies(all: readonly LimitState[], item: (limit: LimitState) => string): Fields {
  const items = all
    .filter(({ windowMs }) => windowMs % 1000 === 0)
    .map((limit) => `${item(limit)};w=${limit.windowMs / 1000}`);
  return items.length > 0 ? { 'RateLimit-Policy': items.join(', ') } : {};
}

function namedDraft(remainingKey: string, resetKey: string): SandboxDialect {
  const item = ({ name, remaining, resetMs }: LimitState): string =>
    `"${name}";${remainingKey}=${remaining};${resetKey}=${wholeSeconds(resetMs)}`;
  return {
    quota: (_tightest, _wallMs, all) => ({
      RateLimit: all.map(item).join(', '),
      ...policies(all, ({ name, count }) => `"${name}";q=${count}`),
    }),
    refusal: retryAfter,
  };
}

/** As Go prints a duration: `12ms`, `1.5s`, `6m0s`, `1h0m3s`. */
function goDuration(exactMs: number): string {
  const ms = Math.ceil(exactMs);
  if (ms > 0 && ms < 1000) return `${ms}ms`;
  const hours = ms >= 3_600_000 ? `${Math.floor(ms / 3_600_000)}h` : '';
  const minutes = ms >= 60_000 ? `${Math.floor(ms / 60_000) % 60}m` : '';
  return `${hours}${minutes}${(ms % 60_000) / 1000}s`;
}

const DIALECTS = {
  // The drafts are at https://github.com/ietf-wg-httpapi/ratelimit-headers; this one is draft 6.
  ietf: {
    quota: (limit, _wallMs, all) => ({
      ...trio('RateLimit', limit, wholeSeconds(limit.resetMs)),
      ...policies(all, ({ count }) => `${count}`),
    }),
    refusal: retryAfter,
  },
  'ietf-7': {
    quota: (limit, _wallMs, all) => ({
      RateLimit: `limit=${limit.count}, remaining=${limit.remaining}, reset=${wholeSeconds(limit.resetMs)}`,
      ...policies(all, ({ count }) => `${count}`),
    }),
    refusal: retryAfter,
  },
  'ietf-10': namedDraft('r', 't'),
  'ietf-12': namedDraft('a', 'w'),
  'x-ratelimit': { quota: (limit) => trio('X-RateLimit', limit, wholeSeconds(limit.resetMs)), refusal: retryAfter },
  github: {
    quota: (limit, wallMs) => ({
      ...trio('X-RateLimit', limit, epochReset(limit, wallMs)),
      'X-RateLimit-Used': used(limit),
      'X-RateLimit-Resource': 'core',
    }),
  },
  gitlab: {
    quota: (limit, wallMs) => ({
      ...trio('RateLimit', limit, epochReset(limit, wallMs)),
      'RateLimit-Observed': used(limit),
    }),
    refusal: retryAfter,
  },
  openai: {
    quota: (limit) => ({
      'x-ratelimit-limit-requests': limit.count,
      'x-ratelimit-remaining-requests': limit.remaining,
      'x-ratelimit-reset-requests': goDuration(limit.fullMs),
    }),
    refusal: (waitMs) => ({ ...retryAfter(waitMs), 'retry-after-ms': Math.max(1, Math.ceil(waitMs)) }),
  },
  anthropic: {
    quota(limit, wallMs) {
      const full = new Date(wholeSeconds(wallMs + limit.fullMs) * 1000);
      return trio('Anthropic-RateLimit-Requests', limit, full.toISOString().replace('.000', ''));
    },
    refusal: retryAfter,
  },
  shopify: {
    quota: (limit) => ({ 'X-Shopify-Shop-Api-Call-Limit': `${used(limit)}/${limit.count}` }),
    refusal: (waitMs) => ({ 'Retry-After': retryAfterSeconds(waitMs).toFixed(1) }),
  },
  discord: {
    quota: (limit, wallMs) => ({
      ...trio('X-RateLimit', limit, exactSeconds(wallMs + limit.resetMs)),
      'X-RateLimit-Reset-After': exactSeconds(limit.resetMs),
      'X-RateLimit-Bucket': limit.name,
    }),
    refusal: retryAfter,
  },
  hubspot: {
    quota: (limit) => ({
      'X-HubSpot-RateLimit-Max': limit.count,
      'X-HubSpot-RateLimit-Remaining': limit.remaining,
      'X-HubSpot-RateLimit-Interval-Milliseconds': limit.windowMs,
    }),
  },
  okta: { quota: (limit, wallMs) => trio('X-Rate-Limit', limit, epochReset(limit, wallMs)) },
  reddit: {
    quota: (limit) => ({
      'X-Ratelimit-Used': used(limit),
      'X-Ratelimit-Remaining': limit.remaining.toFixed(1),
      'X-Ratelimit-Reset': wholeSeconds(limit.resetMs),
    }),
  },
  'retry-after': { refusal: retryAfter },
  none: {},
} satisfies Record<string, SandboxDialect>;

export type DialectName = keyof typeof DIALECTS;
export const DIALECT_NAMES = Object.keys(DIALECTS) as DialectName[];

/** `states` has the tightest first. */
export function quotaHeaders(
  name: DialectName,
  states: readonly LimitState[],
  refused: boolean,
  wallMs: number,
): Fields {
  const { quota, refusal }: SandboxDialect = DIALECTS[name];
  const [tightest] = states;
  if (!tightest) return {};
  return { ...quota?.(tightest, wallMs, states), ...(refused ? refusal?.(tightest.resetMs) : {}) };
}
