import { jsonpath } from 'json-p3';
import { describe, expect, test } from 'vitest';
import { API, column, post, read } from './support.js';

const OTHER = 'https://other.test';
const FIND = { name: 'find', url: '/c?e={{v}}', pick: ['id=$.id', 'at = $.at'] };

/** The steps of the first row. */
async function stepsOf(options, content = column('x'), env = {}) {
  const { opened } = await read(content, { baseUrl: API, ...options }, env);
  return opened.stepsAt(0);
}

const picksOf = (picks: Record<string, string>) => (_step, pick) => picks[pick];

describe('a pick', () => {
  test('is typed and escaped like an NDJSON value, and never expanded', async () => {
    const json = '{"id":"{{steps.find.id}}","in":"<{{steps.find.id}}>","o":"{{steps.find.at|omit}}"}';
    const [, step] = await stepsOf({ steps: [FIND, { name: 'put', url: '/c/{{steps.find.id}}', json }] });
    const sent = (id) => step.prepare(picksOf({ id })).request;
    expect(sent('9007199254740993').body).toBe('{"id":9007199254740993,"in":"<9007199254740993>"}');
    expect(sent('"{{v}}/?\\""')).toMatchObject({
      path: '/c/%7B%7Bv%7D%7D%2F%3F%22',
      body: '{"id":"{{v}}/?\\"","in":"<{{v}}/?\\">"}',
    });
    for (const id of [undefined, 'null', '""', '".."']) {
      expect(step.prepare(picksOf({ id }))).toEqual({
        code: 'bad-path-segment',
        message: expect.stringMatching(/steps\.find\.id/),
      });
    }
  });

  test('is a placeholder until the row runs', async () => {
    const later = {
      name: 'b',
      url: '{{steps.find.at}}/x?id={{steps.find.id}}',
      json: '["{{steps.find.id|number}}"]',
      cost: '{{steps.find.id}}',
    };
    const { rows } = await read(column('x'), { baseUrl: API, steps: [FIND, later] });
    expect(rows[0].steps[1].request).toMatchObject({
      shownOrigin: '{{steps.find.at}}',
      shownPath: '/x?id={{steps.find.id}}',
      body: '["{{steps.find.id}}"]',
    });
  });

  test("is a credential everywhere once it stands in a credential's place", async () => {
    const steps = [
      FIND,
      { name: 'b', url: '/{{steps.find.id}}' },
      { name: 'c', url: '/c', json: '{"token":"{{steps.find.id}}"}' },
    ];
    const { opened } = await read(column('x'), { baseUrl: API, steps });
    const { request } = opened.stepsAt(0)[1].prepare(picksOf({ id: '"s3cr3t"' }));
    expect([opened.steps[0].credentialPicks, request.path, request.shownPath, request.secrets]).toEqual([
      ['id'],
      '/s3cr3t',
      '/***',
      ['s3cr3t'],
    ]);
  });

  test.each([
    [{ url: '/{{steps.find.number}}' }, 'url', /"number".*It picks "id", "at"/],
    [{ url: '/{{steps.b.id}}', pick: ['id=$.id'] }, 'url', /"b", which is not an earlier step/],
    [{ url: '/', if: '{{steps.fnd.id}}' }, 'if', /"fnd".*"find"/],
    [{ url: '/{{picks.id}}' }, 'url', /only for --poll-url/],
    [{ url: '/', pollUrl: '/{{picks.id}}' }, 'pollUrl', /does not pick/],
    [{ url: '/', method: '{{steps.find.id}}' }, 'method', /pick/],
    [{ url: '/', uploadFile: '{{steps.find.id}}' }, 'uploadFile', /before the first request/],
    [{ url: '/', json: '"{{steps.find.id|file}}"' }, 'json', /choose a file/],
    [{ url: '/', method: 'DELETE', effect: 'read' }, 'effect', /DELETE/],
    [{}, 'url', /no url/],
  ])('that is wrong in %j is refused before any request', async (step, option, message) => {
    await expect(stepsOf({ steps: [FIND, { name: 'b', ...step }] })).rejects.toMatchObject({
      step: 'b',
      option,
      message: expect.stringMatching(message),
    });
  });
});

