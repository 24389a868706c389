import { RatebatchError } from '../errors.js';
import { dashed, type FlagName, type Flags } from './flags.js';

/** A flag, and one that it does nothing without. */
const NEEDS: readonly (readonly [FlagName, FlagName])[] = [
  ['cacheTtl', 'cache'],
  ['batchBody', 'batch'],
  ['batchResults', 'batch'],
  ['next', 'paginate'],
  ['nextParam', 'next'],
  ['maxPages', 'paginate'],
  ['key', 'cert'],
  ['budget', 'redis'],
  ['onRedisError', 'redis'],
  ['distribute', 'redis'],
];

const BODY_NOT_KEPT = 'a saved body goes straight to its file, unread';
const ON_THIS_MACHINE = 'it works on this machine, and the requests leave from the workers';

/** Two flags, and why they cannot work together. */
const CLASHES: readonly (readonly [FlagName, FlagName, string])[] = [
  ['batch', 'paginate', "a pack's reply answers many rows, and a list belongs to one"],
  ['batch', 'save', "a pack's reply answers many rows, and a file belongs to one"],
  ['batch', 'dedupe', 'packs are of changes, which are never merged'],
  ['batch', 'cache', 'packs are of changes, which are never cached'],
  ['batch', 'group', 'a group goes one row at a time'],
  ['batch', 'idempotencyKey', 'a pack has one key for all its rows. Use --idempotent'],
  ['batch', 'form', 'only JSON bodies can be packed'],
  ['save', 'paginate', BODY_NOT_KEPT],
  ['save', 'pick', BODY_NOT_KEPT],
  ['save', 'failIf', BODY_NOT_KEPT],
  ['save', 'cache', BODY_NOT_KEPT],
  ['save', 'dedupe', 'each row has a file of its own to fill'],
  ['authCommand', 'user', 'both set the Authorization header'],
  ['distribute', 'shard', 'they are two ways to divide a batch'],
  ['distribute', 'save', ON_THIS_MACHINE],
  ['distribute', 'cache', ON_THIS_MACHINE],
  ['distribute', 'authCommand', ON_THIS_MACHINE],
  ['distribute', 'cacert', `${ON_THIS_MACHINE}. Give it to them`],
  ['distribute', 'cert', `${ON_THIS_MACHINE}. Give it to them`],
];

export function refuseConflicts(flags: Flags): void {
  for (const [flag, needed] of NEEDS) {
    if (flags[flag] && !flags[needed]) {
      throw new RatebatchError(
        `--${dashed(flag)} does nothing without --${dashed(needed)}. Add that, or leave it out.`,
      );
    }
  }
  for (const [one, other, reason] of CLASHES) {
    if (flags[one] && flags[other]) {
      throw new RatebatchError(`--${dashed(one)} cannot be used with --${dashed(other)}: ${reason}.`);
    }
  }
  if (flags.authCommand && flags.header?.some((header) => /^\s*authorization\s*:/i.test(header))) {
    throw new RatebatchError('--auth-command cannot be used with -H Authorization: both set that header.');
  }
}
