import { randomUUID } from 'node:crypto';
import { basename } from 'node:path';
import { systemClock as clock } from '../clock.js';
import type { EnginePorts } from '../engine/ports.js';
import type { RunStatus } from '../engine/status.js';
import { RatebatchError } from '../errors.js';
import type { Journal } from '../journal/journal.js';
import type { Stop } from '../journal/records.js';
import type { Settings } from '../options/settings.js';
import { createPacer } from '../pacing/create-pacer.js';
import type { PacingOptions } from '../pacing/pacer.js';
import type { TaskSource } from '../scripts/task.js';
import { digest } from '../text/digest.js';
import { plainText } from '../text/plain-text.js';
import { counted, formatDuration } from '../text/units.js';
import { connectRedis, redisAddress, redisReason, redisRefusal } from './redis.js';
import { SharedPacer } from './shared-limit/shared-pacer.js';
import { redisStore } from './shared-limit/store.js';
import { type BatchSpec, PROTOCOL, QUEUE_TIMEOUT_MS, WORKER_FLAGS } from './workers/protocol.js';

/** Workers that all turn a batch down may yet be joined by one that does not. */
const REFUSED_FOR_MS = 5000;

/** A run that is about to begin. */
export interface Run {
  readonly journal: Journal;
  readonly source: TaskSource;
  readonly pacing: PacingOptions;
  readonly runner: { stop(stop: Stop): void; status(): RunStatus };
  notice(code: string, message: string): void;
}

export interface Fleet {
  /** Gives the ports that take the place of a lone run's, and what ends them. */
  enlist(run: Run): { readonly ports: Pick<EnginePorts, 'pacer'> & Partial<EnginePorts>; leave(): Promise<void> };
  disconnect(): void;
}

/** `--redis`. A Redis that cannot be used is found out here, before the run folder is touched. */
export function connectFleet(url: string, settings: Settings): Promise<Fleet> {
  return (settings.flags.distribute ? connectQueue : connectBudget)(url, settings);
}

async function connectBudget(url: string, settings: Settings): Promise<Fleet> {
  const redis = await connectRedis(url);
  const store = await redisStore(redis, clock).catch((error: unknown) => {
    redis.disconnect();
    throw redisRefusal(url, error);
  });
  return {
    disconnect: () => redis.disconnect(),
    enlist(run) {
      const outage = outageNotices(url, settings, run);
      const pacer = new SharedPacer(
        {
          ...run.pacing,
          retryNow: settings.retryNow,
          isWorker: false,
          budgetName: settings.flags.budget,
          onRedisDown(cause, count) {
            const share = `Keeping to 1/${count} of the limits, this process's last share, until it is back.`;
            outage.down(cause, count > 1 ? share : 'Going on alone until it is back.');
          },
          onRedisBack: outage.back,
        },
        store,
        clock,
        Math.random,
      );
      return { ports: { pacer }, leave: () => pacer.close() };
    },
  };
}

