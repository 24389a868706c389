import type { Redis } from 'ioredis';
import { codeOf, messageOf, RatebatchError } from '../errors.js';

const CONNECT_TIMEOUT_MS = 3000;
const COMMAND_TIMEOUT_MS = 1000;
const LONGEST_RECONNECT_DELAY_MS = 500;

/** Redis's host and port: the only part of its URL that may be shown. */
export function redisAddress(url: string): string {
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  // An unescaped / ? or # in a password would push the rest of it out of the password's place.
  const isPlain =
    parsed && /^\/?\d*$/.test(parsed.pathname + parsed.search + parsed.hash) && !/%(?![\da-f]{2})/i.test(url);
  if (isPlain && /^rediss?:$/.test(parsed.protocol) && parsed.hostname) {
    return `${parsed.hostname}:${parsed.port || 6379}`;
  }
  throw new RatebatchError(
    '--redis needs a URL like redis://127.0.0.1:6379 or rediss://user:password@host:6380/0. ' +
      'In a password, write / ? # and % as %2F %3F %23 and %25.',
  );
}

/** In our own words, because Redis's can repeat the command, and with it the password. */
export function redisReason(error: unknown): string {
  const message = messageOf(error);
  if (/NOAUTH|WRONGPASS|NOPERM/.test(message)) return 'it did not accept the user name and password';
  if (/DB index/.test(message)) return 'it has no database of that number';
  if (/^OOM/.test(message)) return 'it is out of memory';
  if (/^READONLY|^MISCONF/.test(message)) return 'it does not accept writes';
  if (/^LOADING/.test(message)) return 'it is still loading its data';
  if (/connection (is closed|was lost)|isn't writeable|max retries/i.test(message)) return 'the connection was lost';
  if (/timed out|timeout/i.test(message)) return 'it did not answer in time';
  return codeOf(error) ?? 'it did not answer as Redis does';
}

export function redisRefusal(url: string, error: unknown): RatebatchError {
  return new RatebatchError(
    `Cannot use Redis at ${redisAddress(url)}: ${redisReason(error)}. Check that it is running, and check --redis.`,
  );
}

/**
 * A connection that is up now, and mends itself later. While it is down, commands reject at once; one that gets no
 * answer rejects after `timeoutMs`. None is ever sent twice. End it with `disconnect()`.
 */
export async function connectRedis(url: string, timeoutMs = COMMAND_TIMEOUT_MS): Promise<Redis> {
  redisAddress(url);
  const { Redis } = await import('ioredis');
  let hasConnected = false;
  const redis = new Redis(url, {
    lazyConnect: true,
    connectTimeout: CONNECT_TIMEOUT_MS,
    commandTimeout: timeoutMs,
    // A connection that has gone silent is replaced, so that unanswered commands do not pile up on it.
    socketTimeout: 2 * timeoutMs,
    disconnectTimeout: 0,
    enableOfflineQueue: false,
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    retryStrategy: (attempt) => (hasConnected ? Math.min(attempt * 50, LONGEST_RECONNECT_DELAY_MS) : null),
  });

  // The listener stays, or ioredis prints each error. Later ones reach the caller as rejected commands.
  let failure: unknown;
  redis.on('error', (error) => {
    failure ??= error;
  });
  await redis.connect().catch((error: unknown) => {
    failure ??= error;
  });
  if (failure !== undefined) {
    redis.disconnect();
    throw redisRefusal(url, failure);
  }
  hasConnected = true;
  return redis;
}
