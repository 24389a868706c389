import { type Command, Option } from 'commander';
import { dashed, isSwitch, type OptionTable, syntaxOf } from '../options/table.js';

/** Gives a command the flags of a table. None has a default here, or it would beat the saved options and the job file. */
export function withFlags(command: Command, table: OptionTable): Command {
  for (const [name, spec] of Object.entries(table)) {
    if (spec.noFlag) continue;
    const { help, repeats, fallback } = spec;
    const notes = `${repeats ? '; repeatable' : ''}${fallback ? ` (default: ${fallback})` : ''}`;
    const option = new Option(syntaxOf(name, spec), help + notes);
    // Commander would take the brackets of `[host:]port` for a value that may be left out.
    option.optional = false;
    command.addOption(repeats ? option.argParser((value, earlier: string[] = []) => [...earlier, value]) : option);
    if (isSwitch(spec)) command.addOption(new Option(`--no-${dashed(name)}`).hideHelp());
  }
  return command;
}
