import { Command, CommanderError, Option } from 'commander';
import { codeOf, messageOf, RatebatchError } from '../errors.js';
import { curlHint } from '../init/curl-options.js';
import type { Flags, FlagsOf } from '../options/flags.js';
import { OPTIONS, type OptionTable, SETTLE_OPTIONS } from '../options/table.js';
import { VERSION } from '../run/version.js';
import { EXIT } from './exit-codes.js';
import { withFlags } from './flags.js';
import { defineHelp } from './help.js';
import { defineInit } from './init.js';
import type { Io } from './io.js';

const REPORT_FORMATS = ['text', 'json', 'html'] as const;
const BATCH = ['<file|folder>', 'the input file, its job file or its run folder'] as const;

// Each command loads its code only when it runs, which keeps --help quick.
const commands = () => import('./commands.js');

/** Runs the command, and gives its exit code. */
export async function main(args: readonly string[], io: Io = processIo()): Promise<number> {
  const outputFault = watchOutput(io);
  try {
    await (await createProgram(io, args)).parseAsync(args, { from: 'user' });
  } catch (error) {
    io.exitCode = explain(error, io);
  }
  const fault = await outputFault();
  // A reader that has seen enough, such as `head`, needs no telling.
  if (fault && codeOf(fault) !== 'EPIPE') io.stderr.write(`ratebatch: cannot write the output: ${fault.message}\n`);
  return io.exitCode || (fault ? EXIT.notAllOk : EXIT.ok);
}

/** Given the arguments, it only lists the larger commands that they do not name, which keeps --help quick. */
export async function createProgram(io: Io = processIo(), args?: readonly string[]): Promise<Command> {
  const isNeeded = (name: string): boolean => !args || args.includes(name) || args.includes('completion');
  const flagsOf = (name: string): OptionTable => (isNeeded(name) ? OPTIONS : {});
  const program = new Command('ratebatch')
    .description('Send a file of HTTP requests to rate-limited APIs: as fast as they allow, and never twice.')
    .version(VERSION)
    .exitOverride()
    .configureOutput({
      writeOut: (text) => io.stdout.write(text),
      writeErr: (text) => io.stderr.write(text),
      outputError: (text, write) => write(reworded(text)),
    });

  defineInit(program, io);
  withFlags(program.command('run'), flagsOf('run'))
    .summary('Send the rows of a file, or go on with them')
    .description('Send the rows of a file. If it has been run before, only what is left is sent.')
    .argument('[file]', 'a table, a job file, one URL, or - for standard input')
    .action(async (target: string | undefined, flags: Flags) => (await commands()).showRun(io, target, flags));
  withFlags(program.command('resume'), flagsOf('resume'))
    .summary('Go on after a crash, Ctrl-C or failures, with the saved flags')
    .description('Go on with a batch, with the flags that it last had. Flags given now override them.')
    .argument('[file|folder]', BATCH[1])
    .action(async (target: string | undefined, flags: Flags) => (await commands()).showResume(io, target, flags));
  withFlags(program.command('settle'), SETTLE_OPTIONS)
    .summary('Record what became of unknown rows')
    .description('Record what you found out about unknown rows. ROWS is "all", or numbers like 3,7-9.')
    .argument(...BATCH)
    .addHelpText('after', '\nExample:\n  ratebatch settle refunds.csv --done ROWS --not-done ROWS')
    .action(async (target: string, findings: FlagsOf<typeof SETTLE_OPTIONS>) =>
      (await commands()).showSettle(io, target, findings),
    );
  program
    .command('report')
    .summary('Show what happened in a finished, killed or live run')
    .description('Show what happened in a finished, killed or live run, and what to do next. It sends nothing.')
    .argument(...BATCH)
    .addOption(
      new Option('--format <format>', 'what to write to standard output').choices(REPORT_FORMATS).default('text'),
    )
    .addHelpText(
      'after',
      '\nExamples:\n  ratebatch report jobs.csv\n  ratebatch report jobs.csv --format html > now.html',
    )
    .action(async (target: string, { format }: { format: (typeof REPORT_FORMATS)[number] }) =>
      (await commands()).showReport(io, target, format),
    );
  program
    .command('demo')
    .description('Run a sample batch against a built-in, rate-limited API')
    .option('--out <folder>', 'the run folder (default: a temporary one)')
    .action(async ({ out }: { out?: string }) => (await import('./demo.js')).demo(io, out));
  const serve = program.command('serve').description('Start a rate-limited API on this machine, to rehearse against');
  if (isNeeded('serve')) (await import('./serve.js')).defineServe(serve, io);
  const worker = program
    .command('worker')
    .description('Send the requests that "run --distribute" puts in a Redis queue');
  if (isNeeded('worker')) (await import('./worker.js')).defineWorker(worker, io);
  const completion = program.command('completion').description('Print a completion script for bash, zsh or fish');
  if (isNeeded('completion')) (await import('./completion.js')).defineCompletion(completion, program, io);
  defineHelp(program, io);
  return program;
}

function processIo(): Io {
  const { stdout, stderr, env } = process;
  return {
    // Merely reaching for it opens it.
    get stdin() {
      return process.stdin;
    },
    stdout,
    stderr,
    env,
    cwd: process.cwd(),
  };
}

/** Output that cannot be written is no reason to leave requests in doubt, so it is only noted. Ask at the end. */
function watchOutput({ stdout, stderr }: Io): () => Promise<Error | undefined> {
  let fault: Error | undefined;
  for (const stream of [stdout, stderr]) {
    stream.on('error', (error) => {
      fault ??= error;
    });
  }
  return async () => {
    for (const stream of [stdout, stderr])
      if (stream.writableLength > 0) await new Promise((done) => stream.write('', done));
    await new Promise(setImmediate);
    return fault;
  };
}

function explain(error: unknown, { stderr }: Io): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  const isExplained = error instanceof RatebatchError || (error instanceof Error && 'syscall' in error);
  // Anything else is our bug, and its trace helps to mend it.
  stderr.write(`ratebatch: ${isExplained || !(error instanceof Error) ? messageOf(error) : error.stack}\n`);
  return isExplained ? EXIT.usage : EXIT.stopped;
}

/** Commander's message. It would echo a mistyped `--hedaer=...` or `-dpassword=...` with its credential. */
function reworded(text: string): string {
  const [, flag] = /^error: unknown option '(--[^=']*|-.)/.exec(text) ?? [];
  if (flag === undefined) return text.replace(/^error:/, 'ratebatch:');
  const advice = curlHint(flag) ?? /\n(\(Did you mean .*)\n$/.exec(text)?.[1];
  return `ratebatch: unknown option '${flag}'\n${advice ? `${advice}\n` : ''}`;
}
