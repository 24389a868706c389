import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { type Scripted, startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

interface Bank {
  refs?: string[];
  /** The first try for these is paid and its reply lost, and for `unpaid` only lost. */
  paid?: string[];
  unpaid?: string[];
  books?: { id: string; ref: string }[];
  /** In place of the record, as the reply to a write. */
  reply?: (record: { id: string }) => Scripted;
  /** In place of the honest search. `found` is what that would give. */
  search?: (ref: string, found: object[], books: object[], nth: number) => Scripted;
}

async function bank({ refs = ['a', 'b', 'c', 'd'], paid = [], unpaid = [], books = [], search, reply }: Bank) {
  const tried = new Set<string>();
  const api = await startApi(({ method, url, body, nth }) => {
    if (url.startsWith('/search')) {
      const ref = method === 'GET' ? url.split('=')[1] : JSON.parse(body).ref;
      const found = books.filter((entry) => entry.ref === ref);
      return search?.(ref, found, books, nth) || { body: { data: found } };
    }
    const { ref } = JSON.parse(body);
    const isFirst = !tried.has(ref);
    tried.add(ref);
    if (isFirst && unpaid.includes(ref)) return 'drop';
    books.push({ id: `re_${books.length + 1}`, ref });
    return isFirst && paid.includes(ref) ? 'drop' : (reply?.(books.at(-1)) ?? { body: books.at(-1) });
  });
  const w = workspace();
  w.write('jobs.csv', `n,ref\n${refs.map((ref, at) => `${at},${ref}\n`).join('')}`);
  const send = [
    'run',
    'jobs.csv',
    '--url',
    `${api.origin}/refunds`,
    '--json',
    '{"ref":"{{ref}}","n":"{{n}}"}',
    '--pick',
    'id=$.id',
  ];
  const quick = ['-c', '1', '--backoff-base', '1ms', '--max-attempts', '2'];
  const verify = ['--verify-url', `${api.origin}/search?ref={{ref}}`, '--verify-found', '$.data'];
  return {
    api,
    w,
    books,
    refunds: () => books.map(({ ref }) => ref).sort(),
    send: (code: number, ...flags: string[]) => w.exits(code, [...send, ...quick, ...flags]),
    verify: (code: number, ...flags: string[]) => w.exits(code, [...send, ...quick, ...verify, ...flags]),
  };
}

const AFTER = ['--verify-after', '30ms'];

test('a write that was made is found, and one that was not goes again, also if it is the first of the batch', async () => {
  const { w, books, refunds, verify } = await bank({ paid: ['a'], unpaid: ['c'] });
  const { stdout } = await verify(0, ...AFTER, '--print');
  expect(refunds()).toEqual(['a', 'b', 'c', 'd']);
  expect(w.results()[0]).toMatchObject({ picks: { id: books[0].id }, settled: { by: 'verify' } });
  expect(stdout.match(/"outcome":"\w+"/g)).toEqual(Array(4).fill('"outcome":"ok"'));
});

test('without --verify-after, "not found" repeats nothing', async () => {
  const { w, refunds, send, verify } = await bank({ paid: ['b'], unpaid: ['c'] });
  await send(1);
  const { stderr } = await verify(1);
  expect([refunds(), w.outcomes()]).toEqual([
    ['a', 'b', 'd'],
    ['ok', 'ok', 'unknown', 'ok'],
  ]);
  expect(stderr).toContain('only with --verify-after');
});

test('a query may be a POST, and a 404 is none', async () => {
  const { api, refunds, verify } = await bank({
    unpaid: ['b'],
    search: (_, found) => found.length === 0 && { status: 404 },
  });
  await verify(0, ...AFTER, '--verify-url', `${api.origin}/search`, '--verify-json', '{"ref":"{{ref}}"}');
  expect(refunds()).toEqual(['a', 'b', 'c', 'd']);
});

test('the rows behind a doubt in its group go on once it is settled', async () => {
  const { books, verify } = await bank({ unpaid: ['b'] });
  await verify(0, ...AFTER, '--group', 'one');
  expect(books.map(({ ref }) => ref)).toEqual(['a', 'b', 'c', 'd']);
});

describe('a write that was made is not made again where the search', () => {
  const hiding = (reply: Scripted) => (ref) => ref === 'b' && reply;
  test.each<[string, Bank['search'], RegExp]>([
    ['never finds anything', () => ({ body: { data: [] } }), /does not work for a row that is ok: it finds no record/],
    ['ignores its parameter', (_, __, books) => ({ body: { data: books } }), /finds several records/],
    ['has stopped taking in new records', (ref) => ref > 'a' && { body: { data: [] } }, /does not work/],
    [
      'breaks after its controls',
      (ref, _, __, nth) => (ref === 'b' || (ref === 'c' && nth > 1)) && { body: { data: [] } },
      /does not work/,
    ],
    ['fails', hiding({ status: 400 }), /the query failed: 400/],
    ['says in a 200 that it failed', hiding({ body: { error: 'index unavailable' } }), /the query failed/],
    [
      'answers with a page',
      hiding({ headers: { 'content-type': 'text/html' }, body: '<html></html>' }),
      /the query failed/,
    ],
    [
      'has errors beside no data',
      hiding({ body: { data: [], errors: [{ message: 'shard down', path: ['data'] }] } }),
      /holds errors/,
    ],
    ['finds a blank', hiding({ body: { data: [null] } }), /finds a blank/],
    ['has a Link', hiding({ headers: { link: '</p2>; rel="next"' }, body: { data: [] } }), /next page/],
    ['has more', hiding({ body: { data: [], has_more: true } }), /next page/],
    ['has a cursor', hiding({ body: { data: [], paging: { next: { after: 'x' } } } }), /next page/],
    ['counts more pages', hiding({ body: { data: [], page: 1, total_pages: 2 } }), /next page/],
    ['states a higher total', hiding({ body: { data: [], meta: { total_count: 1 } } }), /next page/],
  ])('%s', async (_, search, why) => {
    const { w, refunds, verify } = await bank({ paid: ['b'], search });
    const { stderr } = await verify(1, ...AFTER);
    expect([refunds(), w.outcomes()]).toEqual([
      ['a', 'b', 'c', 'd'],
      ['ok', 'unknown', 'ok', 'ok'],
    ]);
    expect(stderr).toMatch(why);
  });
});

describe('a write that was not made is not called ok where', () => {
  const loosely = (ref, _, books) => ({ body: { data: books.filter((entry) => entry.ref.includes(ref)) } });
  const FAR = { refs: ['a', 'b', 'c', 'd', 'bb'], search: loosely };
  test.each<[string, Bank, RegExp]>([
    ['another row has an equal query', { refs: ['a', 'b', 'c', 'b'] }, /equal query/],
    ["the record is a far row's", FAR, /another row's/],
    ['its reply was wrapped', { ...FAR, reply: (refund) => ({ body: { refund } }) }, /another row's/],
    [
      'its reply had only an address',
      { ...FAR, reply: ({ id }) => ({ headers: { location: `/refunds/${id}` } }) },
      /another row's/,
    ],
    ['its reply had no id', { ...FAR, reply: () => ({ status: 204 }) }, /another row's/],
    ["the record is another doubt's", { refs: ['a', 'b', 'c', 'bb'], paid: ['bb'], search: loosely }, /another row's/],
    ['no row is ok', { refs: ['b'] }, /no row is ok yet/],
  ])('%s', async (_, setup, why) => {
    const { w, api, verify } = await bank({ ...setup, unpaid: ['b'] });
    const { stderr } = await verify(1, ...AFTER);
    expect(w.outcomes()[setup.refs.indexOf('b')]).toBe('unknown');
    expect(api.seen.filter(({ method }) => method === 'POST')).toHaveLength(setup.refs.length);
    expect(stderr).toMatch(why);
  });

  test.each(['$', '$.total'])('the path %s finds something in an empty result', async (path) => {
    const search = (_, data) => ({ body: { object: 'list', data, total: data.length } });
    const { w, refunds, send, verify } = await bank({ refs: ['a', 'b'], unpaid: ['b'], search });
    await send(1);
    await verify(1, ...AFTER, '--verify-found', path);
    expect([refunds(), w.outcomes()]).toEqual([['a'], ['ok', 'unknown']]);
  });

  test.each([200, 204])('the record is that of the row that it was edited from, answered with %i', async (status) => {
    // The edited row's write is lost before it is made.
    const reply = (body) => (books.length > 2 ? books.pop() && 'drop' : { status, body });
    const { w, books, verify, send } = await bank({ refs: ['a', 'b'], reply });
    await send(0);
    w.write('jobs.csv', 'n,ref\n0,a\n9,b\n');
    await send(1, '--accept-changes');
    await verify(1, ...AFTER);
    expect(w.outcomes()).toEqual(['ok', 'unknown']);
  });

  test('a row that had not been sent had a record, which later runs remember', async () => {
    const books = [
      { id: 'old_1', ref: 'b' },
      { id: 'old_2', ref: 'e' },
    ];
    const { w, send, verify } = await bank({ refs: ['a', 'b', 'c', 'e'], unpaid: ['b'], books });
    await send(1, '--max-rows', '3');
    await verify(1, ...AFTER);
    const { stderr } = await verify(1, ...AFTER);
    expect(w.outcomes()).toEqual(['ok', 'unknown', 'ok', 'ok']);
    expect(stderr).toContain('a row that had not been sent');
  });
});

test('a write that the user twice finds not done gets a new key, since an error may be stored under the old', async () => {
  const { api, w, send } = await bank({ refs: ['a'], reply: () => ({ status: 500 }) });
  for (let round = 0; round < 3; round++) {
    await send(1);
    await w.exits(0, ['settle', 'jobs.csv', '--not-done', '1']);
  }
  const [first, second, third] = api.seen.map(({ headers }) => headers['idempotency-key']);
  expect([second === first, third === first]).toEqual([true, false]);
});

test('a wall clock that jumps ahead does not cut --verify-after short', async () => {
  let firstAskedMs = 0;
  const reply = () => {
    vi.setSystemTime(Date.now() + 3600_000);
    return undefined;
  };
  onTestFinished(() => void vi.useRealTimers());
  const search = (ref) => {
    firstAskedMs ||= performance.now();
    return ref === 'a' && performance.now() < firstAskedMs + 400 && { body: { data: [] } };
  };
  const { refunds, verify } = await bank({ refs: ['a', 'b'], paid: ['a'], reply, search });
  await verify(0, '--verify-after', '500ms', '--verify-found', '$.data[*]');
  expect(refunds()).toEqual(['a', 'b']);
});

test('a cell in a pattern of --verify-found is text', async () => {
  const refs = ['a', 'b+(c)^$.[d]\\'];
  const search = (_, __, books) => ({ body: { data: books } });
  const { refunds, verify } = await bank({ refs, paid: [refs[1]], search });
  await verify(0, ...AFTER, '--verify-found', '$.data[?match(@.ref, "{{ref}}")]');
  expect(refunds()).toEqual(refs);
});

test('a row with nothing to search by stays unknown', async () => {
  const { refunds, verify } = await bank({
    refs: ['a', ''],
    paid: [''],
    search: (ref) => !ref && { body: { data: [] } },
  });
  expect((await verify(1, ...AFTER)).stderr).toContain('all that it searches by is blank');
  expect(refunds()).toEqual(['', 'a']);
});

test('a path that cannot be read is refused before anything is sent', async () => {
  const { api, verify } = await bank({});
  expect((await verify(2, '--verify-found', '$[?@.ref="{{ref}}"]')).stderr).toContain('--verify-found');
  expect(api.seen).toEqual([]);
});

describe('the stop for doubt', () => {
  const refs = Array.from({ length: 40 }, (_, at) => `r${at + 10}`);
  test('does not count rows that get settled', async () => {
    const { refunds, verify } = await bank({ refs, paid: refs.filter((_, at) => at % 2 === 1) });
    await verify(0, ...AFTER);
    expect(refunds()).toEqual(refs);
  });

  test('still comes where they cannot be', async () => {
    const { refunds, verify } = await bank({
      refs,
      paid: refs.filter((_, at) => at % 2 === 1),
      search: () => ({ status: 400 }),
    });
    await verify(3, ...AFTER);
    expect(refunds()).toEqual(refs.slice(0, 20));
  });
});
