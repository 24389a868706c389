import { RatebatchError } from '../errors.js';
import type { Effect } from '../exchange.js';
import { missingColumns } from '../input/missing-columns.js';
import { columnKey } from '../input/row.js';
import { cutAt } from '../request/template.js';
import { plainText } from '../text/plain-text.js';
import { nearest } from '../text/spelling.js';
import { ID_NAMES, keyColumn, type SampledColumn } from './columns.js';
import { type ChangeLeaf, columnsOf, type JobRequest, mapJson } from './job-request.js';
import { RECIPE_TITLES, type RecipeName } from './recipe-names.js';

/** More questions than this are slower than editing the job. */
const MAX_ASKED_FIELDS = 25;

export interface Choice<Value> {
  readonly value: Value;
  readonly label: string;
}

/** A person at a terminal. */
export interface Prompter {
  choose<Value>(question: string, choices: readonly Choice<Value>[], suggested?: Value): Promise<Value>;
  /** `objection` says what is wrong with an answer, if anything. */
  type(question: string, suggested: string, objection: (answer: string) => string | undefined): Promise<string>;
}

export function askRecipe(asker: Prompter): Promise<RecipeName> {
  const choices = Object.entries(RECIPE_TITLES).map(([value, label]) => ({ value: value as RecipeName, label }));
  return asker.choose('What should the job do?', choices);
}

export function askUrl(asker: Prompter, suggested: string, columns: readonly SampledColumn[]): Promise<string> {
  const names = columns.map(({ name }) => name);
  const keys = names.map(columnKey);
  return asker.type('Where does each row go? {{Column}} stands for its cell.', suggested, (url) => {
    if (!/^(https?:\/\/[^/\s]|\{\{)/i.test(url)) return 'Begin with https:// or http://.';
    try {
      const missing = columnsOf({ url }, '.').filter((name) => !keys.includes(columnKey(name)));
      return missing.length > 0 ? missingColumns(missing, names) : undefined;
    } catch (error) {
      if (error instanceof RatebatchError) return error.message;
      throw error;
    }
  });
}

/** Puts columns in the place of an example's values. */
export async function askFields(
  asker: Prompter,
  request: JobRequest,
  columns: readonly SampledColumn[],
): Promise<JobRequest> {
  const examples = new Map<string, string>();
  changeFields(request, (json, path) => {
    if (!json.includes('{{') && examples.size < MAX_ASKED_FIELDS) examples.set(path.join('.'), json);
    return json;
  });
  const names = columns.map(({ name }) => name);
  const answers = new Map<string, string | undefined>();
  for (const [field, example] of examples) {
    const type = /^[-\d]/.test(example) ? '|number' : /^(true|false)$/.test(example) ? '|bool' : '';
    const fills = columns.map(({ name, isAlwaysFilled }) => ({
      value: JSON.stringify(`{{${name}${type}${isAlwaysFilled ? '' : '|omit'}}}`),
      label: plainText(name),
    }));
    const likely = nearest(field, names, 1 / 4) ?? nearest(field.split('.').at(-1) ?? '', names, 1 / 4);
    const keep = { value: example, label: `(always ${plainText(example).slice(0, 40)})` };
    const choices = [...fills, keep, { value: '', label: '(leave it out)' }];
    const suggested = likely === undefined ? keep : fills[names.indexOf(likely)];
    answers.set(
      field,
      (await asker.choose(`Which column fills "${plainText(field)}"?`, choices, suggested?.value)) || undefined,
    );
  }
  return changeFields(request, (json, path) => (answers.has(path.join('.')) ? answers.get(path.join('.')) : json));
}

/** The fields of a form are taken for JSON strings. */
function changeFields(request: JobRequest, change: ChangeLeaf): JobRequest {
  const changePair = (field: string): string[] => {
    const [name, value = ''] = cutAt(field, '=');
    const json = change(JSON.stringify(value), [name]);
    const changed: string | undefined = json && JSON.parse(json);
    if (changed === undefined) return [];
    return [`${name}=${value.startsWith('@') && changed !== value ? `@${changed.replace('|omit', '')}` : changed}`];
  };
  const { json, form, multipart } = request;
  return {
    ...request,
    json: json === undefined || json.startsWith('@') ? json : mapJson(json, change),
    form: form?.flatMap(changePair),
    multipart: multipart?.flatMap(changePair),
  };
}

export function askEffect(asker: Prompter, method: string | undefined): Promise<Effect> {
  const choices: Choice<Effect>[] = [
    { value: 'create', label: 'No, or not sure: it may create, send or charge a second time' },
    { value: 'set', label: 'Yes: it sets the same values again' },
  ];
  if (method === 'POST') choices.push({ value: 'read', label: 'Yes: it only asks, and changes nothing' });
  return asker.choose('If a reply is lost, is it harmless to send that request again?', choices);
}

export function askRecurs(asker: Prompter): Promise<boolean> {
  return asker.choose('Will the job run again and again, as from cron?', [
    { value: false, label: 'No, once' },
    { value: true, label: 'Yes' },
  ]);
}

export function askIdColumn(asker: Prompter, columns: readonly SampledColumn[]): Promise<string> {
  const choices = columns.map(({ name }) => ({ value: name, label: plainText(name) }));
  return asker.choose(
    'Which column tells the rows apart from one run to the next?',
    choices,
    keyColumn(columns, ID_NAMES)?.name,
  );
}
