import { expect, it } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { until, workspace } from '../support/cli.js';

const pageOf = ({ url }: Seen) => Number(/page=(\d+)/.exec(url)?.[1] ?? 1);

/** A page of a list of `last`, linked as GitHub does it. */
function linked(seen: Seen, last: number): Scripted {
  const page = pageOf(seen);
  const next = page < last ? `, </list?page=${page + 1}>; rel="next"` : '';
  return { body: [page], headers: { link: `</list?page=1>; rel="first"${next}` } };
}

async function listed(answer: (seen: Seen) => Scripted, path = '/list') {
  const api = await startApi(answer);
  const w = workspace();
  w.write('jobs.csv', `url\n${api.origin}${path}\n`);
  const args = ['run', 'jobs.csv', '--paginate', '--backoff-base', '1ms'];
  return { api, w, args, pagesAsked: () => api.seen.map(pageOf) };
}

it('follows Link, retries a page alone, and picks from the list of pages', async () => {
  const { w, args, pagesAsked } = await listed((seen) =>
    pageOf(seen) === 2 && seen.nth < 3 ? { status: seen.nth === 1 ? 429 : 502 } : linked(seen, 3),
  );
  await w.exits(0, [...args, '--pick', 'all=$[*][*]']);
  expect(pagesAsked()).toEqual([1, 2, 2, 2, 3]);
  expect(w.results()[0]).toMatchObject({ body: [[1], [2], [3]], picks: { all: [1, 2, 3] } });
});

it.each([
  ['<?page=2>; rel=next', '/list?page=2'],
  ['<?a=1,2>; title="rel=next, <no>"; rel=prev, <?page=2>; REL="last next"', '/list?page=2'],
  ['<?page=2&city=Z\xc3\xbcrich>; rel="next"', '/list?page=2&city=Z%C3%BCrich'],
])('reads the link in %s', async (link, url) => {
  const { api, w, args } = await listed((seen) => pageOf(seen) === 1 && { headers: { link }, body: Buffer.from('{}') });
  await w.exits(0, args);
  expect(api.seen[1].url).toBe(url);
});

it.each([null, '', false, undefined])('follows a URL in the body, until that is %j', async (end) => {
  const { w, args, pagesAsked } = await listed((seen) => ({ body: { next: pageOf(seen) < 2 ? '?page=2' : end } }));
  await w.exits(0, [...args, '--next', '$.next']);
  expect(pagesAsked()).toEqual([1, 2]);
});

it('puts a cursor in its parameter, digit for digit, and leaves the others as they were', async () => {
  const cursors = ['"a+b/c="', '9007199254740993', 'null'];
  const { api, w, args } = await listed(() => ({ body: `{"after":${cursors.shift()}}` }), '/list?q=a%20b&after=0');
  await w.exits(0, [...args, '--next', '$.after', '--next-param', 'after']);
  expect(api.seen.slice(1).map(({ url }) => url)).toEqual([
    '/list?q=a%20b&after=a%2Bb%2Fc%3D',
    '/list?q=a%20b&after=9007199254740993',
  ]);
});

it('goes on from the last page after a kill, with the key that the journal did not keep', async () => {
  const { api, w, args, pagesAsked } = await listed((seen) => {
    const page = pageOf(seen);
    if (page === 3 && seen.nth === 1) return 'manual';
    return { body: [page], headers: page < 4 ? { link: `</list?page=${page + 1}&k=the-secret-key>; rel=next` } : {} };
  });
  const env = { KEY: 'the-secret-key' };
  const run = w.start([...args, '--url', `${api.origin}/list?k={{env.KEY}}`], { env });
  await until(() => api.seen.length === 3 && w.everythingIn('jobs.ratebatch').includes('page=3'));
  run.child.kill('SIGKILL');
  await run.ended;
  await w.exits(0, ['resume', 'jobs.csv'], { env });
  expect(pagesAsked()).toEqual([1, 2, 3, 3, 4]);
  expect(api.seen[3].url).toBe('/list?page=3&k=the-secret-key');
  expect(w.results()[0].body).toEqual([[1], [2], [3], [4]]);
  expect(w.everythingIn('jobs.ratebatch')).not.toContain('the-secret-key');
});

