import { type Command, Option } from 'commander';
import type { InitOptions, NewJob } from '../init/init.js';
import { RECIPE_TITLES } from '../init/recipe-names.js';
import { OPTIONS, syntaxOf } from '../options/table.js';
import type { Io } from './io.js';

const EXAMPLES = `
In a terminal it asks what it lacks. Examples:
  ratebatch init contacts.xlsx
  ratebatch init contacts.xlsx --curl @example.txt
  ratebatch init links.csv --recipe download`;

export function defineInit(program: Command, io: Io): void {
  const command = program
    .command('init')
    .summary('Write a job file for a table, from a curl example or a recipe')
    .description('Write NAME.job.yaml beside a file of rows. It sends nothing, and never writes over a job.')
    .argument('<file>', 'a workbook, CSV, TSV, JSON or a list of URLs')
    .option('--curl <command>', 'take the request from this, or from @FILE; it may hold {{Column}}, and is never run')
    .addOption(new Option('--recipe <name>', 'the kind of job').choices(Object.keys(RECIPE_TITLES)))
    .addHelpText('after', EXAMPLES)
    .action(async (file: string, options: InitOptions) => {
      const { init } = await import('../init/init.js');
      const isTerminal = io.stdout.isTTY && io.stdin.isTTY;
      const asker = isTerminal ? (await import('./init-prompts.js')).terminalAsker(io) : undefined;
      io.stdout.write(await describeJob(await init(file, options, io.cwd, asker), io));
    });
  for (const name of ['sheet', 'inputFormat', 'delimiter', 'encoding'] as const) {
    command.option(syntaxOf(name, OPTIONS[name]), OPTIONS[name].help);
  }
}

async function describeJob({ path, variables, notes, needsEditing }: NewJob, { env }: Io): Promise<string> {
  const { quote } = await import('shlex');
  const run = `ratebatch run ${quote(path.replace(/^-/, './-'))}`;
  const lines = [
    ...notes.map((note) => `Note: ${note}`),
    `Wrote ${path}. ${needsEditing ? 'Edit it to fit the API, and then' : 'Next'}:`,
    ...Array.from(variables, ([name, look]) => `  export ${name}='${look}'${env[name] ? '   # already set' : ''}`),
    `  ${run} --max-rows 1   # try one row; --dry-run only shows it`,
    `  ${run}                # send the rest`,
  ];
  return `${lines.join('\n')}\n`;
}
