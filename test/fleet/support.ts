import { Redis } from 'ioredis';
import { onTestFinished } from 'vitest';
import { type Launch, until, workspace } from '../support/cli.js';
import { startRedis } from '../support/redis.js';

/** A workspace with a Redis of its own, for the length of one test. */
export async function fleetWorkspace(redisArgs: string[] = []) {
  const redis = await startRedis(redisArgs);
  onTestFinished(redis.close);
  const space = workspace();
  const client = new Redis(redis.url, { retryStrategy: () => 20, maxRetriesPerRequest: null }).on('error', () => {});
  onTestFinished(() => client.disconnect());
  return {
    ...space,
    redis,
    client,
    distribute: (...more: string[]) => ['run', 'jobs.csv', '--distribute', '--redis', redis.url, ...more],
    /** Resolves once it is listening for work. */
    async worker(origin: string, more: string[] = [], launch?: Launch) {
      const worker = space.start(['worker', '--redis', redis.url, '--allow-origin', origin, ...more], launch);
      await until(() => worker.output.stderr.includes('Waiting for work') || worker.child.exitCode !== null);
      return worker;
    },
    /** Gives a function that returns every command that Redis has been sent since. */
    async overhear() {
      const monitor = await client.monitor();
      onTestFinished(() => monitor.disconnect());
      const commands: string[] = [];
      monitor.on('error', () => {}).on('monitor', (_time, args) => commands.push(args.join(' ')));
      return () => commands.join('\n');
    },
  };
}

export function csv(header: string, count: number, row: (number: number) => string) {
  return `${[header, ...Array.from({ length: count }, (_, index) => row(index + 1))].join('\n')}\n`;
}

/** Holds replies back until it is opened. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}