it('names the page that failed, and goes on from it', async () => {
  const { w, args, pagesAsked } = await listed((seen) =>
    pageOf(seen) === 3 && seen.nth === 1 ? { status: 403 } : linked(seen, 3),
  );
  await w.exits(1, args);
  expect(w.results()[0].error.message).toBe('page 3: 403 Forbidden');
  await w.exits(0, ['resume', 'jobs.csv']);
  expect(pagesAsked()).toEqual([1, 2, 3, 3]);
  expect(w.results()[0].body).toEqual([[1], [2], [3]]);
});

it('begins the list again when the stored cursor has expired', async () => {
  let era = 'old';
  const { w, args } = await listed(({ url }) => {
    if (url === '/list') return { body: { era, cursor: era } };
    return url.endsWith('old') ? { status: era === 'old' ? 403 : 410 } : { body: { era } };
  });
  await w.exits(1, [...args, '--next', '$.cursor', '--next-param', 'cursor']);
  era = 'new';
  await w.exits(0, ['resume', 'jobs.csv']);
  expect(w.results()[0].body).toEqual([{ era: 'new', cursor: 'new' }, { era: 'new' }]);
});

it('ends a loop of pages with an error, and keeps what it got', async () => {
  const { w, args, pagesAsked } = await listed((seen) => ({ body: { next: `?page=${pageOf(seen) === 2 ? 3 : 2}` } }));
  const { stderr } = await w.exits(1, [...args, '--next', '$.next']);
  expect(stderr).toContain('page 3 leads back to /list?page=2');
  expect(pagesAsked()).toEqual([1, 2, 3]);
  expect(w.results()[0].body).toHaveLength(3);
});

it('takes nothing to a page on another origin', async () => {
  const other = await startApi();
  const { w, args } = await listed(() => ({ headers: { link: `<${other.origin}/2>; rel=next` } }));
  await w.exits(1, args);
  expect(w.results()[0].error.code).toBe('page-elsewhere');
  expect(other.seen).toEqual([]);
});

it.each([
  [{ href: '/2' }, "Point it at the next page's URL or cursor"],
  [true, "Point it at the next page's URL or cursor"],
  ['c3Vyc29y', 'add --next-param'],
])('says what to do when --next finds %j', async (next, advice) => {
  const { w, args } = await listed(({ url }) => (url === '/list' ? { body: { next } } : { status: 404 }));
  expect((await w.exits(1, [...args, '--next', '$.next'])).stderr).toContain(advice);
});

it('ends ok and truncated at a --max-pages that was typed', async () => {
  const { w, args } = await listed((seen) => linked(seen, 5));
  await w.exits(0, [...args, '--max-pages', '2']);
  expect(w.results()[0]).toMatchObject({ body: [[1], [2]], truncated: true });
});

it('fails at the default of 1,000 pages, and goes on from there once allowed', async () => {
  const { w, args, pagesAsked } = await listed((seen) => linked(seen, 1002));
  expect((await w.exits(1, args)).stderr).toContain('more than 1,000 pages. Set --max-pages');
  await w.exits(0, ['resume', 'jobs.csv', '--max-pages', '2000']);
  expect(pagesAsked().slice(1000)).toEqual([1000, 1001, 1002]);
  expect(w.results()[0].body.flat()).toEqual(Array.from({ length: 1002 }, (_, at) => at + 1));
});

it('sends each page of a POST under a key of its own', async () => {
  const { api, w, args } = await listed((seen) => linked(seen, 3));
  await w.exits(0, [...args, '--json', '{"q":1}']);
  expect(api.seen.map(({ method, body }) => method + body)).toEqual(Array(3).fill('POST{"q":1}'));
  expect(new Set(api.seen.map(({ headers }) => headers['idempotency-key'])).size).toBe(3);
});

it.each([
  [['--next', '$.nxet'], true],
  [[], true],
  [['--next', '$.next'], false],
  [['--next', '$.next', '--max-pages', '1'], false],
])('with %j, says that no list had a second page: %s', async (flags, says) => {
  const { w, args } = await listed((seen) => ({ body: { next: pageOf(seen) < 2 ? '?page=2' : null } }));
  const { stderr } = await w.exits(0, [...args, ...flags]);
  expect(stderr.includes('found no second page')).toBe(says);
});

it('does not doubt --next when only some of the lists are short', async () => {
  const { api, w, args } = await listed((seen) => ({ body: { next: seen.url === '/long' ? '?page=2' : null } }));
  w.write('jobs.csv', `url\n${api.origin}/long\n${api.origin}/short\n`);
  const { stderr } = await w.exits(0, [...args, '--next', '$.next']);
  expect(stderr).not.toContain('second page');
});

