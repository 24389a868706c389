import { describe, expect, test } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

/** `go` saves the file if it is given one, runs it, and gives what was said and sent. `API` in a flag is the origin. */
async function job(flags: string[], answer?: (seen: Seen) => Scripted) {
  const api = await startApi(answer);
  const space = workspace();
  const go = async (code: number, csv?: string, more: string[] = [], env?: Record<string, string>) => {
    if (csv !== undefined) space.write('jobs.csv', csv);
    const before = api.seen.length;
    const args = [...flags, ...more].map((flag) => flag.replace(/^API/, api.origin));
    const { stderr } = await space.exits(code, ['run', 'jobs.csv', '-c', '1', ...args], { env });
    const seen = api.seen.slice(before);
    return { said: stderr, sent: seen.map(({ url, body }) => `${url} ${body}`.trim()) };
  };
  const keys = () => api.seen.map(({ headers }) => headers['idempotency-key']);
  return { ...space, api, go, keys };
}

const POST = ['--url', 'API/x', '--json', '"{{v}}"'];
const WITH_ID = [...POST, '--id', '{{id}}'];

describe('an id that alone has changed', () => {
  test('is an edit, and the refusal shows it', async () => {
    const { go } = await job(WITH_ID);
    await go(0, 'id,v\n2024-01-05,a\nx,b');
    const { said, sent } = await go(2, 'id,v\nx,b\n1/5/2024,a');
    expect([said, sent]).toEqual([expect.stringContaining('id was "2024-01-05" and is now "1/5/2024"'), []]);
  });

  test('is an edit when it is a rewritten date that the request holds too', async () => {
    const { go } = await job(['--url', 'API/{{id}}', '--json', '"{{v}}"', '--id', '{{id}}']);
    await go(0, 'id,v\n2024-01-05,a');
    await go(2, 'id,v\n05.01.2024,a');
    expect((await go(0, 'id,v\n2024-01-06,b')).sent).toEqual(['/2024-01-06 "b"']);
  });

  test.each([
    ['2024-01-05', '45296', 2],
    ['1/5/2024', '2024-01-05', 2],
    ['2024-01-05T09:30', '1/5/2024 9:30 AM', 2],
    ['SEPT2', '2-Sep', 2],
    ['+4412', '4412', 2],
    ['410023456789012345', '410023456789012000', 2],
    ['1.10', '1.1', 2],
    ['true', 'TRUE', 2],
    ['A-1', 'A-2', 0],
    ['41', '42', 0],
  ])('from %s to %s, in a file of ids that the URL holds, exits %i', async (before, after, code) => {
    const { go } = await job(['-X', 'POST', '--url', 'API/{{id}}', '--id', '{{id}}']);
    await go(0, `id\n${before}`);
    expect((await go(code, `id\n${after}`)).sent).toHaveLength(code === 0 ? 1 : 0);
  });

  test('is no edit of a read, nor is another id with another request', async () => {
    const reads = await job(['--url', 'API/{{v}}', '--id', '{{id}}']);
    await reads.go(0, 'id,v\n1,a');
    await reads.go(0, 'id,v\n2,a');
    const writes = await job(WITH_ID);
    await writes.go(0, 'id,v\n1,a');
    expect((await writes.go(0, 'id,v\n2,b')).sent).toEqual(['/x "b"']);
  });
});

describe('a value that comes back', () => {
  test('is an edit again, under a new key', async () => {
    const { go, keys } = await job(WITH_ID);
    await go(0, 'id,v\n1,gold');
    await go(0, 'id,v\n1,free', ['--accept-changes']);
    expect((await go(2, 'id,v\n1,gold')).said).toContain('v was "free" and is now "gold"');
    expect((await go(0, undefined, ['--accept-changes'])).sent).toEqual(['/x "gold"']);
    await go(0, 'id,v\n2,other');
    expect((await go(0, 'id,v\n1,gold')).sent).toEqual([]);
    expect(new Set(keys()).size).toBe(4);
  });

  test('is still done if what replaced it was rejected', async () => {
    const { go } = await job(WITH_ID, ({ body }) => body === '"free"' && { status: 422 });
    await go(0, 'id,v\n1,gold');
    await go(1, 'id,v\n1,free', ['--accept-changes']);
    expect((await go(0, 'id,v\n1,gold')).sent).toEqual([]);
  });

  test('is still done if the other row with its id was sent beside it', async () => {
    const { go } = await job(WITH_ID);
    await go(0, 'id,v\n1,a\n1,b\n2,c');
    await go(0, 'id,v\n2,c');
    expect((await go(0, 'id,v\n1,a')).sent).toEqual([]);
  });
});

