import { RatebatchError } from '../errors.js';
import type { Flags } from './flags.js';
import { dashed, OPTIONS, type OptionTable } from './table.js';

const TABLE: OptionTable = OPTIONS;

/** Whether an option was given, and not turned off. */
export function isOn(flags: Flags, name: string): boolean {
  const value: unknown = Reflect.get(flags, name);
  return Array.isArray(value) ? value.length > 0 : value !== undefined && value !== false;
}

/** Refuses an option of `own` whose partner is in none of the `requests` that it applies to. */
export function refuseIdle(own: Flags, requests: readonly Flags[]): void {
  for (const [name, { needs }] of Object.entries(TABLE)) {
    if (!needs || !isOn(own, name) || requests.some((flags) => needs.some((needed) => isOn(flags, needed)))) continue;
    throw conflict(
      `${flagOf(name)} does nothing without ${needs.map(flagOf).join(' or ')}. Add that, or leave it out.`,
    );
  }
}

export function refuseClashes(flags: Flags): void {
  for (const [one, other, reason] of clashesIn(flags)) {
    throw conflict(`${flagOf(one)} cannot be used with ${flagOf(other)}: ${reason}.`);
  }
}

/** Two options that cannot work together, and why. */
export function* clashesIn(flags: Flags): Generator<readonly [string, string, string]> {
  for (const [name, { clashes = {} }] of Object.entries(TABLE)) {
    for (const [other, reason] of Object.entries(clashes)) {
      if (isOn(flags, name) && isOn(flags, other)) yield [name, other, reason];
    }
  }
  // Of a job that is polled only the last reply is saved, and the others can be read.
  if (flags.save !== undefined && !isPolled(flags)) {
    const { paginate: reason } = OPTIONS.save.clashes;
    if (flags.pick?.some((pick) => !/^[^=]*=\s*header:/i.test(pick))) yield ['save', 'pick', reason];
    for (const other of ['failIf', 'sum']) if (isOn(flags, other)) yield ['save', other, reason];
  }
}

export function isPolled(flags: Flags): boolean {
  return OPTIONS.pollEvery.needs.some((name) => isOn(flags, name));
}

export function conflict(message: string): RatebatchError {
  return new RatebatchError(message, { code: 'conflict' });
}

function flagOf(name: string): string {
  return TABLE[name]?.noFlag ? name : `--${dashed(name)}`;
}