describe('what a step inherits', () => {
  const top = {
    header: ['Authorization: Bearer top', 'X-Org: {{env.ORG}}', 'Accept: a/b'],
    idempotent: true,
    idempotencyKey: 'k{{n}}',
  };
  const follow = { name: 'b', method: 'POST', url: '{{steps.find.at}}', header: ['X-Api-Key: own', 'accept: c/d'] };

  test('of credentials and keys holds only on the base origin', async () => {
    const [find, step] = await stepsOf({ ...top, steps: [FIND, follow] }, column('x'), { ORG: 'o' });
    const at = (url) => step.prepare(picksOf({ at: `"${url}"` }));
    const own = { 'x-api-key': 'own', accept: 'c/d' };
    expect(at('/near')).toMatchObject({ foreign: false, idempotent: true, ownKey: 'k1-b' });
    expect(at('/near').request.headers).toEqual({ ...own, authorization: 'Bearer top', 'x-org': 'o' });
    for (const url of [OTHER, 'http://api.test', `${API}:8443`, `${API}.other.test`]) {
      expect([at(url).foreign, at(url).idempotent, at(url).request.headers]).toEqual([true, false, own]);
    }
    expect(find.prepare(picksOf({})).ownKey).toBeUndefined();
  });

  test("holds on the first step's origin where there is no base, --user included", async () => {
    const steps = [
      { name: 'a', url: `${OTHER}/a` },
      { name: 'b', url: API },
      { name: 'c', url: `${OTHER}/c` },
    ];
    const all = await stepsOf({ baseUrl: undefined, user: 'me:pw', steps });
    expect(all.map((step) => 'authorization' in step.prepare().request.headers)).toEqual([true, false, true]);
  });

  test('of a body with a credential does not go elsewhere', async () => {
    const { codes } = await read(column('x'), {
      baseUrl: API,
      json: '{"api_key":"typed"}',
      steps: [{ name: 'a', url: OTHER }],
    });
    expect(codes).toEqual(['bad-url']);
  });
});

describe('a poll and a verifying query', () => {
  const header = ['Authorization: Bearer top', 'Accept: a/b', 'If-Match: 1', 'Content-Type: a/b', 'Idempotency-Key: k'];
  const job = { ...post('{}'), url: `${API}/x?api_key=typed-key`, baseUrl: undefined, header, pick: ['task=$.task'] };

  test("carry the request's headers and credentials on its origin, and neither its key nor its conditions", async () => {
    const [step] = await stepsOf({ ...job, pollUrl: `${API}/t/{{picks.task}}` });
    const headers = { authorization: 'Bearer top', accept: 'a/b' };
    const polled = step.poll(picksOf({ task: '7' }));
    expect([polled.ownKey, polled.request.effect, polled.request.path, polled.request.headers]).toEqual([
      undefined,
      'read',
      '/t/7',
      headers,
    ]);
    expect(step.poll(picksOf({}), `${API}/j/1`).request).toMatchObject({
      path: '/j/1?api_key=typed-key',
      shownPath: '/j/1?api_key=***',
      headers,
    });
    const elsewhere = step.poll(picksOf({}), `${OTHER}/j/1?sig=abcdefgh`);
    expect([elsewhere.foreign, elsewhere.request.headers, elsewhere.request.shownPath]).toEqual([
      true,
      { accept: 'a/b' },
      '/j/1?sig=***',
    ]);
  });

  test('change no fingerprint, so they can be added later', async () => {
    const verifying = { verifyUrl: `${API}/s/{{n}}`, verifyFound: '$[*]', pollUrl: `${API}/{{picks.task}}` };
    expect((await read(column('x'), { ...job, ...verifying })).rows[0].fingerprint).toEqual(
      (await read(column('x'), job)).rows[0].fingerprint,
    );
  });

  test.each([['"'], ["'"]])('put any cell between %s quotes as text', async (quote) => {
    const cell = 'a"b\'c\\\n") || (@.x';
    const verifying = {
      verifyUrl: `${API}/s`,
      verifyJson: '{"q":"{{v}}"}',
      verifyFound: `$[?@.t==${quote}<{{v}}${quote}].t`,
    };
    const [step] = await stepsOf({ ...job, ...verifying }, column(cell));
    const { prepared, found } = step.verify(picksOf({}));
    expect(prepared.request).toMatchObject({ method: 'POST', effect: 'read', body: JSON.stringify({ q: cell }) });
    expect(jsonpath.query(found, [{ t: 'other', x: 1 }, { t: `<${cell}` }]).values()).toEqual([`<${cell}`]);
  });

  test('take no placeholder outside quotes', async () => {
    await expect(stepsOf({ ...job, verifyUrl: API, verifyFound: '$[?@.n=={{n}}]' })).rejects.toThrow(/inside quotes/);
  });
});