it('does not doubt --next when it found a second page that then failed', async () => {
  const { api, w, args } = await listed((seen) =>
    pageOf(seen) === 2 ? { status: 404 } : { body: { next: seen.url === '/long' ? '?page=2' : null } },
  );
  w.write('jobs.csv', `url\n${api.origin}/long\n${api.origin}/short\n`);
  const { stderr } = await w.exits(1, [...args, '--next', '$.next']);
  expect(stderr).not.toContain('second page');
});

const ALL = [1, 2, 3, 4, 5];
const from = (start: unknown) => ALL.slice(Number(start), Number(start) + 2);
const queryOf = ({ url }: Seen) => Object.fromEntries(new URLSearchParams(url.split('?')[1]));
const ITEMS = ['--items', '$.data'];
const itemsIn = (w) =>
  w
    .read('jobs.ratebatch/items.ndjson')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).item);

// biome-ignore format: a kind of paging to a few lines
it.each([
  ['page numbers', '/l?p=0', ['--next', 'count:page', '--next-param', 'p'], 4,
    (seen) => ({ body: { data: from(Number(queryOf(seen).p) * 2) } })],
  ['offsets', '/l', ['--next', 'count:offset', '--next-param', 'skip'], 4,
    (seen) => ({ body: { data: from(queryOf(seen).skip ?? 0) } })],
  ['offsets in the body', '/l', ['--json', '{"of":{"at":"0"}}', '--effect', 'read', '--next', 'count:offset', '--next-field', 'of.at'], 4,
    ({ body }) => ({ body: { data: from(/"at":"(\d)"/.exec(body)?.[1]) } })],
  ['a header', '/l', ['--next', 'header:X-Next', '--next-param', 'at', '--last-if', 'empty'], 4,
    (seen) => ({ body: { data: from(queryOf(seen).at ?? 0) }, headers: { 'x-next': Number(queryOf(seen).at ?? 0) + 2 } })],
  ['a list in the body', '/l', ['--json', '{"v":null}', '--effect', 'read', '--next', '$.sort', '--next-field', 'v.after', '--last-if', '$.end'], 3,
    ({ body }) => { const [at] = JSON.parse(body).v?.after ?? [0]; return { body: { data: from(at), sort: [at + 2], end: at === 4 } }; }],
  ['links that drop the key', '/l?api_key=the-secret-key', [], 3,
    (seen) => { const { at = 0, api_key } = queryOf(seen); return { status: api_key ? 200 : 400, body: { data: from(at) }, headers: { link: `</l?at=${Number(at) + 2}>; rel=next; results="${Number(at) < 4}"` } }; }],
])('follows %s, and after a failure goes on with no item twice', async (_, path, flags, requests, answer) => {
  const { api, w, args } = await listed((seen) => (api.seen.length === 3 ? { status: 403 } : answer(seen)), path);
  await w.exits(1, [...args, ...ITEMS, ...flags]);
  await w.exits(0, ['resume', 'jobs.csv']);
  expect([itemsIn(w), api.seen.length]).toEqual([ALL, requests + 1]);
});

it.each([
  ['a page that repeats', { data: [1] }, 'page-loop', /page 2 repeats.*--last-if/],
  ['a page with no list', { message: 'Back soon' }, 'no-items', /page 2: --items \$\.data finds no list in Back soon/],
  ['a page that is no JSON', '<h1>Back soon</h1>', 'unreadable-reply', /page 2: .*HTML: Back soon/],
])('fails the row at %s', async (_, second, code, message) => {
  const { w, args } = await listed((seen) => ({ body: pageOf(seen) === 1 ? { data: [1] } : second }), '/l?page=1');
  await w.exits(1, [...args, ...ITEMS, '--next', 'count:page', '--next-param', 'page']);
  expect(w.results()[0].error).toEqual({ code, message: expect.stringMatching(message) });
});

it('refuses to count pages with no number to start from', async () => {
  const { api, w, args } = await listed(() => ({}));
  const { stderr } = await w.exits(2, [...args, ...ITEMS, '--next', 'count:page', '--next-param', 'page']);
  expect([stderr, api.seen]).toEqual([expect.stringContaining('page=N'), []]);
});

