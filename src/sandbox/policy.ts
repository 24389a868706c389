import { createHash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { RatebatchError } from '../errors.js';
import { compileRoute } from '../lanes/route-pattern.js';
import { formatDuration, type Rate } from '../text/units.js';
import type { FailMode, PolicyOptions } from './options.js';

/** One limit, as it is counted for one caller or for all. */
export interface PolicyCounter {
  /** Short, and holds no API key. */
  readonly id: string;
  readonly scope: 'key' | 'ip' | 'global';
  readonly rate: Rate;
}

/** What one request has to pay, and where. */
export interface Charge {
  /** A digest of the API key or the address. */
  readonly caller: string;
  readonly counters: readonly PolicyCounter[];
  readonly cost: number;
  readonly fail: FailMode;
}

export type Policy = (method: string, path: string, headers: IncomingHttpHeaders, address: string) => Charge;

export function describeRate({ count, windowMs }: Rate): string {
  return `${count} per ${formatDuration(windowMs)}`;
}

/** `Authorization` without its scheme, or else `X-Api-Key`. Empty if there is none. */
function apiKeyOf(headers: IncomingHttpHeaders): string {
  return headers.authorization?.replace(/^(\S+ +|bearer$)/i, '') || String(headers['x-api-key'] ?? '');
}

function countersFor(scope: PolicyCounter['scope'], owner: string, rates: readonly Rate[]): PolicyCounter[] {
  const counters = rates.map((rate) => ({ id: `${owner}:${rate.count}/${rate.windowMs}`, scope, rate }));
  // A limit that is stated twice is still paid once.
  return counters.filter(({ id }, index) => counters.findIndex((other) => other.id === id) === index);
}

function refuseContradictions(options: PolicyOptions): void {
  const { limits = [], anonymousLimits = [], globalLimits = [], tiers = [], routes = [] } = options;
  for (const rate of [limits, anonymousLimits, globalLimits, ...tiers.map((tier) => tier.limits)].flat()) {
    const route = routes.find(({ cost = 1 }) => cost > rate.count);
    if (!route) continue;
    throw new RatebatchError(
      `routes.${route.pattern}.cost is ${route.cost ?? 1}, which can never fit the limit of ${describeRate(rate)}. ` +
        'Lower the cost or raise the limit.',
    );
  }
  const tierOfKey = new Map<string, string>();
  for (const { name, keys } of tiers) {
    for (const [index, key] of keys.entries()) {
      const other = tierOfKey.get(key) ?? name;
      if (other !== name)
        throw new RatebatchError(`tiers.${name}.keys[${index}] is also in tiers.${other}. Keep it in one.`);
      tierOfKey.set(key, name);
    }
  }
}

export function compilePolicy(options: PolicyOptions): Policy {
  refuseContradictions(options);
  const { limits = [], anonymousLimits = limits, tiers = [], fail = 'open' } = options;
  const tierLimits = new Map(tiers.flatMap((tier) => tier.keys.map((key) => [key, tier.limits] as const)));
  const routes = (options.routes ?? []).map((route) => ({ ...route, matches: compileRoute(route.pattern) }));
  const backstop = countersFor('global', 'global', options.globalLimits ?? []);

  return (method, path, headers, address) => {
    const key = apiKeyOf(headers);
    const scope = key ? 'key' : 'ip';
    const caller = createHash('sha256')
      .update(`${scope} ${key || address}`)
      .digest('base64url');
    const rates = key ? (tierLimits.get(key) ?? limits) : anonymousLimits;
    const route = routes.find(({ matches }) => matches(method, path));
    return {
      caller,
      counters: [...countersFor(scope, caller, rates), ...backstop],
      cost: route?.cost ?? 1,
      fail: route?.fail ?? fail,
    };
  };
}
