// The tables of flags in docs/reference.md are made here. After a change of a flag: npx vitest run -u test/reference
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { EXIT } from '../src/cli/exit-codes.js';
import { createProgram } from '../src/cli/main.js';
import { dashed, OPTIONS, STEP_OPTIONS, TOPICS } from '../src/options/table.js';
import { RESULT_COLUMNS } from '../src/request/cells.js';
import { FILTERS } from '../src/request/filters/table.js';
import { MEANINGFUL_COLUMNS } from '../src/request/row-settings.js';
import { startApi } from './support/api.js';
import { ROOT, workspace } from './support/cli.js';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const REFERENCE = 'docs/reference.md';
const TEMPLATES = 'docs/templates.md';
const SOURCE = readdirSync(join(ROOT, 'src'), { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.ts'))
  .map((path) => read(`src/${path}`))
  .join('');
const { commands } = await createProgram();

const found = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, match]) => match);
const codesIn = (text: string) => found(text, /`([^`]+)`/g);
const sorted = (names: Iterable<string>) => [...new Set(names)].sort();
/** Up to the next heading of any level. */
const sectionOf = (page: string, title: string) => read(page).split(`# ${title}\n`)[1].split('\n#')[0];
/** What stands as code in the first column of a section's tables. */
const namesIn = (page: string, title: string) => found(sectionOf(page, title), /^\| (`.*?) \|/gm).flatMap(codesIn);

/** Aligned as the formatter would. */
function markdownTable(heading: string[], rows: string[][]) {
  const widths = heading.map((_, at) => Math.max(...[heading, ...rows].map((cells) => cells[at].length)));
  const lines = [heading, widths.map((width) => '-'.repeat(width)), ...rows];
  return lines.map((cells) => `| ${cells.map((cell, at) => cell.padEnd(widths[at])).join(' | ')} |\n`).join('');
}

test('the reference has every command and exit code', () => {
  expect(namesIn(REFERENCE, 'Commands').map((usage) => usage.split(' ')[0])).toEqual(
    commands.map((each) => each.name()),
  );
  expect(namesIn(REFERENCE, 'Exit codes').map(Number)).toEqual(Object.values(EXIT));
});

test('the reference has every flag, as help describes it, and no others', async () => {
  const shownFlagsOf = (name: string) =>
    commands.find((each) => each.name() === name).options.filter(({ hidden }) => !hidden);
  const table = (title: string, flags) => {
    const rows = flags.map(({ flags: syntax, description, argChoices, defaultValue, long }) => {
      const isOnce =
        title[0] !== '`' && Object.entries(OPTIONS).some(([name, { once }]) => once && long === `--${dashed(name)}`);
      const notes = [
        argChoices && `: ${argChoices.join(', ')}`,
        defaultValue && ` (default: ${defaultValue})`,
        isOnce && '; not saved',
      ];
      // Quoted examples and placeholders hold signs that Markdown would take for its own.
      const meaning =
        description.replace(/(?<!\w)'[^']+'|"?\{\{.*?\}\}"?|--[a-z-]+/g, '`$&`') + notes.filter(Boolean).join('');
      return [`\`${syntax}\``, meaning].map((cell) => cell.replaceAll('|', '\\|'));
    });
    return `### ${title}\n\n${markdownTable(['Flag', 'Meaning'], rows)}\n`;
  };
  const topics = Object.values(TOPICS).map(({ title, options }) => ({
    title: title.split(' (')[0],
    flags: shownFlagsOf('run').filter((flag) => flag.attributeName() in options),
  }));
  expect(topics.flatMap(({ flags }) => flags)).toHaveLength(shownFlagsOf('run').length);
  expect(shownFlagsOf('resume').map(({ flags }) => flags)).toEqual(shownFlagsOf('run').map(({ flags }) => flags));
  const others = commands
    .filter((each) => !['run', 'resume'].includes(each.name()) && each.options.length > 0)
    .map((each) => ({ title: `\`${each.name()}\``, flags: shownFlagsOf(each.name()) }));
  const tables = [...topics, ...others].map(({ title, flags }) => table(title, flags)).join('');
  await expect(read(REFERENCE).replace(/^### .*?(?=^## )/ms, () => tables)).toMatchFileSnapshot(`../${REFERENCE}`);
});

