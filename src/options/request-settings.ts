import { blaming, RatebatchError } from '../errors.js';
import { conflict, isPolled, refuseClashes, refuseIdle } from './conflicts.js';
import type { Flags, StepFlags } from './flags.js';
import { inherited } from './layers.js';
import { dashed, REQUEST_OPTIONS } from './table.js';
import { readValues, type ValuesOf } from './values.js';

const STATUS_LISTS = ['accept', 'retryOn', 'doubtOn'] as const;

type Values = ValuesOf<typeof REQUEST_OPTIONS>;

/** What describes one request and judges its reply: the top level's, or a step's. */
export interface RequestSettings
  extends Omit<Values, (typeof STATUS_LISTS)[number] | 'pick' | 'includeHeader' | 'idempotencyHeader'>,
    Readonly<Record<(typeof STATUS_LISTS)[number], ReadonlySet<number>>> {
  /** As typed, with all that lies beneath: the job file, and for a step the top level. */
  readonly flags: Flags;
  readonly picks: Values['pick'];
  readonly includeHeaders: readonly string[];
  readonly keyHeader: string;
  readonly isMaxAttemptsGiven: boolean;
  readonly isMaxBodyGiven: boolean;
  readonly pages: Pick<Values, 'next' | 'nextParam' | 'nextField' | 'lastIf' | 'maxPages'> | undefined;
}

export interface StepSettings extends RequestSettings {
  readonly name: string;
  readonly if: string | undefined;
  readonly unless: string | undefined;
  /** What the step itself says. Whatever else is in `flags` is inherited, and may be only for the base origin. */
  readonly own: StepFlags;
}

export function readRequestSettings(flags: Flags): RequestSettings {
  const values = readValues(REQUEST_OPTIONS, flags);
  const { next, nextParam, nextField, lastIf, maxPages } = values;
  refuseContradictions(values);
  return {
    ...values,
    flags,
    accept: new Set(values.accept.flat()),
    retryOn: new Set(values.retryOn.flat()),
    doubtOn: new Set(values.doubtOn.flat()),
    picks: values.pick,
    includeHeaders: values.includeHeader,
    keyHeader: values.idempotencyHeader,
    isMaxAttemptsGiven: flags.maxAttempts !== undefined,
    isMaxBodyGiven: flags.maxBody !== undefined,
    poll: isPolled(flags),
    pages: values.paginate ? { next, nextParam, nextField, lastIf, maxPages } : undefined,
  };
}

export function readSteps(top: Flags): StepSettings[] {
  return (top.steps ?? []).map((own, index, all) => {
    const { name } = own;
    const blame = { code: 'bad-option', option: 'name', step: name };
    if (!/^[\p{L}\p{N}_-]+$/u.test(name)) {
      throw new RatebatchError(`Step ${index + 1} needs a name of letters, digits, _ and -, like "name: find".`, blame);
    }
    if (all.findIndex((other) => other.name.toLowerCase() === name.toLowerCase()) < index) {
      throw new RatebatchError(`Two steps are named "${name}". Rename one.`, blame);
    }
    return blaming({ step: name }, () => {
      const flags = inherited(top, own);
      refuseIdle(own, [flags]);
      refuseClashes(flags);
      return { ...readRequestSettings(flags), name, if: own.if, unless: own.unless, own };
    });
  });
}

function refuseContradictions(values: Values): void {
  const { pick: picks, next, lastIf } = values;
  const listOf = new Map<number, string>();
  for (const list of STATUS_LISTS) {
    for (const status of values[list].flat()) {
      const other = listOf.get(status) ?? list;
      if (other !== list)
        throw conflict(`--${dashed(list)}: ${status} is in --${dashed(other)} too. Take it out of one.`);
      listOf.set(status, list);
    }
  }
  const twice = picks.find(({ name }, at) => picks.findIndex((other) => other.name === name) < at);
  if (twice) throw conflict(`--pick: two are named "${twice.name}". Rename one.`);
  if (typeof next === 'string' && !values.items)
    throw conflict(`--next ${next} needs --items, to know when a page is empty.`);
  if (typeof next === 'string' && !values.nextParam && !values.nextField) {
    throw conflict(`--next ${next} needs --next-param or --next-field, to know where the number goes.`);
  }
  if (lastIf === 'empty' && !values.items)
    throw conflict('--last-if empty needs --items, to know when a page is empty.');
}
