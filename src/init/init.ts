import { lstatSync, writeFileSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, parse, relative, resolve } from 'node:path';
import { blaming, codeOf, RatebatchError } from '../errors.js';
import { type InputOptions, isPassing, openInput } from '../input/input.js';
import { missingColumns } from '../input/missing-columns.js';
import { columnKey } from '../input/row.js';
import { outline } from '../request/template.js';
import { readTextFile } from '../text/text-file.js';
import { type SampledColumn, sampleColumns } from './columns.js';
import { withVariables } from './credentials.js';
import { readCurl } from './curl.js';
import { askFields, askRecipe, askUrl, type Prompter } from './interview.js';
import { columnsOf } from './job-request.js';
import { jobText } from './job-text.js';
import type { RecipeName } from './recipe-names.js';
import { EXAMPLE_API, RECIPES, requestEntries } from './recipes.js';
import { repetitionEntries } from './repetition.js';

const MAX_COMMAND_MIB = 0.5;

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
export async function init(file: string, options: InitOptions, cwd: string, asker?: Prompter): Promise<NewJob> {
  const { recipe: givenRecipe, curl: command, ...reading } = options;
  const path = jobPathFor(file, cwd);
  const folder = resolve(cwd, dirname(file));
  const curl = command === undefined ? undefined : readCurl(commandText(command, cwd), pathsFrom(folder, cwd));
  const needs = curl ? columnsOf(curl.request, folder) : [];
  const { columns, warnings } = await readColumns(resolve(cwd, file), reading, needs);

  const hasRequest = curl !== undefined || columns.some(({ name }) => columnKey(name) === 'url');
  const recipeName = givenRecipe ?? (hasRequest ? undefined : asker ? await askRecipe(asker) : 'create');
  const recipe = recipeName && RECIPES[recipeName];
  let { request, variables } = withVariables(curl?.request ?? recipe?.request(columns) ?? {});
  if (asker && (curl ? needs.length === 0 || sampleIn(request.url) : request.baseUrl === EXAMPLE_API)) {
    const url = await askUrl(asker, (request.baseUrl ?? '') + request.url, columns);
    // The answer may hold a credential too.
    ({ request, variables } = withVariables({ ...request, baseUrl: undefined, url }, variables));
    if (curl && needs.length === 0) request = await askFields(asker, request, columns);
  }

  const entries = [
    ...Object.entries({ input: basename(file), ...reading }).map(([name, value]) => ({ name, value })),
    ...(recipe?.entries(request, columns) ?? requestEntries(request)),
    ...(await repetitionEntries(recipeName, request, columns, asker)),
  ];
  const names = columns.map(({ name }) => name);
  write(resolve(cwd, path), path, jobText(names, entries));

  const sample = sampleIn(request.url);
  const edits = [
    curl &&
      columnsOf(request, folder).length === 0 &&
      'The request uses no column, so every row would send the same. Write each in as {{Column}}.',
    sample && `The URL still has the example's ${sample}. Write a value or {{Column}} in its place.`,
  ].filter((edit) => typeof edit === 'string');
  const notes = [...warnings, ...(curl?.notes ?? []), ...edits];
  return { path, variables, notes, needsEditing: edits.length > 0 || recipe !== undefined };
}

/** What the docs of an API leave for the reader to fill in: `{id}`, `<ID>`, `/:id` or `YOUR_DOMAIN`. */
function sampleIn(url = ''): string | undefined {
  return /\{[\w-]+\}|<[\w -]+>|(?<=\/):[a-z]\w*|\bYOUR[_-][\w-]+/i.exec(outline(url))?.[0];
}

/** Refuses what no job can be written for, before any question is asked. */
function jobPathFor(file: string, cwd: string): string {
  if (file === '-' || isPassing(resolve(cwd, file))) {
    throw new RatebatchError('A job names its input, so init needs a file. Save the rows in one.');
  }
  if (/\.ya?ml$/i.test(file)) throw new RatebatchError(`${file} looks like a job file. Give init the file of rows.`);
  const path = join(dirname(file), `${parse(file).name}.job.yaml`);
  if (lstatSync(resolve(cwd, path), { throwIfNoEntry: false })) throw alreadyThere(path);
  return path;
}

/** A path in a curl command starts from the working directory, and one in a job from the job's folder. */
function pathsFrom(folder: string, cwd: string): (typed: string) => string {
  const way = relative(folder, cwd);
  return (typed) => (way === '' || isAbsolute(typed) || typed.startsWith('{{') ? typed : `${way}/${typed}`);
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

function commandText(given: string, cwd: string): string {
  if (!given.startsWith('@')) return given;
  return blaming({ prefix: '--curl ' }, () => readTextFile(resolve(cwd, given.slice(1)), MAX_COMMAND_MIB));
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
