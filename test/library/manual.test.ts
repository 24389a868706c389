import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, it } from 'vitest';
import { startApi } from '../support/api.js';
import { ROOT, workspace } from '../support/cli.js';

it('runs each example of the manual as a program, which prints only what it logs and ends by itself', async () => {
  const api = await startApi(
    ({ body }) => body.includes('1002') && api.seen.filter((one) => one.body === body).length === 1 && 'drop',
  );
  const w = workspace();
  mkdirSync(w.path('node_modules'));
  symlinkSync(ROOT, w.path('node_modules/ratebatch'));
  symlinkSync(join(ROOT, 'node_modules/openai'), w.path('node_modules/openai'));
  w.write('contacts.csv', 'id,email\n7,ana@example.com\n');
  const manual = readFileSync(join(ROOT, 'docs/library.md'), 'utf8');
  const printed: string[] = [];
  for (const [, source] of manual.matchAll(/```js\n(.*?)```/gs)) {
    w.write('example.mjs', source.replace(/https:\/\/\w+\.example/, api.origin));
    const env = { CRM_TOKEN: 'crm-token', OPENAI_API_KEY: 'llm-key' };
    const { stdout, stderr } = await promisify(execFile)(process.execPath, ['example.mjs'], { cwd: w.dir, env });
    printed.push((stdout + stderr).trimEnd().split('\n').sort().join('; '));
  }
  expect(printed).toEqual(['1 of 1 are ok; 1 ok 200', '1001 ok; 1002 unknown; ended', '2', 'bad-option timeout', '3']);
  expect(api.seen[0]).toMatchObject({
    body: '{"email":"ana@example.com","active":true}',
    headers: { authorization: 'Bearer crm-token' },
  });
});
