import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/cli.js';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const PAGES = ['README.md', 'CHANGELOG.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)].filter(
  (path) => path.endsWith('.md'),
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

const importsOf = (path: string) =>
  Array.from(read(`src/${path}`).matchAll(/(?:from |import\()'(\.[^']+)\.js'/g), ([, target]) =>
    posix.join(posix.dirname(path), `${target}.ts`),
  );

test('a folder imports only those above it in the architecture', () => {
  const folderOf = (path: string) => (path.includes('/') ? path.split('/')[0] : '');
  const order = rowsOf('docs/architecture.md', 'Folders').map(([folder]) => codesIn(folder)[0]);
  expect(order.toSorted()).toEqual([...new Set(SOURCES.map(folderOf))].filter(Boolean).sort());
  const upward = SOURCES.filter(folderOf).flatMap((path) =>
    importsOf(path)
      .filter((target) => order.indexOf(folderOf(target)) > order.indexOf(folderOf(path)))
      .map((target) => `${path} imports ${target}`),
  );
  expect(upward).toEqual([]);
});

test('no files import each other in a circle, not even for types', () => {
  const sound = new Set<string>();
  const visit = (path: string, way: string[]) => {
    expect(way, `${path} comes round again`).not.toContain(path);
    if (!sound.has(path)) for (const target of importsOf(path)) visit(target, [...way, path]);
    sound.add(path);
  };
  for (const path of SOURCES) visit(path, []);
});

test('the files that the architecture names exist', () => {
  const paths = codesIn(read('docs/architecture.md')).filter((code) =>
    /^[\w/-]+\/([\w.-]+\.(ts|md|json))?$/.test(code),
  );
  const isThere = (path: string) => ['', 'src', 'test'].some((folder) => existsSync(join(ROOT, folder, path)));
  expect(paths.filter((path) => !isThere(path))).toEqual([]);
});