describe('--keep-ok', () => {
  const ask = (max: number) => ['--json', `{"v":"{{v}}","max":${max}}`];
  const answer = ({ body }: Seen): Scripted =>
    body === '{"v":"lost","max":1}' ? 'drop' : { body: { cut: body === '{"v":"long","max":1}', body } };

  test('sends only the unfinished rows with the new template, and never repeats one in doubt', async () => {
    const { go, results } = await job(['--url', 'API/x', '--fail-if', '$.cut'], answer);
    await go(1, 'v\nshort\nlong\nlost', ask(1));
    expect((await go(2, undefined, ask(9))).said).toMatch(/--json was .*1}" and is now .*9}".*--keep-ok/);
    expect((await go(1, undefined, [...ask(9), '--keep-ok'])).sent).toEqual(['/x {"v":"long","max":9}']);
    expect((await go(1, undefined, [...ask(9), '--idempotent'])).sent).toEqual([]);
    expect(results()).toMatchObject([
      { outcome: 'ok', body: { body: '{"v":"short","max":1}' } },
      { outcome: 'ok' },
      { outcome: 'unknown', error: { code: 'key-changed' } },
    ]);
  });

  test('sends the rows that a rule given with it fails, under new keys', async () => {
    const { go, keys } = await job(['--url', 'API/x'], answer);
    await go(0, 'v\nshort\nlong', ask(1));
    const { sent } = await go(0, undefined, [...ask(9), '--keep-ok', '--fail-if', '$.cut']);
    expect([sent, new Set(keys()).size]).toEqual([['/x {"v":"long","max":9}'], 3]);
  });

  test('matches by id when the cells have changed too, and refuses what it cannot match', async () => {
    for (const [flags, code] of [
      [['--id', '{{id}}'], 0],
      [[], 2],
    ] as const) {
      const { go } = await job(['--url', 'API/x', ...flags]);
      await go(0, 'id,v\n1,a', ask(1));
      expect((await go(code, 'id,v\n1,b', [...ask(9), '--keep-ok'])).sent).toEqual([]);
    }
  });
});

describe('a changed variable', () => {
  const LIST = ['--url', 'API/{{env.LIST}}', '--json', '"{{v}}"', '-H', 'X-Api-Key: {{env.PAY_KEY}}'];
  const env = { LIST: 'first-list', PAY_KEY: 'test-abcdef' };

  test('is refused until it is accepted, and finished rows stay so', async () => {
    const { go, everythingIn } = await job(LIST);
    await go(0, 'v\na', [], env);
    const changed = { ...env, LIST: 'other-list' };
    expect((await go(2, 'v\na\nb', [], changed)).said).toMatch(/LIST .*1 row went.*--accept-changes.*--fresh/);
    expect((await go(0, undefined, ['--accept-changes'], changed)).sent).toEqual(['/other-list "b"']);
    await go(0, undefined, [], changed);
    expect(everythingIn('jobs.ratebatch')).not.toMatch(/-list|abcdef/);
  });

  test("is only named, with its rows, in a credential's place", async () => {
    const { go } = await job(LIST);
    await go(0, 'v\na\nb', [], env);
    const { said, sent } = await go(0, 'v\na\nb\nc', [], { ...env, PAY_KEY: 'live-ghijkl' });
    expect([said, sent]).toEqual([expect.stringMatching(/PAY_KEY .*2 rows went/), ['/first-list "c"']]);
  });

  test('may be corrected freely while nothing has gone through', async () => {
    const { go } = await job(LIST, ({ url }) => url === '/first-list' && { status: 404 });
    await go(1, 'v\na', [], env);
    await go(0, undefined, [], { ...env, LIST: 'other-list' });
  });

  test.each([{ status: 400 }, { body: { ok: false } }])('corrects a write that got %j, under a new key', async (no) => {
    const { go, keys } = await job(LIST, ({ url }) => url === '/first-list' && no);
    await go(1, 'v\na', [], env);
    expect((await go(0, undefined, [], { ...env, LIST: 'other-list' })).sent).toEqual(['/other-list "a"']);
    expect(new Set(keys()).size).toBe(2);
  });

  test('never lets a write in doubt go again under its key', async () => {
    const { go } = await job(LIST, () => 'drop');
    await go(1, 'v\na', [], env);
    const flags = ['--accept-changes', '--idempotent'];
    expect((await go(1, undefined, flags, { ...env, LIST: 'other-list' })).sent).toEqual([]);
  });
});

