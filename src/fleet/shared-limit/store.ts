import type { Redis } from 'ioredis';
import type { Clock } from '../../clock.js';
import { clamp } from '../../pacing/ask.js';

/** The same in every release, or two would each spend the whole quota. See `StoredBudget`. */
export const BUDGET_PREFIX = 'ratebatch:budget:1:';

/** Never the stored version. A swap that expects it writes a mark, so it fails where Redis can only be read. */
export const PROBE_VERSION = '?';

export interface Write {
  /** Never used before, so that no version can come back after Redis has lost data. */
  readonly version: string;
  readonly json: string;
  readonly keepMs: number;
  /** If it loses, no other writer may win for this long. Without that, a distant process would always lose. */
  readonly claimMs: number;
}

/** Both are empty if nothing is stored. */
export interface Stored {
  readonly version: string;
  readonly json: string;
}

/** Where the budgets are kept. */
export interface Store {
  /** On the store's time, which all processes agree on. */
  readonly clock: Clock;
  readonly roundTripMs: number;
  /** If `version` is still the stored one, makes the write, if any, and gives nothing. Otherwise gives what is stored. */
  swap(key: string, writer: string, version: string, write?: Write): Promise<Stored | undefined>;
}

/** Permits are booked ahead by the round trip, and a pause cannot recall them. So a longer one costs speed instead. */
const LONGEST_ROUND_TRIP_MS = 30;

const SWAP_SCRIPT = `
local writer, expected, version, json, keepMs, claimMs = unpack(ARGV)
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local stored, claimant, claimEnds = unpack(redis.call('HMGET', KEYS[1], 'version', 'claimant', 'claimEnds'))
if expected == '${PROBE_VERSION}' then
  redis.call('HSET', KEYS[1], 'probed', 1)
  if not stored then redis.call('DEL', KEYS[1]) end
end
local isClaimed = claimant and claimant ~= writer and tonumber(claimEnds) > now
if (stored or '') ~= expected or (version and isClaimed) then
  if stored and version and claimMs ~= '0' and not isClaimed then
    redis.call('HSET', KEYS[1], 'claimant', writer, 'claimEnds', now + claimMs)
  end
  return {time[1], time[2], stored or '', redis.call('HGET', KEYS[1], 'json') or ''}
end
if version then
  redis.call('HSET', KEYS[1], 'version', version, 'json', json, 'claimEnds', 0)
  redis.call('PEXPIRE', KEYS[1], keepMs)
end
return time
`;

type WithSwap = Redis & { swap(key: string, ...values: (string | number)[]): Promise<string[]> };

type Swap = (...args: Parameters<Store['swap']>) => Promise<{ atMs: number; stored: Stored | undefined }>;

/** Keeps time by the swaps, each of which tells when it was made. The first offset is a guess. */
export function createStore(local: Clock, swap: Swap, firstOffsetMs = 0): Store {
  let offsetMs = firstOffsetMs;
  const store = {
    clock: { ...local, nowMs: () => local.nowMs() + offsetMs },
    roundTripMs: 0,
    async swap(...args: Parameters<Swap>): Promise<Stored | undefined> {
      const sentMs = local.nowMs();
      const { atMs, stored } = await swap(...args);
      const receivedMs = local.nowMs();
      // The other clock was read between the two, so each quick answer tightens the estimate.
      offsetMs = clamp(offsetMs, atMs - receivedMs, atMs - sentMs);
      // Our own stalls count too: on a busy machine, booking further ahead is what keeps the pace.
      store.roundTripMs += (Math.min(receivedMs - sentMs, LONGEST_ROUND_TRIP_MS) - store.roundTripMs) / 16;
      return stored;
    },
  };
  return store;
}

export async function redisStore(redis: Redis, local: Clock): Promise<Store> {
  redis.defineCommand('swap', { lua: SWAP_SCRIPT, numberOfKeys: 1 });
  const store = createStore(local, async (key, writer, expected, write) => {
    const values = write ? [write.version, write.json, Math.ceil(write.keepMs), Math.ceil(write.claimMs)] : [];
    const [seconds, micros, version, json = ''] = await (redis as WithSwap).swap(key, writer, expected, ...values);
    const atMs = Number(seconds) * 1000 + Number(micros) / 1000;
    return { atMs, stored: version === undefined ? undefined : { version, json } };
  });
  // Sets the clock, and throws if this Redis is a replica or is full.
  await store.swap(BUDGET_PREFIX, '', PROBE_VERSION);
  return store;
}