describe('a condition', () => {
  const keptBy = async (where, ...cells) => {
    const { shown } = await read(column(...cells), { url: `${API}/{{n}}`, where: [where] });
    return shown.map((row) => row.cells[1]);
  };

  test('holds unless it gives a blank, null, an empty list or a false', async () => {
    expect(await keptBy('{{v}}', '', ' ', 'null', '[]', 'FALSE', 'no', '0', 'off', 'x', '1', '[0]', '0.5')).toEqual([
      'x',
      '1',
      '[0]',
      '0.5',
    ]);
  });

  test('compares as text, by an operator that no cell can bring', async () => {
    expect(await keptBy('{{v}} == 1', '1', '1.0', ' 1', 'x == x')).toEqual(['1', ' 1']);
    expect(await keptBy('{{v|lower}} != "a b"', 'A B', 'c')).toEqual(['c']);
    expect(await keptBy('{{v}} ==', '', 'x')).toEqual(['']);
    expect(await keptBy('{{v}}', '1 == 2')).toEqual(['1 == 2']);
  });

  test.each(['{{v}}==1', '{{v}} = 1', '{{v}} > 1', 'v == 1', '!{{v}}', '{{v}} == 1 && {{n}} == 2', '{{v}} and {{n}}'])(
    'like %s is refused',
    async (where) => {
      await expect(keptBy(where, '1')).rejects.toMatchObject({ option: 'where' });
    },
  );

  test('in --where leaves rows unchecked, and the others keep their numbers', async () => {
    const options = { ...post('"{{v|number}}"'), where: ['{{go}}'] };
    const { opened, bodies, codes } = await read('go,v\nno,n/a\nyes,2\nno,\nyes,4,broken\nyes,5\n', options);
    expect([bodies, codes[1], opened.leftOutCount()]).toEqual([['2', undefined, '5'], 'wrong-cell-count', 2]);
    expect([[0, 1, 2].map((index) => opened.rowNumberAt(index)), opened.preparedAt(2).request.body]).toEqual([
      [2, 4, 5],
      '5',
    ]);
    expect([...opened.excerpt([2])].join('')).toBe('go,v\nyes,5\n');
  });

  test('of a step spares its cells the check, or waits for picks', async () => {
    const steps = [FIND, { name: 'b', if: '{{v}}', unless: '{{steps.find.id}}', method: 'DELETE', url: '/{{v}}' }];
    const { opened, codes, messages } = await read(column('', 'x', '..'), { baseUrl: API, steps });
    expect([codes, messages[2]]).toEqual([
      [undefined, undefined, 'bad-path-segment'],
      expect.stringMatching(/step "b"/),
    ]);
    const [blank, filled] = [opened.stepsAt(0)[1], opened.stepsAt(1)[1]];
    expect([blank.isDue(), filled.isDue(), filled.isDue(picksOf({ id: '7' })), filled.isDue(picksOf({}))]).toEqual([
      false,
      undefined,
      false,
      true,
    ]);
  });
});

