import { systemClock as clock } from '../clock.js';
import { RatebatchError } from '../errors.js';
import { connectRedis, redisAddress, redisReason, redisRefusal } from '../fleet/redis.js';
import { SharedPacer } from '../fleet/shared-limit/shared-pacer.js';
import { redisStore, type Store } from '../fleet/shared-limit/store.js';
import { type Allowance, PacedSender } from '../fleet/workers/paced-sender.js';
import { type BatchSpec, QUEUE_TIMEOUT_MS, WORKER_FLAGS } from '../fleet/workers/protocol.js';
import { Worker } from '../fleet/workers/worker.js';
import { HttpSender } from '../http/http-sender.js';
import { replyPolicyOf } from '../judge/policy.js';
import type { Flags } from '../options/flags.js';
import { readSettings } from '../options/settings.js';
import type { Env } from '../request/template.js';
import { httpOptions } from '../run/connect.js';
import { EXIT } from './exit-codes.js';
import type { Io } from './io.js';
import { watchSignals } from './signals.js';

export interface WorkerFlags extends Pick<Flags, 'concurrency' | 'quiet' | 'cacert' | 'cert' | 'key'> {
  readonly redis: string;
  readonly allowOrigin: readonly string[];
  readonly allowEnv?: readonly string[];
}

export async function work(flags: WorkerFlags, io: Io): Promise<number> {
  const allowance = readAllowance(flags, io.env);
  const settings = readSettings(flags, {});
  // A bad certificate or proxy is refused now, and not with the first batch.
  httpOptions(settings, io.env);
  const address = redisAddress(flags.redis);
  const warn = (line: string): void => void io.stderr.write(`${line}\n`);
  const say = flags.quiet ? () => {} : warn;

  const queueRedis = await connectRedis(flags.redis, QUEUE_TIMEOUT_MS);
  const connections = [queueRedis];
  try {
    // Permits must not wait behind large replies.
    const budgetRedis = await connectRedis(flags.redis);
    connections.push(budgetRedis);
    const store = await redisStore(budgetRedis, clock).catch((error: unknown) => {
      throw redisRefusal(flags.redis, error);
    });
    const member = new Worker(queueRedis, {
      allowance,
      concurrency: settings.concurrency,
      openPacedSender: (spec, retryNow) => openPacedSender(spec, retryNow, flags, allowance, store, io.env),
      say,
      warn,
      onRedisDown: (cause) => warn(`Redis at ${address} is out of reach: ${redisReason(cause)}. Waiting for it.`),
      onRedisBack: () => warn(`Redis at ${address} is back.`),
    });
    const signals = watchSignals({
      drain() {
        say('Stopping: the requests in flight are finishing. Once more leaves at once.');
        member.leave();
      },
    });
    say(`Waiting for work from Redis at ${address}. Ctrl-C stops it.`);
    await member.run().finally(signals.close);
    return signals.exitCode() ?? EXIT.ok;
  } finally {
    for (const connection of connections) connection.disconnect();
  }
}

function openPacedSender(
  spec: BatchSpec,
  retryNow: boolean,
  flags: WorkerFlags,
  allowance: Allowance,
  store: Store,
  env: Env,
): PacedSender {
  const given = Object.fromEntries(WORKER_FLAGS.map((name) => [name, spec.flags[name]]));
  const settings = readSettings({ ...flags, ...given }, {});
  // The worker's own beat tells of Redis, and the pauses are kept there.
  const quiet = { pauses: [], onPause() {}, onRedisDown() {}, onRedisBack() {} };
  const pacing = { ...settings, ...quiet, retryNow, isWorker: true, budgetName: settings.flags.budget };
  return new PacedSender({
    keyHeader: settings.keyHeader,
    policy: { ...replyPolicyOf(settings), timeoutMs: settings.timeoutMs },
    allowance,
    clock,
    sender: new HttpSender(httpOptions(settings, env)),
    openPacer: (own) => new SharedPacer({ ...pacing, ...own }, store, clock, Math.random),
  });
}

function readAllowance({ allowOrigin, allowEnv = [] }: WorkerFlags, env: Env): Allowance {
  const listed = (texts: readonly string[]): string[] =>
    texts.flatMap((text) => text.split(',')).map((one) => one.trim());
  const origins = listed(allowOrigin).map((text) => {
    const url = URL.parse(text);
    // Not quoted, since it may hold a password.
    if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` && !text.includes('*'))
      return url.origin;
    throw new RatebatchError(
      '--allow-origin takes a scheme, a host and any port, like https://api.example, and no path or *.',
    );
  });
  const variables = listed(allowEnv).map((name) => {
    if (name.includes('=')) throw new RatebatchError('--allow-env takes the name of a variable, without its value.');
    const value = Object.hasOwn(env, name) ? env[name] : undefined;
    if (!value)
      throw new RatebatchError(`--allow-env: the environment variable ${name} is not set. Set and export it.`);
    return [name, value] as const;
  });
  return { origins: new Set(origins), env: Object.fromEntries(variables) };
}
