import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, it } from 'vitest';
import { type Scripted, type Seen, startApi } from '../support/api.js';
import { ROOT, workspace } from '../support/cli.js';

const COMMANDS = readFileSync(join(ROOT, 'docs/recipes.md'), 'utf8').match(/(?<=^|&& )ratebatch run [^`]+/gm) ?? [];
const SECRET = 'the-secret-key';
const BEARER = `Bearer ${SECRET}`;
const tested: string[] = [];

/** Tests the page's own command for a file, with every origin in both replaced by a stand-in's. */
function recipe(
  file: string,
  answer: (seen: Seen) => Scripted,
  check: (run: Awaited<ReturnType<typeof setUp>>) => unknown,
) {
  tested.push(file);
  it(file, async () => void (await check(await setUp(file, answer))));
}

async function setUp(file: string, answer: (seen: Seen) => Scripted) {
  const api = await startApi(answer);
  const w = workspace();
  const onLoopback = (text: string) => text.replace(/https?:\/\/[\w.-]+/g, api.origin);
  const command = onLoopback(COMMANDS.find((one) => one.includes(`/${file}`)) ?? '');
  const words = execFileSync('sh', ['-c', `printf '%s\\0' ${command}`], { encoding: 'utf8' });
  const [, verb, path, ...flags] = words.split('\0').slice(0, -1);
  const isUrl = path.startsWith('http');
  if (!isUrl) w.write(file, onLoopback(readFileSync(join(ROOT, path), 'utf8')));
  const env = Object.fromEntries([...command.matchAll(/\{\{env\.(\w+)/g)].map(([, name]) => [name, SECRET]));
  const run = async (code = 0, ...more: string[]) => {
    await w.exits(code, [verb, isUrl ? path : file, ...flags, '--out', 'out', '--backoff-base', '1ms', ...more], {
      env,
    });
    expect(w.everythingIn('.')).not.toContain(SECRET);
    return w.results('out');
  };
  return { api, w, run };
}

recipe(
  'contacts.csv',
  ({ headers, url, nth }) =>
    headers.authorization !== BEARER ? { status: 401 } : url.endsWith('2') && nth === 1 && 'drop',
  async ({ api, run }) => {
    await run();
    expect([...new Set(api.seen.map(({ method, url, body }) => `${method} ${url} ${body}`))].sort()).toEqual([
      'PATCH /contacts/1001 {"email":"ada@example.com","zip":"00731"}',
      'PATCH /contacts/1002 {"email":"bo@example.org"}',
      'PATCH /contacts/1003 {"email":"cy@example.net","zip":"SW1A 1AA"}',
    ]);
  },
);

recipe(
  'refunds.csv',
  ({ headers, nth }) => {
    if (headers.authorization !== `Basic ${btoa(`${SECRET}:`)}`) return { status: 401 };
    return nth === 1 ? 'drop' : { body: { id: `re_${headers['idempotency-key']}` } };
  },
  async ({ api, run }) => {
    expect((await run()).map(({ picks }) => picks.refund)).toEqual([
      're_refund-T-501',
      're_refund-T-502',
      're_refund-T-503',
    ]);
    expect(api.seen.map(({ headers, body }) => `${headers['idempotency-key']} ${body}`).sort()).toEqual([
      'refund-T-501 charge=ch_3Kx1&amount=1250',
      'refund-T-501 charge=ch_3Kx1&amount=1250',
      'refund-T-502 charge=ch_3Kx2&amount=499',
      'refund-T-503 charge=ch_3Kx2&amount=499',
    ]);
  },
);

recipe(
  'prompts.jsonl',
  ({ body }) => ({ body: { choices: [{ message: { content: body.includes('early') ? 'Positive' : 'Negative' } }] } }),
  async ({ api, w, run }) => {
    expect((await run()).map(({ id, picks }) => `${id} ${picks.answer}`)).toEqual([
      'review-1 Positive',
      'review-2 Negative',
    ]);
    expect(api.seen[0]).toMatchObject({
      method: 'POST',
      url: '/v1/chat/completions',
      headers: { authorization: BEARER },
    });
    const { limits } = JSON.parse(w.read('out/report.json'));
    expect(limits).toMatchObject([{ unit: 'tokens', limit: 200_000, windowMs: 60_000 }]);
  },
);

recipe(
  'feedback.csv',
  ({ body }) => {
    const content = `\`\`\`json\n{"mood":"${body.includes('wonderful') ? 'glad' : 'cross'}"}\n\`\`\``;
    const usage = { prompt_tokens: 20, completion_tokens: 10 };
    return { body: { choices: [{ message: { content }, finish_reason: 'stop' }], usage } };
  },
  async ({ w, run }) => {
    expect((await run()).map(({ picks }) => picks.mood)).toEqual(['glad', 'cross']);
    expect(JSON.parse(w.read('out/report.json')).sums).toEqual({ usd: 0.000018 });
  },
);

