import { lstatSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, parse, relative, resolve } from 'node:path';
import { codeOf, messageOf, RatebatchError } from '../errors.js';
import type { Effect } from '../exchange.js';
import { type InputOptions, isPassing, openInput } from '../input/input.js';
import { missingColumns } from '../input/missing-columns.js';
import { columnKey } from '../input/row.js';
import { type SampledColumn, sampleColumns } from './columns.js';
import { withVariables } from './credentials.js';
import { readCurl } from './curl.js';
import { type Asker, askEffect, askFields, askIdColumn, askRecipe, askRecurs, askUrl } from './interview.js';
import { columnsOf, type JobRequest } from './job-request.js';
import { type Entry, jobText } from './job-text.js';
import type { RecipeName } from './recipe-names.js';
import { EXAMPLE_API, RECIPES, requestEntries } from './recipes.js';

const MAX_COMMAND_BYTES = 2 ** 19;
const MAX_LISTED_COLUMNS = 40;

export interface InitOptions extends Pick<InputOptions, 'sheet' | 'inputFormat' | 'delimiter' | 'encoding'> {
  readonly recipe?: RecipeName;
  /** A command, or `@` and the path of one. */
  readonly curl?: string;
}

export interface NewJob {
  readonly path: string;
  /** The variables that it needs, each with the look of its value. */
  readonly variables: ReadonlyMap<string, string>;
  readonly notes: readonly string[];
  /** It still holds made-up values, which the user must replace. */
  readonly needsEditing: boolean;
}

/** Writes `NAME.job.yaml` beside a file of rows. With an `asker`, it asks what the options leave open. */
export async function init(file: string, options: InitOptions, cwd: string, asker?: Asker): Promise<NewJob> {
  const { recipe: givenRecipe, curl: command, ...reading } = options;
  const inputPath = resolve(cwd, file);
  if (file === '-' || isPassing(inputPath))
    throw new RatebatchError('A job names its input, so init needs a file. Save the rows in one.');
  if (/\.ya?ml$/i.test(file)) throw new RatebatchError(`${file} looks like a job file. Give init the file of rows.`);
  const path = join(dirname(file), `${parse(file).name}.job.yaml`);
  if (lstatSync(resolve(cwd, path), { throwIfNoEntry: false })) throw alreadyThere(path);

  // A path in the command starts from here, and one in the job from the job's folder.
  const folder = dirname(inputPath);
  const wayHere = relative(folder, cwd);
  const place = (typed: string): string =>
    isAbsolute(typed) || typed.startsWith('{{') || !wayHere ? typed : `${wayHere}/${typed}`;
  const curl = command === undefined ? undefined : readCurl(commandText(command, cwd), place);
  const needs = curl ? columnsOf(curl.request, folder) : [];
  const { columns, warnings } = await readColumns(inputPath, reading, needs);

  const holdsRequests = !curl && !givenRecipe && columns.some(({ name }) => columnKey(name) === 'url');
  const recipeName = givenRecipe ?? (curl || holdsRequests ? undefined : asker ? await askRecipe(asker) : 'create');
  const recipe = recipeName && RECIPES[recipeName];
  let { request, variables } = withVariables(curl?.request ?? recipe?.request(columns) ?? {});
  if (asker && (request.baseUrl === EXAMPLE_API || (curl && needs.length === 0))) {
    const url = await askUrl(asker, (request.baseUrl ?? '') + request.url, columns);
    const again = withVariables({ ...request, baseUrl: undefined, url });
    variables = new Map([...again.variables, ...variables]);
    request = curl ? await askFields(asker, again.request, columns) : again.request;
  }

  const method = holdsRequests && !asker ? undefined : methodOf(request, columns);
  const entries = [
    { name: 'input', value: basename(file) === '-' ? './-' : basename(file) },
    ...Object.entries(reading).map(([name, value]) => ({ name, value })),
    ...(recipe?.entries(request, columns) ?? requestEntries(request)),
    ...(await repetitionEntries(recipeName, method, columns, asker)),
  ];
  const names = columns.slice(0, MAX_LISTED_COLUMNS).map(({ name }) => `{{${name}}}`);
  const heading = [
    'Each key is a flag of "ratebatch run": see "ratebatch help all".',
    `Columns: ${names.join(' ')}${columns.length > names.length ? ' and more' : ''}`,
  ];
  write(resolve(cwd, path), path, jobText(heading, entries));

  const usesNoColumn = curl !== undefined && columnsOf(request, folder).length === 0;
  const notes = [...warnings, ...(curl?.notes ?? [])];
  if (usesNoColumn)
    notes.push(`The request uses no column, so every row would send the same. Write them in, like ${names[0]}.`);
  return { path, variables, notes, needsEditing: usesNoColumn || recipe !== undefined };
}