async function connectQueue(url: string, settings: Settings): Promise<Fleet> {
  const [{ Dispatcher }, { QueuePacer }, { WorkerRegistry }] = await Promise.all([
    import('./workers/dispatcher.js'),
    import('./workers/queue-pacer.js'),
    import('./workers/worker-registry.js'),
  ]);
  const redis = await connectRedis(url, QUEUE_TIMEOUT_MS);
  // Some hosted services do not answer this.
  const memory = await redis.info('memory').catch(() => '');
  if (/^maxmemory:[1-9]/m.test(memory) && /^maxmemory_policy:(?!noeviction)/m.test(memory)) {
    redis.disconnect();
    throw new RatebatchError(
      `Redis at ${redisAddress(url)} drops keys when it is full, and could lose jobs. Set its maxmemory-policy to noeviction.`,
    );
  }
  return {
    disconnect: () => redis.disconnect(),
    enlist(run) {
      const { journal, source, runner } = run;
      const outage = outageNotices(url, settings, run);
      const spec = specOf(settings, run);
      const registry = new WorkerRegistry();
      const pacer = new QueuePacer(createPacer(run.pacing, clock, Math.random), registry, settings.statedFor);
      let isDown = false;
      let toldOfMs = Number.POSITIVE_INFINITY;
      const dispatcher = new Dispatcher(redis, pacer, registry, clock, {
        batchId: digest(`queue ${journal.ledger.batch?.salt}`).slice(0, 12),
        spec,
        retryNow: settings.retryNow,
        isStopping: () => runner.status().stopping,
        onRedisDown(cause, forMs) {
          if (!isDown) outage.down(cause, 'Waiting for it to be back.');
          isDown = true;
          const since = `Redis at ${redisAddress(url)} has been away for ${formatDuration(settings.maxOutageMs)}`;
          const message = `${since} (--max-outage). Resume when it is back.`;
          if (forMs >= settings.maxOutageMs) runner.stop({ reason: 'redis', message });
        },
        onRedisBack() {
          isDown = false;
          outage.back();
        },
        onNoWorker([objection], forMs) {
          // A shorter wait than the last one is a new one.
          if (forMs < toldOfMs) run.notice('no-worker', `Waiting for a worker. Start one: ${workerCommand(url, spec)}`);
          toldOfMs = forMs;
          if (objection === undefined || forMs < REFUSED_FOR_MS) return;
          const cause = `${counted(registry.workers.length, 'worker has', 'workers have')} turned the batch down`;
          const message = `${cause}, since ${plainText(objection, 500)}. Start one that can send it, then resume.`;
          runner.stop({ reason: 'workers', message });
        },
      });
      const isFinished = (): boolean => source.lanes.every(({ backlog }) => backlog.requests === 0);
      return {
        ports: { pacer: pacer, sender: dispatcher },
        leave: () => dispatcher.close(isFinished() ? 'finished' : 'stopped'),
      };
    },
  };
}

function specOf({ flags, env }: Settings, { journal, source }: Run): BatchSpec {
  const origins = source.lanes.filter(({ backlog }) => backlog.requests > 0).map(({ origin }) => origin);
  const bodyEscape = flags.json !== undefined || flags.batch ? 'json' : flags.form?.length ? 'url' : 'none';
  return {
    protocol: PROTOCOL,
    invocation: randomUUID(),
    label: basename(journal.ledger.lastStart?.input.path ?? ''),
    origins: [...new Set(origins)],
    flags: Object.fromEntries(WORKER_FLAGS.map((name) => [name, flags[name]])),
    standIns: { words: Object.fromEntries(Object.entries(env).map(([name, word = '']) => [name, word])), bodyEscape },
  };
}

function workerCommand(url: string, { origins, standIns }: BatchSpec): string {
  const shownUrl = url.replace(/\/\/.*@/, '//***@');
  const allowed = [...origins.slice(0, 3), ...(origins.length > 3 ? ['...'] : [])].join(' ');
  const variables = Object.keys(standIns.words).map((name) => ` --allow-env ${name}`);
  return `ratebatch worker --redis ${shownUrl} --allow-origin ${allowed}${variables.join('')}`;
}

/** Says, and so counts, that Redis has gone and come back. With `--on-redis-error stop`, stops the run. */
function outageNotices(
  url: string,
  { onRedisError }: Settings,
  { notice, runner }: Run,
): { down(cause: unknown, meanwhile: string): void; back(): void } {
  return {
    down(cause, meanwhile) {
      const news = `Redis at ${redisAddress(url)} is out of reach: ${redisReason(cause)}.`;
      notice('redis-down', onRedisError === 'stop' ? news : `${news} ${meanwhile}`);
      if (onRedisError !== 'stop') return;
      runner.stop({ reason: 'redis', message: `${news} Stopped, by --on-redis-error stop. Resume when it is back.` });
    },
    back: () => notice('redis-back', `Redis at ${redisAddress(url)} is back.`),
  };
}
