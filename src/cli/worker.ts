import type { Command } from 'commander';
import { OPTIONS, syntaxOf } from '../options/table.js';
import type { WorkerFlags } from './fleet-worker.js';
import type { Io } from './io.js';

const EXAMPLES = `
It serves every "run --distribute" on that Redis, until it is stopped. Limits and retries are set by the run.

Example:
  API_TOKEN=... ratebatch worker --redis redis://queue.internal:6379 \\
    --allow-origin https://api.example --allow-env API_TOKEN`;

export function defineWorker(command: Command, io: Io): void {
  command
    .requiredOption('--redis <url>', "the coordinator's Redis")
    .requiredOption(
      '--allow-origin <origin...>',
      'send only to these, like https://api.example; redirects and pages too',
    )
    .option('--allow-env <name...>', 'the variables that {{env.NAME}} may read (default: none)')
    .option(
      '-c, --concurrency <n>',
      `most requests in flight for each batch (default: ${OPTIONS.concurrency.fallback})`,
    )
    .option(syntaxOf('quiet', OPTIONS.quiet), 'do not say which batches it works on');
  for (const name of ['cacert', 'cert', 'key'] as const) {
    command.option(syntaxOf(name, OPTIONS[name]), OPTIONS[name].help);
  }
  command.addHelpText('after', EXAMPLES).action(async (flags: WorkerFlags) => {
    io.exitCode = await (await import('./fleet-worker.js')).work(flags, io);
  });
}