it.each([2, 3, 4, 5])('begins a list whose cursor the server keeps again, when page %i is lost', async (lostPage) => {
  let at = 0;
  const { api, w, args } = await listed(({ url }) => {
    at = url.includes('scroll') ? at + 1 : 1;
    return api.seen.length === lostPage
      ? 'drop'
      : { body: { data: ALL.slice(at - 1, at), id: at < 5 ? 'same' : null } };
  });
  await w.exits(0, [...args, ...ITEMS, '--next', '$.id', '--next-param', 'scroll']);
  expect(itemsIn(w)).toEqual(ALL);
});

it('names a list that ends short of its total', async () => {
  const { w, args } = await listed((seen) => ({
    ...linked(seen, 2),
    headers: { ...linked(seen, 2).headers, 'x-total-count': 642 },
  }));
  expect((await w.exits(0, args)).stderr).toContain('2 of 642');
});

it('names a cursor that came percent-encoded as the cause of a rejection', async () => {
  const { w, args } = await listed(({ url }) => (url === '/list' ? { body: { next: 'YQ%3D%3D' } } : { status: 400 }));
  expect((await w.exits(1, [...args, '--next', '$.next', '--next-param', 'c'])).stderr).toContain('percent-encoded');
});

it.each([
  ['count:page', 'page', '/list?page=1', (at) => [at * 2 - 2, at * 2 - 1]],
  ['count:offset', 'from', '/list', (at) => [at, at + 1]],
])('counts the whole list under %s, though --items filters a page away', async (next, name, path, idsAt) => {
  const { w, args } = await listed(({ url }) => {
    const ids = idsAt(Number(/=(\d+)/.exec(url)?.[1] ?? 0)).filter((id) => id < 6);
    return { body: { total: 6, data: ids.map((id) => ({ id, open: id === 0 || id === 5 })) } };
  }, path);
  const { stderr } = await w.exits(0, [
    ...args,
    '--next',
    next,
    '--next-param',
    name,
    '--items',
    '$.data[?@.open==true]',
  ]);
  expect(w.read('jobs.ratebatch/items.ndjson').match(/"id":\d/g)).toEqual(['"id":0', '"id":5']);
  expect(stderr).not.toContain('Warning');
});

it('names a list that ends though its last reply says that it goes on', async () => {
  const { w, args } = await listed((seen) => ({
    body: { data: [pageOf(seen)], has_more: true, next: pageOf(seen) < 2 ? '?page=2' : null },
  }));
  expect((await w.exits(0, [...args, '--next', '$.next'])).stderr).toContain('its list goes on');
  const unpaged = ['run', 'jobs.csv', '--fresh', '--items', '$.data'];
  expect((await w.exits(0, unpaged)).stderr).toContain('its list goes on');
});

it('ends a counted list at a 404 once that is accepted, as the error advises', async () => {
  const { w, args, pagesAsked } = await listed(
    (seen) => (pageOf(seen) > 2 ? { status: 404 } : { body: [pageOf(seen)] }),
    '/list?page=1',
  );
  const counting = [...args, '--next', 'count:page', '--next-param', 'page', '--items', '$'];
  expect((await w.exits(1, counting)).stderr).toContain('--accept 404');
  await w.exits(0, ['resume', 'jobs.csv', '--accept', '404']);
  expect(w.read('jobs.ratebatch/items.ndjson').match(/"item":\d/g)).toEqual(['"item":1', '"item":2']);
  expect(pagesAsked().filter((page) => page < 3)).toEqual([1, 2]);
});

it("carries a variable's credential to a next link that lacks it", async () => {
  const { api, w, args } = await listed((seen) => linked(seen, 2));
  await w.exits(0, [...args, '--url', `${api.origin}/list?api_key={{env.KEY}}`], { env: { KEY: 'hush/1234567890' } });
  expect(api.seen[1].url).toBe('/list?page=2&api_key=hush%2F1234567890');
  expect(w.everythingIn('jobs.ratebatch')).not.toContain('1234567890');
});

it('fetches the rest of a list once the rule that failed its first page is changed', async () => {
  const { w, args } = await listed((seen) => linked(seen, 2));
  await w.exits(1, [...args, '--fail-if', '$[0]==1']);
  await w.exits(0, ['resume', 'jobs.csv', '--fail-if', '$[0]==9']);
  expect(w.results()[0].body).toEqual([[1], [2]]);
});
