import type { Command } from 'commander';
import { DIALECT_NAMES } from '../sandbox/dialects.js';
import { ALGORITHM_NAMES } from '../sandbox/options.js';
import type { ServeFlags } from './serve-settings.js';

const EXAMPLES = `
It answers any path, and replays a repeated Idempotency-Key. GET /_stats gives its counts.

Examples:
  ratebatch serve --port 8080 --limit 20/s --limit 500/min
  ratebatch serve --limit 60/min --algorithm bucket --dialect openai
  ratebatch serve --limit 10/s --latency 200ms --fail-rate 5% --drop-rate 1%
  ratebatch serve --limit 100/min --redis redis://127.0.0.1:6379 --fail closed`;

/** No flag has a default here, or it would beat the config file. */
export function defineServe(program: Command): void {
  program
    .command('serve')
    .description('Start a rate-limited API on this machine, to rehearse against')
    .option('--port <number>', 'port to listen on (default: a free one)')
    .option('--host <address>', 'address to listen on (default: 127.0.0.1)')
    .option('--config <file>', 'YAML file of these options, and of tiers, routes, and anonymous and global limits')
    .optionsGroup('Limits:')
    .option(
      '--limit <rate>',
      'limit for each API key, or each IP address without one, like 100/min; repeatable (default: none)',
      (rate: string, earlier: string[] = []) => [...earlier, rate],
    )
    .option('--algorithm <name>', `${ALGORITHM_NAMES.join(', ')} (default: fixed)`)
    .option('--dialect <name>', `whose headers to send: ${DIALECT_NAMES.join(', ')} (default: ietf)`)
    .optionsGroup('Trouble:')
    .option('--latency <duration>', 'delay before each reply, like 200ms')
    .option('--fail-rate <share>', 'share of requests that get a 500 and do nothing, like 0.05 or 5%')
    .option('--drop-rate <share>', 'share of requests that take effect, then lose their connection')
    .optionsGroup('Several servers:')
    .option('--redis <url>', 'keep the counters in Redis')
    .option('--fail <open|closed>', 'let requests through, or answer 503, while Redis is down (default: open)')
    .addHelpText('after', EXAMPLES)
    .action(serve);
}

async function serve(flags: ServeFlags): Promise<void> {
  const { serveOptions } = await import('./serve-settings.js');
  const { startSandbox } = await import('../sandbox/server.js');
  const options = serveOptions(flags);
  const sandbox = await startSandbox(options);
  // Listening for signals before the URL is out, since whoever reads it may send one at once.
  const stopped = new Promise<number>((resolve) => {
    process.once('SIGINT', () => resolve(130)).once('SIGTERM', () => resolve(143));
  });
  process.stdout.write(`${sandbox.url}\n`);
  const isLimited = [options.limits, options.anonymousLimits, options.globalLimits, options.tiers].some(
    (list) => list?.length,
  );
  process.stderr.write(
    `${isLimited ? '' : 'No --limit is set, so nothing will be refused. '}Counts are at ${sandbox.url}/_stats. Ctrl-C stops it.\n`,
  );
  process.exitCode = await stopped;
  await sandbox.close();
}
