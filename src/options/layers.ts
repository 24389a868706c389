import { resolve } from 'node:path';
import { overlay as overlayRequest } from '../request/overlay.js';
import { clashesIn, isOn } from './conflicts.js';
import type { Flags, StepFlags } from './flags.js';
import { OPTIONS, type OptionName, type OptionTable } from './table.js';

const TABLE: OptionTable = OPTIONS;
/** Text that names a file: `@body.json`, `scan=@{{path}}`, `{{file:prompt.txt}}`, `{{a|lookup:...}}`. */
const NAMES_FILE = /^@|=@|\b(file|lookup)\s*:/;

/** Ties each path to the folder that it was written in, so that `resume` finds the same files from anywhere. */
export function placed<T extends Flags>(flags: T, folder: string): T {
  const paths: Record<string, string> = {};
  const relativeTo: Record<string, string> = {};
  for (const [name, value] of Object.entries(flags)) {
    const takes = TABLE[name]?.takes;
    if (!takes) continue;
    const text = String(value);
    const isPath = takes === 'file' || takes === 'folder';
    if (isPath) paths[name] = resolve(folder, text);
    if ((takes === 'json' || takes === 'body') && text.startsWith('@'))
      paths[name] = `@${resolve(folder, text.slice(1))}`;
    if (name === 'save' || name === 'uploadFile' || (!isPath && NAMES_FILE.test(text))) relativeTo[name] = folder;
  }
  return {
    ...flags,
    ...paths,
    ...(Object.keys(relativeTo).length > 0 && { relativeTo }),
    ...(flags.steps && { steps: flags.steps.map((step) => placed(step, folder)) }),
  };
}

/** One set of options over another. Headers and variables are merged by name, and any other list is replaced whole. */
export function overlay(under: Flags, over: Flags): Flags {
  const merged = overlayRequest(without(under, turnedOffWith(over, under)), over);
  return {
    ...merged,
    ...(under.var && over.var && { var: mergedByName(under.var, over.var) }),
    ...(under.relativeTo && over.relativeTo && { relativeTo: { ...under.relativeTo, ...over.relativeTo } }),
    ...(under.hosts && !over.hosts && { hosts: hostsUnder(under.hosts, over) }),
  };
}

/** A step's options over the top level's. An inherited one gives way to an own one that it cannot work with. */
export function inherited({ steps, ...top }: Flags, own: StepFlags): Flags {
  const merged = overlay(top, own);
  const beaten = [...clashesIn(merged)].flatMap(([one, other]) =>
    isOn(own, one) === isOn(own, other) ? [] : [isOn(own, one) ? other : one],
  );
  return without(
    merged,
    beaten.filter((name) => TABLE[name]?.step),
  );
}

/** Two lists of `NAME=...`, where one of `over` takes the place of its namesake. */
export function mergedByName(under: readonly string[], over: readonly string[]): string[] {
  const nameOf = (pair: string): string | undefined => pair.split('=')[0]?.trim();
  return [...under.filter((pair) => !over.some((other) => nameOf(other) === nameOf(pair))), ...over];
}

export function without<T extends object>(flags: T, names: readonly string[]): T {
  return Object.fromEntries(Object.entries(flags).filter(([name]) => !names.includes(name))) as T;
}

/** What `--no-SWITCH` takes with it: the options that would do nothing without that switch. */
function turnedOffWith(flags: Flags, under: Flags): string[] {
  const off = Object.keys(flags).filter((name) => flags[name as OptionName] === false);
  for (const [name, { needs }] of Object.entries(TABLE)) {
    const isIdle = (needed: string): boolean => off.includes(needed) || !(isOn(flags, needed) || isOn(under, needed));
    if (needs?.some((needed) => off.includes(needed)) && needs.every(isIdle)) off.push(name);
  }
  return off;
}

/** A flag beats the job file, and so also its limits for single hosts. */
function hostsUnder(hosts: NonNullable<Flags['hosts']>, over: Flags): Flags['hosts'] {
  const given = ['qps', 'burst', 'limit', 'tokenLimit'].filter((name) => isOn(over, name));
  return Object.fromEntries(Object.entries(hosts).map(([pattern, host]) => [pattern, without(host, given)]));
}