test('a suspect cell stops a new row, and not one that is finished', async () => {
  const { go, exits, outcomes } = await job(POST);
  await go(0, 'n,v\n1,NULL', ['--as-written']);
  await go(0);
  expect((await go(2, 'n,v\n1,NULL\n2,#N/A')).said).toMatch(/1 row has a problem.*row 2 \(line 3\)/s);
  await exits(1, ['resume', 'jobs.csv', '--skip-invalid']);
  expect(outcomes()).toEqual(['ok', 'invalid']);
});

test('a write that failed in its body goes again only once corrected, and --accept takes its stored reply', async () => {
  const { go, outcomes } = await job(POST, ({ body }) => body !== '"good"' && { body: { ok: false, error: 'no' } });
  await go(1, 'v\nbad\nworse');
  expect((await go(1)).sent).toEqual([]);
  expect((await go(1, 'v\ngood\nworse')).sent).toEqual(['/x "good"']);
  expect((await go(1, undefined, ['--fail-if', '$.other'])).sent).toEqual([]);
  expect([(await go(0, undefined, ['--accept', '200'])).sent, outcomes()]).toEqual([[], ['ok', 'ok']]);
});

test('--where may send a file in parts, whose rows keep their numbers', async () => {
  const { go, results } = await job(POST);
  await go(0, 'region,v\nEU,a\nUS,b\nEU,c\nASIA,d', ['--where', '{{region}} == EU']);
  expect(results().map(({ row }) => row)).toEqual([1, 3]);
  expect((await go(0, undefined, ['--where', '{{region}} == US'])).sent).toEqual(['/x "b"']);
  await go(2, undefined, ['--where', '{{region}} != US', '--json', '["{{v}}"]']);
  expect((await go(0, undefined, ['--where', '{{region}} == ASIA'])).sent).toEqual(['/x "d"']);
  expect((await go(0)).sent).toEqual([]);
  await go(2, 'region,v\nEU,a\nUS,B\nEU,c\nASIA,d', ['--where', '{{region}} == US']);
});

test('what is left in doubt of a pack is packed anew only on the word of the user', async () => {
  const { go, exits, keys } = await job([...POST, '--batch', '3'], ({ nth, body }) => (nth === 1 ? 'drop' : { body }));
  await go(1, 'v\na\nb\nc');
  await exits(0, ['settle', 'jobs.csv', '--done', '2']);
  expect((await go(1, undefined, ['--idempotent'])).sent).toEqual([]);
  expect((await go(0, undefined, ['--resend-unknown'])).sent).toEqual(['/x ["a","c"]']);
  expect(new Set(keys()).size).toBe(2);
});

