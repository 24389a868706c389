import type { Command } from 'commander';
import { withFlags } from './flags.js';
import type { Io } from './io.js';
import { SERVE_OPTIONS, type ServeFlags } from './serve-options.js';

const EXAMPLES = `
It answers any path, and replays a repeated Idempotency-Key. GET /_stats gives its counts.

Examples:
  ratebatch serve --port 8080 --limit 20/s --limit 500/min
  ratebatch serve --limit 60/min --algorithm bucket --dialect openai
  ratebatch serve --limit 10/s --latency 200ms --fail-rate 5% --drop-rate 1%
  ratebatch serve --limit 100/min --redis redis://127.0.0.1:6379 --fail closed`;

export function defineServe(command: Command, io: Io): void {
  withFlags(command, SERVE_OPTIONS)
    .option('--config <file>', 'YAML file of these options, and of tiers, routes, and anonymous and global limits')
    .addHelpText('after', EXAMPLES)
    .action((flags: ServeFlags) => serve(flags, io));
}

async function serve(flags: ServeFlags, io: Io): Promise<void> {
  const { serveOptions } = await import('./serve-settings.js');
  const { startSandbox } = await import('../sandbox/server.js');
  const options = serveOptions(flags);
  const sandbox = await startSandbox(options);
  // Listening for signals before the URL is out, since whoever reads it may send one at once.
  const stopped = new Promise<number>((resolve) => {
    process.once('SIGINT', () => resolve(130)).once('SIGTERM', () => resolve(143));
  });
  io.stdout.write(`${sandbox.url}\n`);
  const isLimited = [options.limits, options.anonymousLimits, options.globalLimits, options.tiers].some(
    (list) => list?.length,
  );
  io.stderr.write(
    `${isLimited ? '' : 'No --limit is set, so nothing will be refused. '}Counts are at ${sandbox.url}/_stats. Ctrl-C stops it.\n`,
  );
  io.exitCode = await stopped;
  await sandbox.close();
}
