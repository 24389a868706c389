import { randomBytes } from 'node:crypto';
import { appendFileSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { InputChanged } from '../../src/errors.js';
import { Shape } from '../../src/input/row.js';
import { withoutCredentials } from '../../src/options/withheld.js';
import { nameRulesIn } from '../../src/request/files/file-names.js';
import { SavePaths } from '../../src/request/files/paths.js';
import { scopeOf } from '../../src/request/fill.js';
import { TemplateReader } from '../../src/request/template-reader.js';
import { API, column, folderOf, post, read } from './support.js';

const bytesOf = ({ upload }) => buffer(upload.open());
const formOf = async (request) => new Response(await bytesOf(request), { headers: request.headers }).formData();

test('a multipart body has its stated length, the same bytes each time, and a cell is never a file', async () => {
  const scan = randomBytes(200_000);
  const cwd = folderOf({ 'scans/é "1".PNG': scan, 'logo.bin': '' });
  const multipart = [
    'scan=@{{v}}',
    'logo=@logo.bin;type=image/x-icon;filename={{n}}.ico',
    'note=@{{none|omit}}',
    'text={{t}}',
  ];
  const file = 'n,v,none,t\n1,"scans/é ""1"".PNG",,"@logo.bin;type=a/b\n"\n';
  const { request, opened } = await read(file, { url: API, multipart, cwd });
  const bytes = await bytesOf(request);
  expect([request.method, request.effect, request.upload.lengthBytes]).toEqual(['POST', 'create', bytes.length]);
  expect(bytes.equals(await bytesOf(opened.preparedAt(0).request))).toBe(true);

  const form = await formOf(request);
  expect([...form].map(([name, value]) => [name, value.name ?? value, value.type])).toEqual([
    ['scan', 'é "1".PNG', 'image/png'],
    ['logo', '1.ico', 'image/x-icon'],
    ['text', '@logo.bin;type=a/b\n', undefined],
  ]);
  expect(scan.equals(Buffer.from(await form.get('scan').arrayBuffer()))).toBe(true);
});

test('a type that is given stays, with our boundary, and a text part may have one too', async () => {
  const options = {
    url: API,
    multipart: ['meta={"a":"{{v}}"};type=application/json'],
    header: ['Content-Type: multipart/related; boundary=x'],
  };
  const { request } = await read(column('1'), options);
  expect(request.headers['content-type']).toMatch(/^multipart\/related; boundary=ratebatch-\w+$/);
  expect(String(await bytesOf(request))).toContain('Content-Type: application/json\r\n\r\n{"a":"1"}\r\n');
});

test('-T puts the file as the body, and adds its name to a URL that ends in a slash', async () => {
  const cwd = folderOf({ 'a b.txt': 'hello' });
  const { request, shown } = await read(column('a b.txt'), { url: `${API}/up/?x=/`, uploadFile: '{{v}}', cwd });
  expect([request.method, request.effect, request.path, String(await bytesOf(request))]).toEqual([
    'PUT',
    'set',
    '/up/a%20b.txt?x=/',
    'hello',
  ]);
  expect(shown[0].url).toBe(`${API}/up/a%20b.txt?x=/`);
});

test("a cell's path stays in the input's folder, or in the one typed before it", async () => {
  const cwd = folderOf({ 'private.txt': 'p', 'in/fine.txt': 'f', 'in/sub/a.txt': 'a', 'in-too/b.txt': 'b' });
  const inputFolder = join(cwd, 'in');
  symlinkSync(join(cwd, 'private.txt'), join(inputFolder, 'link.txt'));
  symlinkSync(cwd, join(inputFolder, 'up'));
  symlinkSync('sub/a.txt', join(inputFolder, 'near.txt'));
  const inside = ['fine.txt', ' sub/a.txt', 'near.txt', join(inputFolder, 'fine.txt')];
  const outside = [
    '../private.txt',
    join(cwd, 'private.txt'),
    'link.txt',
    'up/private.txt',
    '../in-too/b.txt',
    'sub',
    'gone.txt',
    '',
    'a\0b',
  ];
  for (const options of [{ uploadFile: '{{v}}' }, { multipart: ['f=@{{v}}'] }]) {
    const { codes } = await read(column(...inside, ...outside), { url: API, cwd, inputFolder, ...options });
    expect(codes).toEqual([...inside.map(() => undefined), ...outside.map(() => 'bad-file')]);
  }
  const typed = await read(column('b', '../in/fine'), { url: API, uploadFile: 'in-too/{{v}}.txt', cwd, inputFolder });
  expect(typed.codes).toEqual([undefined, 'bad-file']);
  await expect(read(column('x'), { url: API, uploadFile: 'gone.txt', cwd })).rejects.toThrow(
    /gone\.txt.*does not exist/,
  );
});

test.each([[{ uploadFile: '{{v}}' }], [{ multipart: ['f=@{{v}}'] }], [post('"{{v|file}}"')]])(
  "a file's content is in the identity of %j, and its place is not",
  async (options) => {
    const printWith = async (content) =>
      (await read(column('a.txt'), { url: `${API}/x`, ...options, cwd: folderOf({ 'a.txt': content }) })).rows[0]
        .fingerprint;
    expect(await printWith('one')).toEqual(await printWith('one'));
    expect(await printWith('one')).not.toEqual(await printWith('two'));
  },
);

test('a file that changes after the check never goes whole', async () => {
  const cwd = folderOf({ 'a.bin': Buffer.alloc(200_000), 'b.txt': 'b' });
  const { request } = await read(column('a.bin'), { url: API, uploadFile: '{{v}}', cwd });
  let sentBytes = 0;
  const send = async () => {
    for await (const chunk of request.upload.open()) {
      sentBytes += chunk.length;
      appendFileSync(join(cwd, 'a.bin'), 'x');
    }
  };
  await expect(send()).rejects.toThrow(InputChanged);
  expect(sentBytes).toBeLessThan(200_000);

  const { opened } = await read(column('b.txt'), { ...post('"{{v|file}}"'), cwd });
  rmSync(join(cwd, 'b.txt'));
  expect(() => opened.preparedAt(0)).toThrow(InputChanged);
});

test('a credential in a multipart field is not saved, and is no part of the identity', async () => {
  expect(JSON.stringify(withoutCredentials({ multipart: ['f=@{{v}}', 'token=s3cr3t'] }))).not.toContain('s3cr3t');
  const requestWith = async (token) =>
    (await read(column('x'), { url: API, multipart: ['a={{v}}', `token=${token}`] })).rows[0].fingerprint.slice(0, 3);
  expect(await requestWith('one')).toEqual(await requestWith('two'));
});

test('--form with an "@" points to -F, and two bodies are refused', async () => {
  expect((await read(column('a'), { url: API, form: ['f=@{{v}}'] })).warnings).toMatch(/-F/);
  await expect(read(column('a'), { ...post('{}'), uploadFile: '{{v}}' })).rejects.toThrow(/--json and --upload-file/);
});

test('on a drive of Windows, names that differ in case are one file, and some cannot be', () => {
  const paths = new SavePaths('out/{{v}}', new TemplateReader({}, {}), () => ({ ignoresCase: true, isWindows: true }));
  const pathOf = (cell) => paths.fill(scopeOf({ shape: new Shape(['v']), cells: [cell] }, 'sent'));
  expect(paths.keyOf(pathOf('A.pdf'))).toBe(paths.keyOf(pathOf('a.PDF')));
  for (const name of ['a:b', 'a?', 'CON', 'sub/nul.txt', 'a.']) expect(() => pathOf(name)).toThrow(/\|name/);
});

test('a folder that tells cases apart is seen to, also before it exists', () => {
  const folder = folderOf({ 'a.txt': '' });
  writeFileSync(join(folder, 'A.TXT'), 'other');
  mkdirSync(join(folder, 'empty'));
  const ignoresCase = readdirSync(folder).length === 2;
  expect(
    [folder, join(folder, 'empty'), join(folder, 'new/deep')].map((path) => nameRulesIn(path).ignoresCase),
  ).toEqual(Array(3).fill(ignoresCase));
});
