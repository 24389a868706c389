import { dirname, resolve } from 'node:path';
import { RatebatchError } from '../errors.js';
import type { StartRecord } from '../journal/records.js';
import type { RequestOptions } from '../request/prepared-row.js';
import { mergeOptions, type Withheld, withoutCredentials } from '../request/saved-options.js';
import { dashed, FLAGS, type Flags } from './flags.js';
import { BadFlag, readSettings, type Settings } from './settings.js';

/** Flags, with the folder that `--save` is relative to and what stands in for those withheld. */
export type PlacedFlags = Flags & Pick<RequestOptions, 'cwd' | 'standIns'>;

/** Flags that may hold a credential, besides those that shape a request. */
const SECRETIVE = {
  authCommand: (): boolean => true,
  redis: (url: string): boolean => /@|\?/.test(url),
  batchBody: (json: string): boolean => withoutCredentials({ json }).withheld.length > 0,
} as const;

type OwnWithheld = { readonly flag: keyof typeof SECRETIVE };

/** Makes paths absolute, so that `resume` finds the same files from anywhere. */
export function placed(flags: Flags, folder: string): PlacedFlags {
  const paths = [...FLAGS].flatMap(([name, { path }]) => {
    const value = flags[name];
    if (typeof value !== 'string' || !path) return [];
    if (path === 'always') return [[name, resolve(folder, value)]];
    return value.startsWith('@') ? [[name, `@${resolve(folder, value.slice(1))}`]] : [];
  });
  return { ...flags, ...Object.fromEntries(paths), ...(flags.save !== undefined && { cwd: folder }) };
}

/** Reads the flags, over those of the config file if they name one, or have `remembered` one from an earlier run. */
export async function loadSettings(flags: PlacedFlags, { remembered = false } = {}): Promise<Settings> {
  if (flags.config === undefined) return readSettings(flags, process.env);
  const config = (await import('./run-config.js')).readRunConfig(flags.config, flags, { remembered });
  try {
    return readSettings(mergeOptions(placed(config.flags, dirname(flags.config)), [], flags), process.env, config);
  } catch (error) {
    const isFromFile = error instanceof BadFlag && flags[error.flag] === undefined;
    throw isFromFile ? new RatebatchError(`${flags.config}: ${error.message.replace(/^--/, '')}`) : error;
  }
}

/** The config file is not copied, since it may hold credentials. It is read again instead. */
export function flagsToSave(flags: PlacedFlags): Pick<StartRecord, 'options' | 'withheld'> {
  const { options, withheld } = withoutCredentials(flags);
  const own = (Object.keys(SECRETIVE) as OwnWithheld['flag'][])
    .filter((flag) => flags[flag] !== undefined && SECRETIVE[flag](flags[flag]))
    .map((flag) => ({ flag }));
  const dropped = new Set<string>([
    ...own.map(({ flag }) => flag),
    ...[...FLAGS].filter(([, { once }]) => once).map(([name]) => name),
  ]);
  return {
    options: Object.fromEntries(Object.entries(options).filter(([name]) => !dropped.has(name))),
    withheld: [...withheld, ...own],
  };
}

/** The saved flags, under those given now. */
export function resumedFlags({ options, withheld }: StartRecord, given: PlacedFlags): PlacedFlags {
  const saved: PlacedFlags = options;
  const all = withheld as readonly (Withheld | OwnWithheld)[];
  const authorizes = given.user !== undefined || given.header?.some((header) => /^\s*authorization\s*:/i.test(header));
  for (const one of all) {
    if (!('flag' in one) || given[one.flag] !== undefined || (one.flag === 'authCommand' && authorizes)) continue;
    throw new RatebatchError(`Credentials are never saved, so pass --${dashed(one.flag)} again.`);
  }
  const merged = mergeOptions(
    saved,
    all.filter((one) => 'option' in one),
    given,
  );
  // A column added later joins those picked before, or takes the place of its namesake.
  const nameOf = (pick: string): string | undefined => pick.split('=')[0]?.trim();
  const kept = saved.pick?.filter((pick) => !given.pick?.some((other) => nameOf(other) === nameOf(pick)));
  return kept && given.pick ? { ...merged, pick: [...kept, ...given.pick] } : merged;
}
