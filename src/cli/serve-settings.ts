import { RatebatchError } from '../errors.js';
import type { OptionTable } from '../options/table.js';
import { readValues } from '../options/values.js';
import { readOptionsFile } from '../options/yaml-file.js';
import type { SandboxOptions } from '../sandbox/options.js';
import { SERVE_OPTIONS, type ServeFlags } from './serve-options.js';

const TIER = {
  keys: { takes: 'name', help: 'its API keys', repeats: true, required: true },
  limit: { ...SERVE_OPTIONS.limit, required: true },
} as const satisfies OptionTable;

const ROUTE = {
  cost: { takes: 'n', zero: true, most: '1000000000', help: 'what such a request counts as' },
  fail: SERVE_OPTIONS.fail,
} as const satisfies OptionTable;

const IN_FILE = {
  ...SERVE_OPTIONS,
  anonymousLimit: SERVE_OPTIONS.limit,
  globalLimit: SERVE_OPTIONS.limit,
  tiers: { mapOf: TIER, help: 'keys with limits of their own' },
  routes: { mapOf: ROUTE, help: 'cost and failure mode by path' },
} as const satisfies OptionTable;

export function serveOptions({ config, ...flags }: ServeFlags): SandboxOptions {
  const all = { ...(config === undefined ? {} : readOptionsFile(IN_FILE, config).flags), ...flags };
  const { limit, anonymousLimit, globalLimit, redis, ...values } = readValues(IN_FILE, all);
  if (flags.fail !== undefined && redis === undefined) {
    throw new RatebatchError('--fail says what to do while Redis is down. Add --redis URL, or leave --fail out.');
  }
  return {
    ...values,
    redisUrl: redis,
    limits: all.limit && limit,
    anonymousLimits: all.anonymousLimit && anonymousLimit,
    globalLimits: all.globalLimit && globalLimit,
    tiers: Object.entries(all.tiers ?? {}).map(([name, tier]) => {
      const { keys, limit: limits } = readValues(TIER, tier);
      return { name, keys, limits };
    }),
    routes: Object.entries(all.routes ?? {}).map(([pattern, route]) => ({ pattern, ...readValues(ROUTE, route) })),
  };
}