describe('a row of steps', () => {
  const steps = [
    { name: 'find', url: '/c?e={{a}}', pick: ['id=$.id'] },
    { name: 'make', url: '/c/{{steps.find.id}}', json: '"{{b}}"' },
    { name: 'note', url: '/n', json: '"{{c|number}}"' },
  ];
  const file = 'a,b,c,id\n1,1,1,i\n2,1,1,i\n1,2,1,i\n1,1,2,i\n1,1,x,i\n';
  const sameAsFirst = ({ rows }) => rows.slice(1).map(({ fingerprint }) => fingerprint[0] === rows[0].fingerprint[0]);

  test('is known by the cells up to its first write, or by its id', async () => {
    expect(sameAsFirst(await read(file, { baseUrl: API, steps }))).toEqual([false, false, true, true]);
    expect(sameAsFirst(await read(file, { baseUrl: API, steps, id: '{{id}}' }))).toEqual([true, true, true, true]);
  });

  test('has a digest for each step, which only its own cells and template change', async () => {
    const { opened } = await read(file, { baseUrl: API, steps });
    const digests = (rows, index) => rows.stepsAt(index).map((step) => step.digest());
    const changed = (other) => other.map((digest, at) => digest !== digests(opened, 0)[at]);
    expect([1, 2, 3].map((index) => changed(digests(opened, index)).indexOf(true))).toEqual([0, 1, 2]);
    const renamed = JSON.parse(JSON.stringify(steps).replaceAll('find', 'search').replace('/n', '/notes'));
    const edited = await read(file, { baseUrl: API, steps: renamed, header: ['Authorization: new'] });
    expect(changed(digests(edited.opened, 0))).toEqual([false, false, true]);
  });

  test('cannot share a path or a key that picks give with another row', async () => {
    const { opened } = await read(column('a', 'b'), {
      baseUrl: API,
      steps: [FIND, { name: 'get', url: '/f', save: 'out/{{steps.find.id}}' }],
    });
    const codes = [0, 0, 1].map((index) => opened.stepsAt(index)[1].prepare(picksOf({ id: '7' })).code);
    expect(codes).toEqual([undefined, undefined, 'duplicate-save-path']);
  });
});

test('--effect says what a request does, but no PUT, PATCH or DELETE is a read', async () => {
  const effects = async (effect) =>
    (await read(column('GET', 'POST', 'PUT'), { url: API, method: '{{v}}', effect })).requests.map(
      (request) => request?.effect,
    );
  expect(await effects(undefined)).toEqual(['read', 'create', 'set']);
  expect(await effects('create')).toEqual(['create', 'create', 'create']);
  expect(await effects('read')).toEqual(['read', 'read', undefined]);
});

test("a pack's envelope keeps its spaces, takes variables, and has no row", async () => {
  const batchBody = '{ "token": "{{env.T}}", "day": "{{var.d}}", "inputs": "{{items}}" }';
  const { envelope, variables } = (
    await read(column('x'), { ...post('{}'), batchBody, var: ['d=1'] }, { T: 's3"cr3t' })
  ).opened;
  expect(envelope).toMatchObject({
    before: '{ "token": "s3\\"cr3t", "day": "1", "inputs": ',
    after: ' }',
    secrets: ['s3"cr3t'],
  });
  expect([envelope.source.includes('cr3t'), variables]).toEqual([
    false,
    [{ name: 'T', value: 's3"cr3t', isCredential: true }],
  ]);
  await expect(read(column('x'), { ...post('{}'), batchBody: '["{{v}}","{{items}}"]' })).rejects.toThrow(/many rows/);
  await expect(read(column('x'), { ...post('{}'), batchBody: '{}' })).rejects.toThrow(/"\{\{items\}\}" once/);
});
