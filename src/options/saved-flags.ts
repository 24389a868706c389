import type { StartRecord } from '../journal/records.js';
import type { Flags } from './flags.js';
import { mergedByName, overlay, without } from './layers.js';
import { OPTIONS, type Option } from './table.js';
import { refuseLacking, type Withheld, withoutCredentials } from './withheld.js';

/** The options that hold for one invocation. */
export const ONCE = Object.entries<Option>(OPTIONS).flatMap(([name, { once }]) => (once ? name : []));

/** The job file is not copied, since it may hold credentials. It is read again instead. */
export function flagsToSave(flags: Flags): Pick<StartRecord, 'options' | 'withheld'> {
  const { options, withheld } = withoutCredentials(flags);
  return { options: { ...without(options, ONCE) }, withheld };
}

export function savedFlags({ options: { cwd, ...options } }: StartRecord): Flags {
  // Format 1 kept the folder of `--save` as `cwd`.
  return typeof cwd === 'string' ? { relativeTo: { save: cwd }, ...options } : options;
}

/** The saved flags, under those given now. */
export function resumedFlags(start: StartRecord, given: Flags): Flags {
  const saved = savedFlags(start);
  refuseLacking(start.withheld as readonly Withheld[], given);
  // A column added later joins those picked before.
  return { ...overlay(saved, given), ...(saved.pick && given.pick && { pick: mergedByName(saved.pick, given.pick) }) };
}
