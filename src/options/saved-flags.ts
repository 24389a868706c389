import { RatebatchError } from '../errors.js';
import type { StartRecord } from '../journal/records.js';
import { mergeOptions, type Withheld, withoutCredentials } from '../request/saved-options.js';
import type { Flags } from './flags.js';
import { mergedByName, overlay, without } from './layers.js';
import { dashed, OPTIONS, type OptionName, type Table } from './table.js';

const TABLE: Table = OPTIONS;
/** The options that hold for one invocation. */
export const ONCE = Object.keys(TABLE).filter((name) => TABLE[name]?.once);

/** An option that was left out whole. The flags of a request have a form of their own, `Withheld`. */
type WithheldWhole = { readonly flag: OptionName };

/** The job file is not copied, since it may hold credentials. It is read again instead. */
export function flagsToSave(flags: Flags): Pick<StartRecord, 'options' | 'withheld'> {
  const { options, withheld } = withoutCredentials(flags);
  const whole = (Object.keys(flags) as OptionName[]).filter((name) => mayHoldCredential(flags, name));
  return {
    options: { ...without(options, [...ONCE, ...whole]) },
    withheld: [...withheld, ...whole.map((flag): WithheldWhole => ({ flag }))],
  };
}

function mayHoldCredential(flags: Flags, name: OptionName): boolean {
  const isTypedIn = (options: Flags): boolean => withoutCredentials(options).withheld.length > 0;
  if (flags[name] === undefined) return false;
  if (name === 'steps') return flags.steps?.some((step) => flagsToSave(step).withheld.length > 0) === true;
  if (name === 'batchBody' || name === 'verifyJson') return isTypedIn({ json: flags[name] });
  if (name === 'pollUrl' || name === 'verifyUrl') return isTypedIn({ url: flags[name] });
  return TABLE[name]?.secret?.test(String(flags[name])) === true;
}

export function savedFlags({ options: { cwd, ...options } }: StartRecord): Flags {
  // Format 1 kept the folder of `--save` as `cwd`.
  return typeof cwd === 'string' ? { relativeTo: { save: cwd }, ...options } : options;
}

/** The saved flags, under those given now. */
export function resumedFlags(start: StartRecord, given: Flags): Flags {
  const saved = savedFlags(start);
  const all = start.withheld as readonly (Withheld | WithheldWhole)[];
  const authorizes = given.user !== undefined || given.header?.some((header) => /^\s*authorization\s*:/i.test(header));
  for (const one of all) {
    if (!('flag' in one) || given[one.flag] !== undefined || (one.flag === 'authCommand' && authorizes)) continue;
    throw new RatebatchError(`Credentials are never saved, so pass --${dashed(one.flag)} again.`);
  }
  mergeOptions(
    saved,
    all.filter((one) => 'option' in one),
    given,
  );
  // A column added later joins those picked before.
  return { ...overlay(saved, given), ...(saved.pick && given.pick && { pick: mergedByName(saved.pick, given.pick) }) };
}
