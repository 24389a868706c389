import type { Effect } from '../exchange.js';
import type { SampledColumn } from './columns.js';
import { askEffect, askIdColumn, askRecurs, type Prompter } from './interview.js';
import type { JobRequest } from './job-request.js';
import type { Entry } from './job-text.js';
import type { RecipeName } from './recipe-names.js';
import { RECIPES } from './recipes.js';

const KEPT_FOLDERS = 7;
const EFFECT_COMMENTS: Readonly<Record<Effect, string>> = {
  read: 'It changes nothing, so it is sent again after a lost reply.',
  set: 'Only if sending it twice is harmless: it is then sent again after a lost reply.',
  create: 'If it must happen once: it is then not sent again after a lost reply, and its row is "unknown".',
};
const KEYS: Entry = {
  name: 'idempotent',
  value: true,
  comment: 'Only if the API honours Idempotency-Key.',
  isOff: true,
};

/** What a job says about sending a row again: after a lost reply, and in a later run. Unasked, it repeats no write. */
export async function repetitionEntries(
  recipe: RecipeName | undefined,
  { method, url }: JobRequest,
  columns: readonly SampledColumn[],
  asker: Prompter | undefined,
): Promise<Entry[]> {
  const holdsOwnWrites = url === undefined && columns.some(({ name }) => /^(method|body)$/i.test(name));
  const isRead = !holdsOwnWrites && /^(GET|HEAD|OPTIONS)$/i.test(method ?? 'GET');
  // An upsert looks before it writes, so it too can start anew.
  if (isRead || recipe === 'upsert') return recurringEntries('read', columns, asker);

  const isSearch = recipe !== undefined && RECIPES[recipe].onlyReads && method === 'POST';
  const effect = isSearch ? 'read' : await (asker && askEffect(asker, method));
  // Unasked, the job suggests the one that is not the method's default.
  const value = effect ?? (method === 'PUT' ? 'create' : 'set');
  return [
    { name: 'effect', value, comment: EFFECT_COMMENTS[value], isOff: !effect },
    ...(effect === undefined || effect === 'create' ? [KEYS] : []),
    ...(await recurringEntries(effect, columns, asker)),
  ];
}

async function recurringEntries(
  effect: Effect | undefined,
  columns: readonly SampledColumn[],
  asker: Prompter | undefined,
): Promise<Entry[]> {
  if (!asker || !(await askRecurs(asker))) return [];
  if (effect === 'read') {
    return [
      { name: 'rerun', value: true, comment: 'Each run starts anew, unless the last did not finish.' },
      { name: 'keep', value: KEPT_FOLDERS },
    ];
  }
  const id = { name: 'id', value: `{{${await askIdColumn(asker, columns)}}}` };
  if (effect === 'set')
    return [{ name: 'sync', value: true, comment: 'Each run sends only the rows that changed.' }, id];
  return [{ ...id, comment: 'Each run sends only the rows that are new.' }];
}