describe('a row whose first write is done', () => {
  const ISSUE = { name: 'issue', url: '/issues', json: '"{{title}}"', pick: ['id=$.id'] };
  const COMMENT = { name: 'comment', url: '/issues/{{steps.issue.id}}', json: '"{{note}}"' };

  async function halfDone() {
    const batch = await job(['--config', 'job.yaml'], ({ body }) =>
      body === '"bad"' ? { status: 422 } : { body: { id: 5 } },
    );
    const save = (steps: object[]) =>
      batch.write('job.yaml', JSON.stringify({ 'base-url': batch.api.origin, id: '{{id}}', steps }));
    save([ISSUE, COMMENT]);
    await batch.go(1, 'id,title,note\n1,A,bad');
    return { ...batch, save };
  }

  test('may have its other cells and steps corrected, and steps added', async () => {
    const { go, save, keys } = await halfDone();
    save([ISSUE, { ...COMMENT, url: `${COMMENT.url}/comments` }, { name: 'close', url: '/close', json: '{}' }]);
    expect((await go(0, 'id,title,note\n1,A,good')).sent).toEqual(['/issues/5/comments "good"', '/close {}']);
    expect(new Set(keys()).size).toBe(4);
  });

  test('is guarded in the cells and the template of that write', async () => {
    const { go, save } = await halfDone();
    expect((await go(2, 'id,title,note\n1,B,bad')).said).toMatch(/title was "A" and is now "B".*step "issue"/);
    save([{ ...ISSUE, json: '["{{title}}"]' }, COMMENT]);
    await go(2, 'id,title,note\n1,A,good');
    expect((await go(0, undefined, ['--keep-ok'])).sent).toEqual(['/issues/5 "good"']);
    expect((await go(0)).sent).toEqual([]);
  });

  test('never lets that write be renamed or removed', async () => {
    const { go, save } = await halfDone();
    for (const steps of [[{ ...ISSUE, name: 'ticket' }], [{ ...COMMENT, url: '/notes' }]]) {
      save(steps);
      expect((await go(2, undefined, ['--accept-changes'])).said).toContain('no longer has the step "issue"');
    }
    save([ISSUE]);
    expect((await go(0)).sent).toEqual([]);
  });
});

describe('--sync', () => {
  const SYNC = ['--sync', '-X', 'PUT', '--url', 'API/{{id}}', '--json', '"{{v}}"'];

  test('sends what has changed, counts what has gone, and deletes nothing', async () => {
    const { go, keys } = await job([...SYNC, '--id', '{{id}}']);
    await go(0, 'id,v\n1,gold\n2,free\n007,a\n7,b');
    const second = await go(0, 'id,v\n3,free\n7,b\n1,free');
    expect(second.sent).toEqual(['/3 "free"', '/1 "free"']);
    expect(second.said).toMatch(/1 row unchanged.* 2 new.*2 rows have gone/);
    expect((await go(0, 'id,v\n1,gold\n2,free\n007,a')).sent).toEqual(['/1 "gold"']);
    expect(new Set(keys()).size).toBe(7);
  });

  test('sends a value again after a change that failed, which may have stood', async () => {
    const { go } = await job(
      [...SYNC, '--id', '{{id}}', '--max-attempts', '1'],
      ({ body }) => body === '"free"' && 'drop',
    );
    await go(0, 'id,v\n1,gold');
    await go(1, 'id,v\n1,free');
    expect((await go(0, 'id,v\n1,gold')).sent).toEqual(['/1 "gold"']);
  });

  test('sends an unchanged row again if it failed in its body', async () => {
    const { go, keys } = await job([...SYNC, '--id', '{{id}}'], ({ nth }) => nth === 1 && { body: { ok: false } });
    await go(1, 'id,v\n1,gold');
    await go(0);
    expect(new Set(keys()).size).toBe(2);
  });

  test.each([
    ['id,v\n1,a\n2,b\n1,c', [], /rows 1 and 3 both have "1"/],
    ['id,v\n1,a', ['-X', 'PATCH'], /--effect set/],
    ['id,v\n1,a\n,b', ['--url', 'API/x'], /row 2 has none/],
  ])('refuses %j with %j', async (csv, flags, words) => {
    const { go } = await job([...SYNC, '--id', '{{id}}']);
    expect(await go(2, csv, flags)).toEqual({ said: expect.stringMatching(words), sent: [] });
  });
});
