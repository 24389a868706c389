import { isIP } from 'node:net';
import type { Redis } from 'ioredis';
import { codeOf, messageOf, RatebatchError } from '../errors.js';

const CONNECT_TIMEOUT_MS = 3000;
const COMMAND_TIMEOUT_MS = 1000;
const LONGEST_RECONNECT_DELAY_MS = 500;

/** In our own words, because Redis's can repeat the command, and with it the password. `$1` is the pattern's group. */
const REASONS: readonly (readonly [RegExp, string])[] = [
  [/NOAUTH|WRONGPASS/, 'it did not accept the user name and password'],
  [/NOPERM.* run the '([\w|]+)'/, 'its ACL does not let this user run $1'],
  [/NOPERM|ACL failure|user executing the script/, 'its ACL denies this user a command or a key under ratebatch:*'],
  [/DB index/, 'it has no database of that number'],
  [/max number of clients/, 'it has too many clients (maxclients)'],
  [/\bOOM\b/, 'it is out of memory (maxmemory)'],
  [/\b(READONLY|MASTERDOWN)\b/, 'it is a replica, and takes no writes'],
  [/\bNOREPLICAS\b/, 'it takes no writes while it lacks replicas (min-replicas-to-write)'],
  [/\bMISCONF\b/, 'it takes no writes, because it cannot save to its disk'],
  [/\b(MOVED|CROSSSLOT|CLUSTERDOWN)\b/, 'it is part of a Redis Cluster, which ratebatch cannot use'],
  [/\bLOADING\b/, 'it is still loading its data'],
  [/connection (is closed|was lost)|isn't writeable|max retries/i, 'the connection was lost'],
  [/timed out|timeout/i, 'it did not answer in time'],
];

function parseRedisUrl(text: string): URL {
  const url = URL.parse(text);
  // An unescaped / ? or # in a password would push the rest of it out of the password's place.
  const isPlain = url && /^\/?\d*$/.test(url.pathname + url.search + url.hash) && !/%(?![\da-f]{2})/i.test(text);
  if (isPlain && /^rediss?:$/.test(url.protocol) && url.hostname) return url;
  throw new RatebatchError(
    '--redis needs a URL like redis://127.0.0.1:6379 or rediss://user:password@host:6380/0. ' +
      'In a password, write / ? # and % as %2F %3F %23 and %25.',
    { code: 'bad-option', option: 'redis' },
  );
}

/** Redis's host and port: the only part of its URL that may be shown. */
export function redisAddress(url: string): string {
  const { hostname, port } = parseRedisUrl(url);
  return `${hostname}:${port || 6379}`;
}

export function redisReason(error: unknown): string {
  for (const [pattern, reason] of REASONS) {
    const found = pattern.exec(messageOf(error));
    if (found) return reason.replace('$1', found[1]?.toUpperCase() ?? '');
  }
  return codeOf(error) ?? 'it did not answer as Redis does';
}

/** For a connection that never came up. Redis says why it hangs up, but our first write often fails before we read it. */
export function connectReason(error: unknown): string {
  const hungUp = /EPIPE|ECONNRESET|Connection is closed/.test(messageOf(error));
  return hungUp ? 'it hung up, as it does when it has too many clients (maxclients) or wants TLS' : redisReason(error);
}

export function redisRefusal(url: string, error: unknown): RatebatchError {
  return new RatebatchError(
    `Cannot use Redis at ${redisAddress(url)}: ${connectReason(error)}. Check that server, and check --redis.`,
    { code: 'redis', option: 'redis' },
  );
}

/** Rejects unless Redis runs scripts and takes writes, as a replica or a full one does not. `XX` leaves no key. */
export async function checkWritable(redis: Redis): Promise<void> {
  await redis.eval("return redis.call('SET', KEYS[1], '', 'XX')", 1, 'ratebatch:probe');
}

/**
 * A connection that takes writes now, and mends itself later. While it is down, commands reject at once; one that gets
 * no answer rejects after `timeoutMs`. None is ever sent twice. End it with `disconnect()`.
 */
export async function connectRedis(url: string, timeoutMs = COMMAND_TIMEOUT_MS): Promise<Redis> {
  // ioredis knows `rediss` in lower case only, which `href` gives.
  const { href, protocol, hostname } = parseRedisUrl(url);
  const { Redis } = await import('ioredis');
  let hasConnected = false;
  const redis = new Redis(href, {
    lazyConnect: true,
    // Hosted services route by the server name, which ioredis sends only when told.
    tls: protocol === 'rediss:' && !isIP(hostname.replace(/^\[|\]$/g, '')) ? { servername: hostname } : undefined,
    connectTimeout: CONNECT_TIMEOUT_MS,
    commandTimeout: timeoutMs,
    // A connection that has gone silent is replaced, so that unanswered commands do not pile up on it.
    socketTimeout: 2 * timeoutMs,
    disconnectTimeout: 0,
    // It needs INFO, which many ACLs deny.
    enableReadyCheck: false,
    enableOfflineQueue: false,
    autoResendUnfulfilledCommands: false,
    maxRetriesPerRequest: 0,
    retryStrategy: (attempt) => (hasConnected ? Math.min(attempt * 50, LONGEST_RECONNECT_DELAY_MS) : null),
    // After a failover the address leads to the new primary, but this connection is still to the old one.
    reconnectOnError: (error) => hasConnected && /\bREADONLY\b/.test(error.message),
  });

  // The listener stays, or ioredis prints each error. Later ones reach the caller as rejected commands.
  let failure: unknown;
  const remember = (error: unknown): void => {
    failure ??= error;
  };
  redis.on('error', remember);
  await redis
    .connect()
    .then(() => checkWritable(redis))
    .catch(remember);
  if (failure !== undefined) {
    redis.disconnect();
    throw redisRefusal(url, failure);
  }
  hasConnected = true;
  return redis;
}
