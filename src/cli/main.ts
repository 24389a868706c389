import { Command, CommanderError, Option } from 'commander';
import { codeOf, messageOf, RatebatchError } from '../errors.js';
import type { Flags } from '../options/flags.js';
import { dashed, isSwitch, syntaxOf, TOPICS } from '../options/table.js';
import { VERSION } from '../run/version.js';
import { EXIT } from './exit-codes.js';
import { defineReport } from './report.js';
import { defineServe } from './serve.js';
import { defineWorker } from './worker.js';

// Each command loads its code only when it runs, which keeps --help quick.

const EXAMPLES = `
Examples:
  ratebatch run jobs.csv
  ratebatch run contacts.csv -X PATCH --url 'https://crm.example/contacts/{{ID}}' \\
    -H 'Authorization: Bearer {{env.CRM_TOKEN}}' --json '{"email":"{{Email}}"}'
  ratebatch run prompts.jsonl --base-url https://api.example --dry-run
  ratebatch resume jobs.csv`;

const EXIT_CODES = `
Exit codes:
  0  every row is ok               2  bad usage or input; nothing was sent
  1  finished, some rows not ok    3  stopped early; resume to go on`;

export async function main(args: readonly string[]): Promise<void> {
  // A reader that has seen enough, such as `head`, is no reason to leave requests in doubt.
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', (error) => {
      if (codeOf(error) !== 'EPIPE' && codeOf(error) !== 'EIO') process.exitCode ||= EXIT.notAllOk;
    });
  }
  try {
    await createProgram().parseAsync(args, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
      return;
    }
    // The system's own errors name their file and cause. Anything else is our bug, and its trace helps to mend it.
    const isExplained = error instanceof RatebatchError || (error instanceof Error && 'syscall' in error);
    process.stderr.write(`ratebatch: ${isExplained || !(error instanceof Error) ? messageOf(error) : error.stack}\n`);
    process.exitCode = isExplained ? EXIT.usage : EXIT.stopped;
  }
}

export function createProgram(): Command {
  const program = new Command('ratebatch')
    .description('Send a file of HTTP requests to rate-limited APIs: as fast as they allow, and never twice.')
    .version(VERSION)
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(withoutValues(text).replace(/^error:/, 'ratebatch:')) })
    .addHelpText('after', `${EXAMPLES}\n\n"ratebatch run --help" lists the flags.`);

  withBatchFlags(program.command('run'))
    .summary('Send the rows of a file, or go on with them')
    .description('Send the rows of a file. If it has been run before, only what is left is sent.')
    .argument('<file>', 'CSV, TSV, NDJSON or a list of URLs; - for standard input')
    .action(async (file: string, flags: Flags) => {
      process.exitCode = await (await import('../run/run.js')).run(file, flags);
    });
  withBatchFlags(program.command('resume'))
    .summary('Go on after a crash, Ctrl-C or failures, with the saved flags')
    .description('Go on with a batch, with the flags that it last had. Flags given now override them.')
    .argument('<file|folder>', 'the input file, or its run folder')
    .action(async (target: string, flags: Flags) => {
      process.exitCode = await (await import('../run/resume.js')).resume(target, flags);
    });
  program
    .command('settle')
    .summary('Record what became of unknown rows')
    .description('Record what you found out about unknown rows. ROWS is "all", or numbers like 3,7-9.')
    .argument('<file|folder>', 'the input file, or its run folder')
    .option('--done <rows>', 'these went through: make them ok', collect)
    .option('--not-done <rows>', 'these did not: the next resume sends them', collect)
    .addHelpText('after', '\nExample:\n  ratebatch settle refunds.csv --done 3,7-9 --not-done 12')
    .action(async (target: string, verdicts: { done?: string[]; notDone?: string[] }) => {
      await (await import('../run/settle.js')).settle(target, verdicts);
    });
  defineReport(program);
  program
    .command('demo')
    .description('Run a sample batch against a built-in, rate-limited API')
    .option('--out <folder>', 'the run folder (default: a temporary one)')
    .action(async ({ out }: { out?: string }) => {
      process.exitCode = await (await import('./demo.js')).demo(out);
    });
  defineServe(program);
  defineWorker(program);
  return program;
}

/** No flag has a default here, or it would beat the saved options and the config file. */
function withBatchFlags(command: Command): Command {
  for (const { title, options } of Object.values(TOPICS)) {
    command.optionsGroup(`${title}:`);
    for (const [name, spec] of Object.entries(options)) {
      if (spec.noFlag) continue;
      const { help, repeats, fallback } = spec;
      const option = new Option(
        syntaxOf(name, spec),
        `${help}${repeats ? '; repeatable' : ''}${fallback ? ` (default: ${fallback})` : ''}`,
      );
      // Commander would take the brackets of `[host:]port` for a value that may be left out.
      option.optional = false;
      command.addOption(repeats ? option.argParser(collect) : option);
      if (isSwitch(spec)) command.addOption(new Option(`--no-${dashed(name)}`).hideHelp());
    }
  }
  return command.addHelpText('after', `${EXAMPLES}\n${EXIT_CODES}`);
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** A mistyped `--hedaer=...` would otherwise be echoed with its credential. */
function withoutValues(text: string): string {
  return text.replace(/(unknown option '-[^=']*)=.*'/, "$1'");
}