async function readColumns(
  path: string,
  options: InputOptions,
  needs: readonly string[],
): Promise<{ columns: SampledColumn[]; warnings: string[] }> {
  const input = await openInput(path, { ...options, allowEmpty: true });
  try {
    const file = input.open(needs.length > 0 ? needs : undefined);
    const columns = sampleColumns(file);
    if (file.columns.length === 0)
      throw new RatebatchError(`${basename(path)} is empty. ${file.warnings().join(' ')}`.trim());
    // JSON has no header that would have shown a misspelt key. `user.name` may be a path into `user`.
    const keys = file.columns.map(columnKey);
    const missing = needs.filter(
      (name) => ![name, name.split(/[.[]/)[0] ?? ''].some((each) => keys.includes(columnKey(each))),
    );
    if (missing.length > 0) throw new RatebatchError(missingColumns(missing, file.columns));
    return { columns, warnings: file.warnings() };
  } finally {
    input.close();
  }
}

/** A file of requests that has methods or bodies may hold writes. */
function methodOf({ method, url }: JobRequest, columns: readonly SampledColumn[]): string {
  const hasOwnMethods = url === undefined && columns.some(({ name }) => /^(method|body)$/i.test(name));
  return method?.toUpperCase() ?? (hasOwnMethods ? 'mixed' : 'GET');
}

/** What the job says about sending a row again: after a lost reply, and in a later run. */
async function repetitionEntries(
  recipe: RecipeName | undefined,
  method: string | undefined,
  columns: readonly SampledColumn[],
  asker: Asker | undefined,
): Promise<Entry[]> {
  if (method === undefined) return [];
  const isRead = /^(GET|HEAD|OPTIONS)$/.test(method);
  const isOpen = !isRead && recipe !== 'upsert';
  const assumed = isRead || (recipe && RECIPES[recipe].onlyReads && method === 'POST') ? 'read' : undefined;
  const effect: Effect | undefined = assumed ?? (asker && isOpen ? await askEffect(asker, method) : undefined);
  const entries: Entry[] = [];
  if (isOpen) {
    const comment =
      'After a lost reply, "set" and "read" send the request again. "create" never does, and says "unknown".';
    entries.push({ name: 'effect', value: effect ?? (method === 'PUT' ? 'set' : 'create'), comment });
  }
  if (isOpen && entries[0]?.value === 'create') {
    entries.push({ name: 'idempotent', value: true, comment: 'Only if the API honours Idempotency-Key.', isOff: true });
  }
  if (!asker || !(await askRecurs(asker))) return entries;

  if (effect === 'read' || recipe === 'upsert') {
    const comment = 'Each run starts anew, unless the last did not finish. The last 7 folders are kept.';
    return [...entries, { name: 'rerun', value: true, comment }, { name: 'keep', value: 7 }];
  }
  const id = `{{${await askIdColumn(asker, columns)}}}`;
  if (effect === 'set') {
    return [
      ...entries,
      { name: 'sync', value: true, comment: 'Each run sends only the rows that changed.' },
      { name: 'id', value: id },
    ];
  }
  return [
    ...entries,
    { name: 'id', value: id, comment: 'Each run sends only the rows that are new.' },
    { name: 'allowEmpty', value: true },
  ];
}

function commandText(given: string, cwd: string): string {
  if (!given.startsWith('@')) return given;
  const path = resolve(cwd, given.slice(1));
  try {
    if (statSync(path).size > MAX_COMMAND_BYTES) throw new Error('it is over 512 KiB');
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const reason = codeOf(error) === 'ENOENT' ? 'there is no such file' : messageOf(error);
    throw new RatebatchError(`--curl cannot read ${given.slice(1)} as UTF-8 text: ${reason}.`);
  }
}

function write(path: string, shownPath: string, text: string): void {
  try {
    writeFileSync(path, text, { flag: 'wx' });
  } catch (error) {
    throw codeOf(error) === 'EEXIST' ? alreadyThere(shownPath) : error;
  }
}

function alreadyThere(path: string): RatebatchError {
  return new RatebatchError(`${path} is already there, and init never writes over a job. Edit it, or remove it first.`);
}
