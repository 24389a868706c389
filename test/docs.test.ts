import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/cli.js';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const PAGES = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter((path) =>
  path.endsWith('.md'),
);
const SOURCES = readdirSync(join(ROOT, 'src'), { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.ts'))
  .map((path) => path.replaceAll('\\', '/'));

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
