import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { EXIT } from '../src/cli/exit-codes.js';
import { createProgram } from '../src/cli/main.js';
import { addedCells, writeJsonLine } from '../src/output/result.js';
import { MEANINGFUL_COLUMNS } from '../src/request/request-template.js';
import { ROOT } from './support/cli.js';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const PAGES = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter((path) =>
  path.endsWith('.md'),
);
const SOURCES = readdirSync(join(ROOT, 'src'), { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.ts'))
  .map((path) => path.replaceAll('\\', '/'));
const REFERENCE = 'docs/reference.md';

const sectionOf = (page: string, title: string) => read(page).split(`\n## ${title}\n`)[1].split('\n## ')[0];
const codesIn = (text = '') => Array.from(text.matchAll(/`([^`]+)`/g), ([, code]) => code);

/** The cells of each table row that begins with code. */
function rowsOf(page: string, title: string) {
  const lines = sectionOf(page, title).split('\n');
  const cellsOf = (line: string) => line.split(/(?<!\\)\|/).slice(1, -1);
  return lines
    .filter((line) => line.startsWith('| `'))
    .map((line) => cellsOf(line).map((cell) => cell.trim().replaceAll('\\|', '|')));
}

const namesIn = (title: string) => rowsOf(REFERENCE, title).flatMap(([first]) => codesIn(first));

test('the reference has every command and exit code', () => {
  expect(namesIn('Commands').map((usage) => usage.split(' ')[0])).toEqual(
    createProgram().commands.map((command) => command.name()),
  );
  expect(namesIn('Exit codes').map(Number)).toEqual(Object.values(EXIT));
});

test('the reference has every flag, as --help describes it, and no others', () => {
  const documented = rowsOf(REFERENCE, 'Flags').map((cells) => cells.join(' ').replaceAll('`', ''));
  const offered = createProgram()
    .commands.filter((command) => command.name() !== 'resume')
    .flatMap(({ options }) => options)
    .map(({ flags, description, defaultValue }) => {
      const hasDefault = defaultValue !== undefined && !Array.isArray(defaultValue);
      return `${flags} ${description}${hasDefault ? ` (default: ${defaultValue})` : ''}`;
    });
  expect(documented).toEqual(offered);
});

test('the reference has every column and result field', () => {
  expect(codesIn(sectionOf(REFERENCE, 'Columns'))).toEqual(expect.arrayContaining(MEANINGFUL_COLUMNS));
  const reply = { status: 200, base64: '', truncated: true, savedTo: '', finalUrl: '' } as const;
  const shown = { id: null, method: 'GET', url: '', inputJson: '{}', cells: [] };
  const result = {
    row: 1,
    shown,
    state: { outcome: 'ok', attempts: 1, reply },
    pages: undefined,
    picks: [],
  } as const;
  const pieces: string[] = [];
  writeJsonLine(result, { picks: [], includeHeaders: ['etag'] }, (piece) => pieces.push(piece));
  expect(namesIn('Result fields').sort()).toEqual(Object.keys(JSON.parse(pieces.join(''))).sort());
  expect(codesIn(sectionOf(REFERENCE, 'The run folder')).filter((name) => name.startsWith('_'))).toHaveLength(
    addedCells(result).length,
  );
});

test('every error code in the reference is in the source', () => {
  const source = SOURCES.map((path) => read(`src/${path}`)).join('');
  expect(namesIn('Error codes').filter((code) => !source.includes(`'${code}'`))).toEqual(['http-STATUS']);
});

test.each(PAGES)('the links of %s lead somewhere', (page) => {
  const anchorsOf = (path: string) =>
    Array.from(read(path).matchAll(/^#+ (.*)$/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  for (const [link, file, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
    const target = file ? join(dirname(page), file) : page;
    expect(existsSync(join(ROOT, target)), link).toBe(true);
    if (anchor) expect(anchorsOf(target), link).toContain(anchor);
  }
});

test('imports are those that the architecture names', () => {
  const folderOf = (path: string) => (path.includes('/') ? path.split('/')[0] : undefined);
  const found = new Map<string, { values: Set<string>; types: Set<string> }>();
  for (const path of SOURCES) {
    const from = folderOf(path) ?? 'shared files';
    const imports = found.get(from) ?? { values: new Set(), types: new Set() };
    found.set(from, imports);
    const pattern = /(?:((?:im|ex)port type [^;]*?from )|from |import\()'(\.[^']+)'/g;
    for (const [, isType, target] of read(`src/${path}`).matchAll(pattern)) {
      const to = folderOf(posix.join(posix.dirname(path), target));
      if (to && to !== from) imports[isType ? 'types' : 'values'].add(to);
    }
  }
  const actual = [...found]
    .filter(([folder]) => folder !== 'cli')
    .map(([folder, { values, types }]) => [
      folder,
      [...values].sort(),
      [...types].filter((to) => !values.has(to)).sort(),
    ]);
  const named = rowsOf('docs/architecture.md', 'Folders')
    .map(([folder, , values, types]) => [codesIn(folder)[0], codesIn(values), codesIn(types)])
    .filter(([folder]) => folder !== 'cli');
  expect(actual.sort()).toEqual([...named, ['shared files', [], []]].sort());
});
