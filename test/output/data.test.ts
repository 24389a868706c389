import { existsSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { startApi } from '../support/api.js';
import { urlList, workspace } from '../support/cli.js';

/** Rows /items/1 to /items/COUNT against a server. */
async function batch(count, answer) {
  const api = await startApi((seen) => answer(Number(/items\/(\d+)/.exec(seen.url)?.[1]), seen));
  const w = workspace();
  w.write('jobs.csv', urlList(api.origin, count));
  const read = (name) => w.read(`jobs.ratebatch/${name}`);
  return {
    ...w,
    api,
    run: async (code, ...flags) => (await w.exits(code, ['run', 'jobs.csv', ...flags])).stderr,
    resume: async (code, ...flags) => (await w.exits(code, ['resume', 'jobs.csv', ...flags])).stderr,
    report: () => JSON.parse(read('report.json')),
    /** Without the row's own column. */
    itemsCsv: () =>
      read('items.csv')
        .trim()
        .split('\r\n')
        .map((line) => line.replace(/^[^,]*,/, '')),
    readOutput: read,
  };
}

describe('--items', () => {
  test('has a column for each field that any item has, digit for digit, and only for ok rows', async () => {
    const bodies = [
      '{"data":[{"id":9007199254740993,"url":"=1+1","a":{"b":1.10}}]}',
      '{"data":[{"id":2,"tags":[1, 2]},7]}',
    ];
    const b = await batch(3, (row) => ({ status: row === 3 ? 404 : 200, body: bodies[row - 1] ?? bodies[0] }));
    expect(await b.run(1, '--items', '$.data')).toContain('Items: 3 in');
    expect(b.itemsCsv()).toEqual([
      'id,item.url,a.b,tags,item',
      "9007199254740993,'=1+1,1.10,,",
      '2,,,"[1,2]",',
      ',,,,7',
    ]);
    expect(b.readOutput('items.ndjson')).toMatch(
      /^\{"row":1,"item":\{"id":9007199254740993,.*"picks":\{\},"input":\{"url"/,
    );
    expect(b.results().map(({ body }) => body)).toEqual([null, null, null]);
  });

  test('lets picks see each item, and can be changed without sending', async () => {
    const b = await batch(1, () => ({ body: { data: [{ id: 1, n: 'a' }, { id: 1 }] } }));
    await b.run(0);
    expect(existsSync(b.path('jobs.ratebatch/items.csv'))).toBe(false);
    await b.resume(0, '--items', '$.data[*]', '--pick', 'name=$.n');
    expect([b.itemsCsv(), b.api.seen.length]).toEqual([['name', 'a', ''], 1]);
    expect(
      b
        .report()
        .warnings.map(({ code }) => code)
        .sort(),
    ).toEqual(['blank-pick', 'repeated-id']);
  });
});

describe('--sum', () => {
  const usage = (row) => ({ status: row === 2 ? 422 : 200, body: { usd: '0.1', in: 10, out: 5 } });

  test('names a path that finds no number in any reply', async () => {
    const b = await batch(2, () => ({ body: { free: 0 } }));
    const said = await b.run(0, '--sum', 'a=$.free', '--sum', 'b=$.fre');
    expect(said.match(/Warning.*/g)).toEqual(['Warning: --sum b found no number at $.fre in any reply.']);
  });

  test('is exact, counts failed and earlier replies, and takes a price or a sum that comes later', async () => {
    const b = await batch(3, usage);
    await b.run(1, '--sum', 'usd=$.usd');
    expect(b.report().sums).toEqual({ usd: 0.3 });
    const said = await b.resume(1, '--sum', 'cost=$.in * 0.001', '--sum', 'cost=$.out * 0.01');
    expect(b.report().sums.cost).toBe(0.24);
    expect(said).toContain('Total cost: 0.24.');
  });

  test('is projected after a trial, as an estimate', async () => {
    const b = await batch(2000, usage);
    expect(await b.run(0, '--sum', 'usd=$.usd', '--max-rows', '1')).toContain(
      'Estimate for all 2,000 rows: about 200,',
    );
  });

  test('--stop-at begins no more rows, in a later invocation either', async () => {
    const b = await batch(9, () => usage(1));
    expect(await b.run(3, '--sum', 'usd=$.usd', '--stop-at', 'usd=0.3', '-c', '1')).toContain('--stop-at');
    await b.resume(3);
    expect([b.api.seen.length, b.report().rows.pending]).toEqual([3, 6]);
  });
});

describe('warnings', () => {
  test('name what looks wrong, with counts and the first rows, and stay in the report', async () => {
    const html = { headers: { 'content-type': 'text/html' }, body: '<html>Back soon</html>' };
    const replies = [{ body: { n: 1 } }, { body: { n: 2, errors: ['partly'] } }, html, { status: 202, body: { n: 4 } }];
    const b = await batch(4, (row) => replies[row - 1]);
    const said = await b.run(0, '--pick', 'n=$.n', '-c', '1', '--id', 'same');
    expect(said).toContain('All 4 rows are ok (1 only accepted), with 4 warnings.');
    const found = [
      ['errors-in-body', [2]],
      ['turned-html', [3]],
      ['accepted', [4]],
      ['repeated-id', [2, 3, 4]],
      ['blank-pick', [3]],
    ];
    expect(b.report().warnings.map(({ code, exampleRows }) => [code, exampleRows])).toEqual(found);
    expect(JSON.parse((await b.exits(0, ['report', 'jobs.csv', '--format', 'json'])).stdout).warnings).toEqual(
      b.report().warnings,
    );
    expect(b.readOutput('report.html')).toContain('<rect class="warned"');
  });

  test('are absent from a clean run, whose second summary begins by saying that nothing was sent', async () => {
    const b = await batch(2, (row) => ({ body: { id: row } }));
    expect(await b.run(0, '--pick', 'id=$.id')).toMatch(/^All 2 rows are ok\.\n/);
    expect(await b.run(0)).toMatch(/^The batch was already finished, so nothing was sent\. It ran on \d{4}-/);
  });
});

describe('a trial', () => {
  test.each([
    [
      { body: { id: 7, tags: [{ a: 1 }], state: 'new' } },
      ["--pick 'id=$.id' --pick 'state=$.state'"],
      ['--items', '--next'],
    ],
    [
      { body: { choices: [{ message: { content: 'hi' } }], id: 'c' } },
      ["'content=$.choices[0].message.content'"],
      ['--items'],
    ],
    [
      { body: { data: [{ id: 1 }], paging: { next: '/p2' } } },
      ["--items '$.data'", "--paginate --next '$.paging.next'"],
      ['--next-param'],
    ],
    [{ body: { data: [{ id: 1 }], next_cursor: 'abc' } }, ["--next '$.next_cursor' --next-param NAME"], []],
    [{ body: [{ id: 1 }], headers: { link: '</p2>; rel="next"' } }, ["--items '$'", 'Every page: --paginate\n'], []],
    [
      { body: { id: 'c', choices: [{ message: { content: '```json\n{"label":"spam"}\n```' } }] } },
      ["--pick 'label=$.choices[0].message.content | $.label'"],
      ["'content="],
    ],
    [{ body: { total: 2, data: [{ id: 1 }, { id: 2 }] } }, ["--items '$.data' --pick 'id=$.id'"], ['$.data[0]']],
    [{ body: { "a';rm": 1, b: '\u001b[2J' } }, ["--pick 'b=$.b'"], ["--pick 'a", '\u001b']],
  ])('shows the reply %j, and what would fit it', async (reply, wanted, unwanted) => {
    const said = await (await batch(3, () => reply)).run(0, '--max-rows', '1');
    for (const text of ['Row 1 got 200: ', ...wanted]) expect(said).toContain(text);
    for (const text of unwanted) expect(said).not.toContain(text);
  });
});
