import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { init } from '../../src/init/init.js';
import type { Prompter } from '../../src/init/interview.js';
import { RECIPE_TITLES } from '../../src/init/recipe-names.js';
import { rowsOf, workbook } from '../input/xlsx.mjs';
import { workspace } from '../support/cli.js';

const CONTACTS = readFileSync('fixtures/input/contacts.csv');
const JOB = 'jobs.job.yaml';

function withFile(content: string | Uint8Array = CONTACTS, name = 'jobs.csv') {
  const w = workspace();
  w.write(name, content);
  const dryRun = async (env = {}) => (await w.exits(0, ['run', JOB, '--dry-run'], { env })).stdout;
  return { ...w, dryRun, job: () => parse(w.read(JOB)) };
}

describe.each(Object.keys(RECIPE_TITLES))('the recipe %s', (recipe) => {
  test.each([
    ['a table', CONTACTS],
    ['odd names', `"a ""b"": c\\d #e",x|y,{z},,"line\nbreak",n,N,env.A,it's\n1,2,3,4,5,6,7,8,9\n`],
    ['a list of URLs', 'https://api.test/a.pdf\nhttps://api.test/b.pdf\n'],
    ['JSON', '[{"id": 1, "user": {"name": "Ada"}}, {"id": 2}]'],
  ])('gives a short job that runs as it is, for %s', async (_, content) => {
    const w = withFile(content);
    await w.exits(0, ['init', 'jobs.csv', '--recipe', recipe]);
    expect(w.read(JOB).split('\n').length).toBeLessThan(55);
    expect(await w.dryRun()).toMatch(/https:\/\/api\.(example\.com|test)\//);
  });
});

test('an update finds the id, leaves blanks out, and points editors to the schema', async () => {
  const w = withFile();
  await w.exits(0, ['init', 'jobs.csv', '--recipe', 'update']);
  expect(await w.dryRun()).toMatch(/PATCH \S+\/records\/102.*"Email":"two@example.com","Balance"/s);
  expect(existsSync(new URL(/\$schema=(.*)/.exec(w.read(JOB))[1]))).toBe(true);
});

test('a file of requests needs only its name', async () => {
  const w = withFile(readFileSync('fixtures/input/requests.csv'));
  await w.exits(0, ['init', 'jobs.csv']);
  expect(w.job()).toEqual({ input: 'jobs.csv' });
});

test("a workbook's sheet goes into the job, and its title is no header", async () => {
  const sheets = [
    { rows: rowsOf(['x'], ['1']) },
    { name: '2024', rows: rowsOf(['Orders'], ['sku', 'qty'], ['a', '1']) },
  ];
  const w = withFile(workbook({ sheets }), 'jobs.xlsx');
  await w.exits(0, ['init', 'jobs.xlsx', '--sheet', '2024']);
  expect(await w.dryRun()).toContain('{"sku":"a","qty":"1"}');
});

test('a curl command becomes a job with no credential in it', async () => {
  const w = withFile();
  const curl = `curl -XPUT 'https://api.test/c/{{Contact ID}}' -H 'X-Api-Key: hush' --json '{"n":{{Balance}},"t":"{{Note}}"}'`;
  const { stdout } = await w.exits(0, ['init', 'jobs.csv', '--curl', curl]);
  expect(stdout).toContain("export X_API_KEY='...'");
  expect(stdout + w.read(JOB)).not.toContain('hush');
  expect(await w.dryRun({ X_API_KEY: 'secret' })).toContain('{"n":1234.50,"t":"Said \\"later\\", twice"}');
});

test("a command's paths still lead to their files from the job's folder", async () => {
  const w = workspace();
  mkdirSync(w.path('in'));
  w.write('in/jobs.csv', CONTACTS);
  w.write('body.json', '{"e":"{{Email}}"}');
  await w.exits(0, ['init', 'in/jobs.csv', '--curl', 'curl https://api.test --json @body.json']);
  expect((await w.exits(0, ['run', `in/${JOB}`, '--dry-run'])).stdout).toContain('{"e":"one@example.com"}');
});

test('a command with no column is taken as it is, with a note', async () => {
  const w = withFile();
  const { stdout } = await w.exits(0, ['init', 'jobs.csv', '--curl', 'curl https://api.test -d email=a']);
  expect([stdout, w.job().form]).toEqual([expect.stringContaining('uses no column'), ['email=a']]);
});

test.each([
  [['jobs.csv', '--curl', 'curl https://api.test/{{Emial}}'], /did you mean "Email"/],
  [['jobs.csv', '--curl', 'curl https://api.test/{{Email|lowr}}'], /lowr/],
  [['jobs.csv', '--curl', '@gone.txt'], /gone\.txt.*no such file/],
  [['jobs.csv', '--recipe', 'nonsense'], /upsert/],
  [['gone.csv'], /no such file/],
  [['-'], /needs a file/],
])('init %j is refused, and writes nothing', async (args, cause) => {
  const w = withFile();
  expect((await w.exits(2, ['init', ...args])).stderr).toMatch(cause);
  expect(existsSync(w.path(JOB))).toBe(false);
});

test('a job is never written over', async () => {
  const w = withFile();
  w.write(JOB, 'mine');
  expect((await w.exits(2, ['init', 'jobs.csv'])).stderr).toContain('already there');
  expect(w.read(JOB)).toBe('mine');
});

describe('in a terminal', () => {
  /** Gives the answer whose words are in the question, or else takes the suggestion. */
  function answering(answers: Record<string, unknown>): Prompter {
    const answerTo = (question: string) => Object.entries(answers).find(([words]) => question.includes(words))?.[1];
    return {
      choose: async (question, choices, suggested) => answerTo(question) ?? suggested ?? choices[0].value,
      async type(question, suggested, objection) {
        expect([objection('api.test'), objection('https://api.test/{{nope}}')]).not.toContain(undefined);
        return answerTo(question) ?? suggested;
      },
    };
  }

  test("an example's values give way to the columns of their names", async () => {
    const w = withFile();
    const curl = `curl https://api.test/c/7 -d '{"email":"a","address":{"post_code":"b"},"balance":5,"source":"web","x":1}'`;
    await init('jobs.csv', { curl }, w.dir, answering({ Where: 'https://api.test/c/{{contact id}}', '"x"': '' }));
    expect(await w.dryRun()).toContain(
      '{"email":"one@example.com","address":{"post_code":"00731"},"balance":1234.50,"source":"web"}',
    );
    expect(w.job()).toMatchObject({ url: 'https://api.test/c/{{contact id}}', effect: 'create' });
  });

  test.each([
    ['update', 'set', { effect: 'set', sync: true, id: '{{Contact ID}}' }, 'rerun'],
    ['create', 'create', { effect: 'create', id: '{{Contact ID}}' }, 'rerun'],
    ['export', undefined, { rerun: true }, 'sync'],
    ['upsert', undefined, { rerun: true }, 'sync'],
  ])('a job to %s that recurs is safe every night', async (recipe, effect, expected, absent) => {
    const w = withFile();
    await init('jobs.csv', {}, w.dir, answering({ should: recipe, harmless: effect, cron: true }));
    expect(w.job()).toMatchObject(expected);
    expect(w.job()).not.toHaveProperty(absent);
    await w.dryRun();
  });
});

test.each(['{ticket_id}', '<ID>', ':id', 'YOUR_DOMAIN'])(
  "names the example's %s that is left in the URL",
  async (sample) => {
    const curl = `curl -X DELETE 'https://api.test/${sample}/{{Email}}'`;
    const { stdout } = await withFile().exits(0, ['init', 'jobs.csv', '--curl', curl]);
    expect(stdout).toContain(`still has the example's ${sample}.`);
  },
);

test('keeps what belongs to a login out of the job, whatever the body', async () => {
  const w = withFile();
  const body = 'x <a><password>hush</password><token>{{Post Code}}</token></a>';
  await w.exits(0, [
    'init',
    'jobs.csv',
    '--curl',
    `curl api.test -H 'X-XSRF: hush1' -H 'X-Session-Id: hush2' -d '${body}'`,
  ]);
  expect(w.job()).toMatchObject({
    header: expect.arrayContaining(['X-XSRF: {{env.X_XSRF}}', 'X-Session-Id: {{env.X_SESSION_ID}}']),
    body: 'x <a><password>{{env.PASSWORD}}</password><token>{{Post Code}}</token></a>',
  });
});
