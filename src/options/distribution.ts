import { randomBytes } from 'node:crypto';
import { RatebatchError } from '../errors.js';
import type { Fault } from '../exchange.js';
import { isCredentialHeader } from '../request/headers.js';
import type { PreparedRow } from '../request/prepared-row.js';
import { RowTemplate } from '../request/row-template.js';
import type { Env } from '../request/template.js';
import { secretsOf } from '../secrets/credentials.js';
import type { Flags } from './flags.js';
import { dashed } from './table.js';
import { withoutCredentials } from './withheld.js';

const WAY = 'Write it as {{env.NAME}} in a flag, and start the workers with --allow-env NAME';
const ENV = String.raw`\{\{\s*env\.`;

export interface Distribution {
  /** Has a random word for each variable that has been asked for, whatever its name. Workers put the values in. */
  readonly env: Env;
  /** What keeps a row out of the queue. */
  objection(row: PreparedRow): Fault | undefined;
}

/** What `--distribute` changes in reading the rows: no credential may get into a request, and each must be repeatable. */
export function readDistribution(flags: Flags): Distribution {
  refuseVariablesNeededHere(flags);
  const words: Record<string, string> = Object.create(null);
  const wordFor = (name: string): string => (words[name] ??= `env${randomBytes(12).toString('hex')}`);
  const env = new Proxy(words, {
    get: (_, name) => wordFor(String(name)),
    getOwnPropertyDescriptor: (_, name) => ({ value: wordFor(String(name)), enumerable: true, configurable: true }),
  });
  const holdsWord = (text: string): boolean => Object.values(words).some((word) => text.includes(word));

  const { reader, steps } = new RowTemplate(flags, env);
  const keyHeader = steps[0]?.request.keyHeader ?? '';
  const cell = reader.secretCells[0]?.cell;
  // Some APIs take their key as the user name, with a dummy for the password.
  const isTyped = reader.credentials('masked').some((credential) => credential.length > 1 && !holdsWord(credential));
  if (isTyped || withoutCredentials({ json: flags.batchBody }).withheld.length > 0) {
    throw new RatebatchError(`--distribute would put a credential that is typed into a flag in Redis. ${WAY}.`);
  }
  if (cell) {
    throw new RatebatchError(`--distribute would put the credentials of ${cell.source} in Redis. ${WAY}.`);
  }
  return {
    env,
    objection({ request: { method, effect, headers }, idempotent }) {
      if (effect === 'create' && !idempotent) {
        const way = 'Pass --idempotent if the API honours idempotency keys, or else divide the batch with --shard';
        return { code: 'not-repeatable', message: `a queue may send a ${method} twice. ${way}` };
      }
      const [name] =
        Object.entries(headers).find(
          ([header, value]) => isCredentialHeader(header, keyHeader) && !secretsOf([value]).some(holdsWord),
        ) ?? [];
      return name ? { code: 'credential', message: `--distribute would put its ${name} in Redis. ${WAY}` } : undefined;
    },
  };
}

function refuseVariablesNeededHere(flags: Flags): void {
  const refuse = (name: keyof Flags, why: string): RatebatchError =>
    new RatebatchError(`With --distribute only the workers read {{env.NAME}}, so --${dashed(name)} ${why}.`);
  const first = flags.baseUrl === undefined ? 'url' : 'baseUrl';
  const host = flags[first]?.replace(/^[^/]*\/\/(?:[^/]*@)?/, '').split(/[/?]/)[0] ?? '';
  if (new RegExp(ENV).test(host)) throw refuse(first, 'needs its host written out');
  for (const name of ['method', 'idempotencyKey', 'cost', 'tokens'] as const) {
    if (new RegExp(ENV).test(flags[name] ?? '')) throw refuse(name, 'cannot use one. Write the value out');
  }
  for (const name of ['url', 'baseUrl', 'header', 'user', 'json', 'form', 'body', 'batchBody'] as const) {
    const hasFilter = new RegExp(String.raw`${ENV}[^{}]*\|(?!\s*omit\s*\})`, 'i').test(String(flags[name]));
    if (hasFilter) throw refuse(name, 'cannot give one a filter. Take the filter out, or write the value out');
  }
}
