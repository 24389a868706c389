import type { Redis } from 'ioredis';
import { COST_SLACK } from '../limits/algorithm.js';
import { EXACT_ENTRIES } from '../limits/sliding-window.js';
import type { Limiter, LimiterReading } from './limiter.js';
import type { AlgorithmName } from './options.js';

/**
 * The arithmetic of `limits/`, restated so that a decision is one atomic step on Redis's clock, however many servers
 * contend. A test holds the two to the same answers. Each algorithm reads a counter `c` and gives it `used`,
 * `msUntil(target)`, which is the time until no more than that is used, and `spend()`.
 *
 * KEYS are the counters. ARGV is the algorithm, the cost, then each counter's count and window.
 */
export const CHARGE_SCRIPT = `
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local name, cost = ARGV[1], tonumber(ARGV[2])
local read = {}

local function pack(...) return cmsgpack.pack({...}) end
local function unpacked(text) return text and cmsgpack.unpack(text) end

function read.fixed(c)
  local used, ends = unpack(unpacked(redis.call('GET', c.key)) or {0, 0})
  if ends <= now then used, ends = 0, now + c.window end
  c.used = used
  function c.msUntil() return ends - now end
  function c.spend() redis.call('SET', c.key, pack(c.used + cost, ends)) end
end

function read.bucket(c)
  local used, at = unpack(unpacked(redis.call('GET', c.key)) or {0, now})
  c.used = math.max(0, used - math.max(0, now - at) * c.count / c.window)
  function c.msUntil(target) return (c.used - target) * c.window / c.count end
  function c.spend() redis.call('SET', c.key, pack(c.used + cost, math.max(at, now))) end
end
read.leaky = read.bucket

-- A list of {when it leaves the window, the total before it, the total after it}.
function read.sliding(c)
  local function entry(index) return unpacked(redis.call('LINDEX', c.key, index)) end
  while entry(0) and entry(0)[1] <= now do redis.call('LPOP', c.key) end
  local last = entry(-1)
  c.used = last and last[3] - entry(0)[2] or 0
  function c.msUntil(target)
    local index = target > 0 and 0 or -1
    while last[3] - entry(index)[3] > target do index = index + 1 end
    return entry(index)[1] - now
  end
  function c.spend()
    local total = last and last[3] or 0
    local added = {math.max(now + c.window, last and last[1] or 0), total, total + cost}
    local function slice(ms) return math.floor(ms * ${EXACT_ENTRIES} / c.window) end
    if redis.call('LLEN', c.key) >= ${EXACT_ENTRIES} and slice(last[1]) == slice(added[1]) then
      added[2] = unpacked(redis.call('RPOP', c.key))[2]
    end
    redis.call('RPUSH', c.key, pack(unpack(added)))
    last = added
  end
end

local function waitFor(c, amount)
  return c.used + amount <= c.count + ${COST_SLACK} and 0 or c.msUntil(c.count - amount)
end

local counters, spends = {}, cost > 0
for i, key in ipairs(KEYS) do
  local c = {key = key, count = tonumber(ARGV[2 * i + 1]), window = tonumber(ARGV[2 * i + 2])}
  read[name](c)
  c.wait = waitFor(c, cost)
  spends = spends and c.wait == 0
  counters[i] = c
end

local readings = {}
for i, c in ipairs(counters) do
  local delay = spends and name == 'leaky' and waitFor(c, c.count) or 0
  if spends then
    c.spend()
    c.used = c.used + cost
    redis.call('PEXPIRE', c.key, math.ceil(waitFor(c, c.count)) + 1)
  end
  local remaining = math.floor(math.max(0, c.count - c.used) + ${COST_SLACK})
  readings[i] = {
    waitMs = c.wait, delayMs = delay, remaining = remaining,
    moreMs = waitFor(c, math.min(c.count, remaining + 1)), fullMs = waitFor(c, c.count),
  }
end
-- As text, because Redis cuts the fraction off a number.
return cjson.encode(readings)
`;

type WithCharge = Redis & { charge(keyCount: number, ...keysAndArguments: (string | number)[]): Promise<string> };

/** Takes the connection over: closing the limiter ends it. */
export function redisLimiter(name: AlgorithmName, redis: Redis): Limiter {
  redis.defineCommand('charge', { lua: CHARGE_SCRIPT });
  return {
    async charge(counters, cost) {
      if (counters.length === 0) return [];
      const keys = counters.map(({ id }) => `ratebatch:serve:${name}:${id}`);
      const rates = counters.flatMap(({ rate }) => [rate.count, rate.windowMs]);
      const readings: LimiterReading[] = JSON.parse(
        await (redis as WithCharge).charge(keys.length, ...keys, name, cost, ...rates),
      );
      return counters.map((counter, index) => ({ ...(readings[index] as LimiterReading), counter }));
    },
    close: () => redis.disconnect(),
  };
}
