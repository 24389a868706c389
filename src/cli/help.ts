import type { Command } from 'commander';
import { RatebatchError } from '../errors.js';
import { dashed, OPTIONS, type Option, type OptionTable, STEP_OPTIONS, syntaxOf, TOPICS } from '../options/table.js';
import { nearest } from '../text/spelling.js';
import type { Io } from './io.js';

const WIDTH = 80;
const TERM_WIDTH = 30;

const RUN_EXAMPLES = `Examples:
  ratebatch run contacts.job.yaml --max-rows 1     ("ratebatch init" writes one)
  ratebatch run contacts.xlsx -X PATCH --url 'https://crm.example/c/{{ID}}' \\
    -H 'Authorization: Bearer {{env.CRM_TOKEN}}' --json '{"email":"{{Email}}"}'
  ratebatch resume contacts.xlsx`;

const EXIT_CODES = `Exit: 0 every row is ok     1 finished, but some rows are not ok
      2 nothing was sent    3 stopped early; resume to go on`;

const FIRST_JOB = `A first job:
  ratebatch init contacts.xlsx --curl @example.txt    write contacts.job.yaml
  ratebatch run contacts.job.yaml --max-rows 1        try one row
  ratebatch run contacts.job.yaml                     send the rest`;

type HelpLine = readonly [term: string, meaning: string];

const PLACEHOLDERS: readonly HelpLine[] = [
  ['{{Column}}', "the row's cell, escaped for its place; {{user.tags[0]}} in JSON rows"],
  ['{{env.NAME}}', 'an environment variable, masked in every file and message'],
  ['{{var.NAME}}', 'a value of --var'],
  ['{{file:PATH}}', "a text file's content"],
  ['{{steps.NAME.PICK}}', 'a pick of an earlier step'],
];

/** What `ratebatch help` takes, beside a command's name. */
export const HELP_TOPICS = [...Object.keys(TOPICS), 'templates', 'all'];

/** Gives `run` and `resume` help that fits a screen, and adds `help TOPIC`. Call it after the other commands. */
export function defineHelp(program: Command, io: Io): void {
  for (const command of program.commands) {
    const hasAllFlags = ['run', 'resume'].includes(command.name());
    // Commander would indent every meaning as far as the longest flag reaches.
    const formatItem = (term: string, _width: number, meaning: string): string => columns([[term, meaning]]);
    command.configureHelp(hasAllFlags ? { formatHelp: () => shortHelp(command) } : { formatItem });
  }
  program.configureHelp({ subcommandTerm: (command) => command.name() });
  program.helpCommand(false).addHelpText('after', `\n${FIRST_JOB}\n\n${topicList()}`);
  program
    .command('help')
    .description('Show the flags of a topic, or the help of a command')
    .argument('[topic]')
    .action(async (asked: string | undefined) => {
      const command = asked === undefined ? program : program.commands.find((each) => each.name() === asked);
      if (command) command.outputHelp();
      else io.stdout.write(`${await topicHelp(asked?.toLowerCase() ?? '')}\n`);
    });
}

function shortHelp(command: Command): string {
  const common = Object.entries<Option>(OPTIONS).filter(([, option]) => option.common);
  const targets = command.registeredArguments.map((target): HelpLine => [target.name(), target.description]);
  const sections = [
    `Usage: ratebatch ${command.name()} ${command.usage()}\n${wrap(command.description(), WIDTH).join('\n')}`,
    columns([...targets, ...common.map(([name, option]): HelpLine => [syntaxOf(name, option), option.help])]),
    RUN_EXAMPLES,
    EXIT_CODES,
    topicList(),
  ];
  return `${sections.join('\n\n')}\n`;
}

function topicList(): string {
  return wrap(`More flags: ratebatch help TOPIC, one of ${HELP_TOPICS.join(', ')}`, WIDTH).join('\n');
}

async function topicHelp(asked: string): Promise<string> {
  if (asked === 'all') {
    return [...(await Promise.all(HELP_TOPICS.slice(0, -1).map(topicHelp))), RUN_EXAMPLES, EXIT_CODES].join('\n\n');
  }
  if (asked === 'templates' || asked === 'filters') {
    const { FILTERS } = await import('../request/filters/table.js');
    const filters = Object.entries(FILTERS).map(
      ([name, { takes = [], help }]): HelpLine => [[name, ...takes].join(':'), help],
    );
    return `Placeholders:\n${columns(PLACEHOLDERS)}\n\nFilters, as in {{Age|trim|number}}:\n${columns(filters)}`;
  }
  const topic =
    Object.entries(TOPICS).find(([name]) => name === asked)?.[1] ??
    Object.values(TOPICS).find(({ options }) => Object.keys(options).some((name) => dashed(name) === asked));
  if (topic) return `${topic.title}:\n${columns(linesOf(topic.options))}`;
  const guess = nearest(asked, HELP_TOPICS);
  throw new RatebatchError(
    `There is no such topic.${guess ? ` Did you mean "${guess}"?` : ''} The topics are ${HELP_TOPICS.join(', ')}.`,
  );
}

function linesOf(options: OptionTable, indent = ''): HelpLine[] {
  return Object.entries(options).flatMap(([name, option]): HelpLine[] => {
    const { help, repeats, fallback, noFlag, listOf, mapOf } = option;
    const meaning = `${help}${repeats ? '; repeatable' : ''}${fallback ? ` (default: ${fallback})` : ''}`;
    if (indent) return [[`${indent}${dashed(name)}:`, meaning]];
    if (!noFlag) return [[syntaxOf(name, option), meaning]];
    const inner = Object.entries(listOf ?? mapOf ?? {}).filter(([, each]) => !(listOf && each.step));
    const lines: HelpLine[] = [
      [`${dashed(name)}: (job file only)`, meaning],
      ...linesOf(Object.fromEntries(inner), '  '),
    ];
    return listOf === STEP_OPTIONS
      ? [...lines, ['  url:, pick: ...', 'any flag about one request or its reply']]
      : lines;
  });
}

function columns(lines: readonly HelpLine[]): string {
  const margin = ' '.repeat(TERM_WIDTH);
  const format = ([term, meaning]: HelpLine): string => {
    const start = `  ${term} `.length > TERM_WIDTH ? `  ${term}\n${margin}` : `  ${term}`.padEnd(TERM_WIDTH);
    return start + wrap(meaning, WIDTH - TERM_WIDTH).join(`\n${margin}`);
  };
  return lines.map(format).join('\n');
}

function wrap(text: string, width: number): string[] {
  return (text.match(new RegExp(`\\S.{0,${width - 1}}(?= |$)|\\S+`, 'g')) ?? []).map((line) => line.trimEnd());
}
