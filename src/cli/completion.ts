import { Argument, type Command, type Option } from 'commander';
import { OPTIONS, type OptionTable } from '../options/table.js';
import { HELP_TOPICS } from './help.js';
import type { Io } from './io.js';

/** What a shell offers for a value: these words, or else files. */
type Words = readonly string[] | undefined;

interface Flag {
  /** With their dashes, the long one last. */
  readonly names: readonly string[];
  readonly help: string;
  readonly takesValue: boolean;
  readonly words: Words;
}

interface Subcommand {
  readonly name: string;
  readonly help: string;
  readonly flags: readonly Flag[];
  /** For its argument. */
  readonly words: Words;
}

const SCRIPTS = { bash, zsh, fish };
const SETUP = `
To load it in every new shell:
  bash  echo 'source <(ratebatch completion bash)' >> ~/.bashrc
  zsh   echo 'source <(ratebatch completion zsh)' >> ~/.zshrc     (after compinit)
  fish  ratebatch completion fish > ~/.config/fish/completions/ratebatch.fish`;

export function defineCompletion(command: Command, program: Command, io: Io): void {
  command
    .addArgument(new Argument('<shell>').choices(Object.keys(SCRIPTS)))
    .addHelpText('after', SETUP)
    .action((shell: keyof typeof SCRIPTS) => {
      io.stdout.write(SCRIPTS[shell](program.commands.map(describeCommand)));
    });
}

function describeCommand(command: Command): Subcommand {
  const [argument] = command.registeredArguments;
  return {
    name: command.name(),
    help: command.summary() || command.description(),
    flags: command.createHelp().visibleOptions(command).map(describeFlag),
    words: command.name() === 'help' ? HELP_TOPICS : argument ? argument.argChoices : [],
  };
}

function describeFlag(option: Option): Flag {
  const takes = (OPTIONS as OptionTable)[option.attributeName()]?.takes;
  const takesPath = /<(file|folder|path)>/.test(option.flags) || option.long === '--upload-file';
  return {
    names: [option.short, option.long].filter((name) => name !== undefined),
    help: option.description,
    takesValue: option.required,
    words: option.argChoices ?? (typeof takes === 'object' ? takes : takesPath ? undefined : []),
  };
}

function bash(commands: readonly Subcommand[]): string {
  const offer = (words: Words): string => (words ? `words='${words.join(' ')}'` : 'return');
  const cases = commands.map(({ name, flags, words }) => {
    const values = flags.filter(({ takesValue }) => takesValue);
    return `    ${name})
      case $previous in
${values.map((flag) => `        ${flag.names.join('|')}) ${offer(flag.words)} ;;\n`).join('')}\
        *) if [[ $current == -* ]]; then ${offer(flags.flatMap(({ names }) => names.slice(-1)))}; else ${offer(words)}; fi ;;
      esac ;;`;
  });
  return `_ratebatch() {
  local current=\${COMP_WORDS[COMP_CWORD]} previous=\${COMP_WORDS[COMP_CWORD-1]} words=
  COMPREPLY=()
  if (( COMP_CWORD == 1 )); then
    ${offer(commands.map(({ name }) => name))}
  else case \${COMP_WORDS[1]} in
${cases.join('\n')}
  esac; fi
  # Files are offered only where a case above has returned.
  compopt +o default 2>/dev/null
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _ratebatch ratebatch
`;
}

function zsh(commands: readonly Subcommand[]): string {
  const quote = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;
  const offer = (words: Words): string => (words ? (words.length > 0 ? `(${words.join(' ')})` : ' ') : '_files');
  const specs = ({ names, help, takesValue, words }: Flag): string[] =>
    names.map((name) => `*${name}[${help.replace(/[[\]:\\]/g, '\\$&')}]${takesValue ? `:value:${offer(words)}` : ''}`);
  const cases = commands.map(({ name, flags, words }) => {
    const all = [...flags.flatMap(specs), `1:argument:${offer(words)}`];
    return `    ${name}) _arguments \\\n      ${all.map(quote).join(' \\\n      ')} ;;`;
  });
  return `#compdef ratebatch
_ratebatch() {
  if (( CURRENT == 2 )); then
    local -a subcommands=(
      ${commands.map(({ name, help }) => quote(`${name}:${help}`)).join('\n      ')}
    )
    _describe command subcommands
    return
  fi
  shift words
  (( CURRENT-- ))
  case $words[1] in
${cases.join('\n')}
  esac
}
if [[ $funcstack[1] == _ratebatch ]]; then _ratebatch "$@"; else compdef _ratebatch ratebatch; fi
`;
}

function fish(commands: readonly Subcommand[]): string {
  const quote = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;
  const offer = (words: Words): string => (words ? `-f -a ${quote(words.join(' '))}` : '-F');
  const lines = commands.flatMap(({ name, help, flags, words }) => {
    const inCommand = `-n '__fish_seen_subcommand_from ${name}'`;
    const flagLines = flags.map((flag) => {
      const names = flag.names.map((each) => each.replace(/^--?/, (dashes) => (dashes === '-' ? '-s ' : '-l ')));
      return `${inCommand} ${names.join(' ')}${flag.takesValue ? ` -r ${offer(flag.words)}` : ''} -d ${quote(flag.help)}`;
    });
    return [`-n __fish_use_subcommand -f -a ${name} -d ${quote(help)}`, `${inCommand} ${offer(words)}`, ...flagLines];
  });
  return lines.map((line) => `complete -c ratebatch ${line}\n`).join('');
}