recipe(
  'orders',
  ({ url }) => ({ body: { orders: url.endsWith('3') ? [] : [{ id: url.at(-1), buyer: { name: 'Ada' } }] } }),
  async ({ w, run }) => {
    await run();
    expect(w.read('out/items.csv').trim()).toBe('id,buyer.name\r\n1,Ada\r\n2,Ada');
  },
);

recipe(
  'customers',
  ({ nth }) => ({ body: [{ night: nth }] }),
  async ({ w, run }) => {
    for (const night of [1, 2]) {
      await run();
      expect(w.read('out/items.csv').trim()).toBe(`night\r\n${night}`);
    }
  },
);

recipe(
  'products.csv',
  () => ({}),
  async ({ api, w, run }) => {
    await run();
    w.write('products.csv', w.read('products.csv').replace('8.00,0', '8.00,9'));
    await run();
    expect(api.seen.slice(3).map(({ url, body }) => url + body)).toEqual(['/products/B-2{"price":8.00,"stock":9}']);
  },
);

recipe(
  'texts.csv',
  ({ body }) => ({ body: { data: JSON.parse(body).input.map((text) => ({ embedding: [text.length] })) } }),
  async ({ api, run }) => {
    expect((await run()).map(({ picks }) => picks.vector)).toEqual([[12], [17], [11]]);
    expect(api.seen).toHaveLength(1);
  },
);

recipe(
  'repos.csv',
  ({ url, headers }) => {
    if (headers['if-none-match']) return { status: 304 };
    if (url.includes('&page=2')) return { headers: { etag: '"2"' }, body: [{ number: 1 }] };
    return {
      headers: { etag: '"1"', link: `<${url}&page=2>; rel="next"` },
      body: [{ number: 4, pull_request: {} }, { number: 3 }, { number: 2 }],
    };
  },
  async ({ api, w, run }) => {
    await run();
    expect(api.seen[0].url).toBe('/repos/nodejs/undici/issues?per_page=100');
    await run(0, '--fresh');
    expect(
      w
        .read('out/items.ndjson')
        .match(/(?<="picks":\{"number":)\d/g)
        .join(''),
    ).toBe('321321');
    // A last page is asked for in full, since its ETag would not show that another has come after it.
    expect(JSON.parse(w.read('out/report.json')).requests.byStatus).toEqual({ 200: 2, 304: 2 });
  },
);

recipe(
  'addresses.csv',
  ({ url, nth }) => {
    if (url.includes('Oslo')) return { body: { status: 'OK', results: [{ lat: 59.91, lng: 10.74 }] } };
    return {
      body: nth === 1 ? { status: 'OVER_QUERY_LIMIT' } : { status: 'OK', results: [{ lat: 47.37, lng: 8.54 }] },
    };
  },
  async ({ api, run }) => {
    await run();
    expect((await run(0, '--fresh')).map(({ picks }) => picks.lat)).toEqual([59.91, 47.37, 59.91]);
    expect(api.seen).toHaveLength(3);
  },
);

recipe(
  'links.txt',
  ({ url }) => ({ '/gone': { status: 404 }, '/old-guide': { status: 301, headers: { location: '/guide/2' } } })[url],
  async ({ api, w, run }) => {
    expect((await run(1))[1].finalUrl).toBe(`${api.origin}/guide/2`);
    expect(w.read('out/failed.txt')).toBe(`${api.origin}/gone\n`);
    expect(api.seen.map(({ method }) => method)).toEqual(Array(4).fill('HEAD'));
  },
);

recipe(
  'invoices.csv',
  ({ url }) => ({ body: `%PDF ${url}` }),
  async ({ w, run }) => {
    await run();
    expect(w.read('invoices/2025/INV-0098.pdf')).toBe('%PDF /invoices/INV-0098/pdf');
    expect(w.read('invoices/2026/INV-0001.pdf')).toBe('%PDF /invoices/INV-0001/pdf');
  },
);

it('covers every recipe on the page', () => {
  expect(COMMANDS.map((command) => basename(command.split(' ')[2]).replace(/[?'].*/, '')).sort()).toEqual(
    tested.toSorted(),
  );
});