test('the manual and the help have every filter', async () => {
  const filters = sorted(Object.entries(FILTERS).map(([name, { takes = [] }]) => [name, ...takes].join(':')));
  expect(sorted(namesIn(TEMPLATES, 'Filters'))).toEqual(filters);
  const { stdout } = await workspace().exits(0, ['help', 'templates']);
  expect(sorted(found(stdout.split('Filters')[1], /^ {2}(\S.*?) {2}/gm))).toEqual(filters);
});

test('the manual has every column of a file of requests, and every option of a step', () => {
  expect(sorted(namesIn(TEMPLATES, 'A file of requests'))).toEqual(sorted([...MEANINGFUL_COLUMNS, 'header.NAME']));
  const [described] = sectionOf('docs/config.md', 'steps').split("The top level's");
  expect(sorted(codesIn(described).filter((name) => /^[a-z]/.test(name)))).toEqual(
    sorted(Object.keys(STEP_OPTIONS).map(dashed)),
  );
});

test('the reference has every result field', () => {
  const [declared] = found(SOURCE, /interface RowResult \{(.*?)^\}/gms);
  expect(sorted(namesIn(REFERENCE, 'Result fields'))).toEqual(sorted(found(declared, /^ {2}readonly (\w+)/gm)));
});

test('a run folder has the files, columns and fields of the reference', async () => {
  const replies = { '/1': { body: [{ a: 1 }] }, '/2': { status: 404 }, '/3': 'drop', '/4': 'drop' } as const;
  const api = await startApi(({ url }) => replies[url]);
  const w = workspace();
  w.write('jobs.csv', 'n\n1\n2\n3\n4\n');
  await w.exits(1, ['run', 'jobs.csv', '--url', `${api.origin}/{{n}}`, '--json', '{}', '--items', '$[*]']);
  await w.exits(0, ['settle', 'jobs.csv', '--done', '3']);
  await w.exits(1, ['resume', 'jobs.csv']);

  const files = readdirSync(w.path('jobs.ratebatch')).filter((name) => !name.startsWith('.'));
  expect(sorted(files)).toEqual(sorted(namesIn(REFERENCE, 'The run folder').map((name) => name.replace('EXT', 'csv'))));
  const columns = codesIn(sectionOf(REFERENCE, 'The run folder')).filter((name) => name.startsWith('_'));
  expect(w.read('jobs.ratebatch/results.csv').split(/\r?\n/)[0].split(',').slice(1)).toEqual(columns);
  expect(RESULT_COLUMNS).toEqual(columns);
  const [always] = sectionOf(REFERENCE, 'Result fields').split('The others');
  for (const fields of w.results().map(Object.keys)) {
    expect(fields).toEqual(expect.arrayContaining(found(always, /^\| (`.*?) \|/gm).flatMap(codesIn)));
    expect(namesIn(REFERENCE, 'Result fields')).toEqual(expect.arrayContaining(fields));
  }
});

test("the manual has every code of a row's error, and no others", () => {
  const documented = [
    ...namesIn(REFERENCE, 'Error codes'),
    ...namesIn(TEMPLATES, 'Checks'),
    ...namesIn('docs/input.md', 'Problems'),
  ];
  expect(documented.filter((code) => !SOURCE.includes(`'${code}'`))).toEqual(['http-STATUS']);
  // Notices and warnings have a code and a message too, beside their time or their rows.
  const inFaults =
    /(?:(?<!atMs: .*)code: (?='[\w-]+',\s+message(?![^}]*exampleRows))|RowFault\(\s*|brokenRow\([^']*|_CODE = )'([\w-]+)'/g;
  const problems = found(SOURCE, /type Problem =([^;]*)/g).flatMap((union) => found(union, /'(.*?)'/g));
  const inSource = [...found(SOURCE, inFaults), ...problems];
  expect(inSource).toEqual(expect.arrayContaining(['timeout', 'bad-url', 'bad-json', 'fail-if', 'login-page']));
  expect(sorted(inSource.filter((code) => !documented.includes(code)))).toEqual([]);
});
