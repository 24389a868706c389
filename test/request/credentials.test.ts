import { describe, expect, test } from 'vitest';
import { refuseLacking, withoutCredentials } from '../../src/options/withheld.js';
import { overlay } from '../../src/request/overlay.js';
import { isCredentialName } from '../../src/secrets/credentials.js';
import { mask } from '../../src/secrets/mask.js';
import { API, folderOf, ndjson, post, quote, read } from './support.js';

const basic = (login: string) => `Basic ${Buffer.from(login).toString('base64')}`;

test('names are told apart by their words', async () => {
  const credentials =
    'Authorization Proxy-Authorization Cookie Set-Cookie X-API-Key apikey api_key apiKey X-Auth-Token access_token accessToken ' +
    'client_secret secret_id password user[password] Private-Token Ocp-Apim-Subscription-Key X-Shop-Key X-Auth token auth';
  const data =
    'max_tokens page_token nextPageToken continuation-token Idempotency-Key X-Idempotency-Key author authority key sort_key ' +
    'token_type token_id keyword secretary X-RateLimit-Remaining-Tokens passenger Content-Type';
  expect(credentials.split(' ').filter((name) => !isCredentialName(name))).toEqual([]);
  expect(data.split(' ').filter(isCredentialName)).toEqual([]);
});

test('each occurrence is masked, but not a value too short to be told from data', async () => {
  const header = ['X-A: {{env.A}}', 'X-B: {{env.B}}', 'X-C: {{env.C}}'];
  const { request } = await read('v\n1\n', { url: API, header }, { A: 'abcdef-1', B: 'abcdef', C: 'abcde' });
  expect(mask('abcdef-1 abcdef abcde $&', request.secrets)).toBe('*** *** abcde $&');
});

test('a credential is masked in each form that a server may echo', async () => {
  const token = 's3cr3t/+ "x';
  const flags = {
    url: `${API}/{{v}}?api_key=k%2F123456`,
    header: ['Authorization: Bearer {{env.T}}', 'Cookie: a=cookie-1; b=2'],
  };
  const [first, second] = (await read('v\n1\n2\n', flags, { T: token })).requests;
  const echoes = [
    `Bearer ${token}`,
    token,
    encodeURIComponent(token),
    JSON.stringify(token).slice(1, -1),
    'k/123456',
    'k%2F123456',
    'cookie-1',
  ];
  expect(echoes.map((echo) => mask(echo, first.secrets))).toEqual(echoes.map(() => '***'));
  expect(second.secrets).toBe(first.secrets);
});

test('a login becomes Basic authorization, from --user or a URL', async () => {
  const { request } = await read('v\n1\n', { url: API, user: 'me@example.com:pass:word' });
  expect(request.headers.authorization).toBe(basic('me@example.com:pass:word'));
  expect(mask(`me@example.com pass:word ${request.headers.authorization.slice(6)}`, request.secrets)).toBe(
    'me@example.com *** ***',
  );
  expect((await read('v\na@b\n', { url: 'https://{{v}}:p%40ss@api.test/' })).request.headers.authorization).toBe(
    basic('a@b:p@ss'),
  );
  expect((await read('url\nhttps://u:p%40ss@api.test/\n', { user: 'flag:flag' })).request.headers.authorization).toBe(
    basic('u:p@ss'),
  );
});

test('a key given as the user, beside a fixed word, is neither stored nor echoed', async () => {
  const key = '0123456789abcdef0123456789abcdef';
  const options = { url: API, user: `${key}:api_token` };
  expect(JSON.stringify(withoutCredentials(options))).not.toContain(key);
  expect(mask(key, (await read('v\n1\n', options)).request.secrets)).toBe('***');
});

test('the digest tells credentials apart, however they were given', async () => {
  const digest = async (header, env) => (await read('v\n1\n', { url: API, header: [header] }, env)).prepared.credential;
  expect(await digest('Authorization: Bearer {{env.T}}', { T: 'one' })).toBe(await digest('authorization: Bearer one'));
  expect(await digest('Authorization: Bearer two')).not.toBe(await digest('Authorization: Bearer one'));
});

test('a URL shows variables by name, and typed credentials as masks', async () => {
  const shownOf = async (url, env) => {
    const { request, shown } = await read('v\n1\n', { url }, env);
    expect(shown[0].url).toBe(request.shownOrigin + request.shownPath);
    return [request.shownOrigin, request.shownPath];
  };
  expect(await shownOf('{{env.B}}/bot{{env.T}}/{{v}}?token=abc&page_token=p', { B: `${API}/v1`, T: 't' })).toEqual([
    '{{env.B}}',
    '/bot{{env.T}}/1?token=***&page_token=p',
  ]);
  expect(await shownOf('{{env.B}}{{v}}', { B: `${API}/u/` })).toEqual(['{{env.B}}', '1']);
  expect(await shownOf('http://u:p@{{env.H}}:81?key=k', { H: 'h' })).toEqual(['http://{{env.H}}:81', '/?key=***']);
});

test.each([
  ['a header column', `url,header.X-Api-Key\n${API},s3cr3t\n`, {}],
  ['a headers cell', `url,headers\n${API},${quote('{"Authorization":"s3cr3t"}')}\n`, {}],
  ['a broken headers cell', `url,headers\n${API},Authorization: s3cr3t\n`, {}],
  ['NDJSON headers', ndjson({ url: API, headers: { 'Fastly-Key': 's3cr3t' } }), {}],
  ['a URL', 'url\nhttps://u:s3cr3t@api.test/\nhttps://s3cr3t@api.test/\nhttps://u:s3cr3t/x@api.test/\n', {}],
  ['a row with shifted cells', `url,note,header.Cookie,more\n${API},a,b,s3cr3t,c\n`, {}],
  ['a broken line', `{"url":"${API}"}\n{"headers":{"Cookie":"s3cr3t"\n`, {}],
  ['a header that cannot be sent', `url,header.Cookie\n${API},"s3cr3t\n"\n`, {}],
  [
    'a cell fed into a header',
    'k\ns3cr3t\n',
    { url: `${API}/{{k}}`, header: ['X-Token: {{k}}'], id: '{{k}}', group: '{{k}}', quotaKey: '{{k}}' },
  ],
  ['a query', 'k\ns3cr3t\n', { url: `${API}/{{k}}?access_token={{k|trim}}`, id: '{{k}}' }],
  ['a form', 'k\ns3cr3t\n', { url: API, form: ['password={{k}}'] }],
  ['a form that is typed as text', 'k\ns3cr3t\n', { url: API, body: 'a=1&password={{k}}' }],
  ['a multipart field', 'k\ns3cr3t\n', { url: API, multipart: ['api_key={{k}}'] }],
  ["the query of a cell's URL", `url\n${API}/a?b=1&api_key=s3cr3t#c\n`, {}],
  ['a form in a cell', `url,body\n${API},a=1&client_secret=s3cr3t\n`, {}],
  ['a nested value fed into --user', ndjson({ a: { pw: 's3cr3t' } }), { url: API, user: 'me:{{a.pw}}' }],
  [
    'a variable',
    'v\n1\n',
    { ...post('{"model":"{{env.T}}"}'), id: '{{env.T}}', group: '{{env.T}}', quotaKey: '{{env.T}}' },
  ],
])('a credential in %s is in nothing that is shown or stored', async (_, content, options) => {
  const { opened, rows, shown, warnings } = await read(content, options, { T: 's3cr3t' });
  const visible = rows.map(({ prepared, fault }) => ({
    ...prepared,
    fault,
    request: [prepared?.request.shownOrigin, prepared?.request.shownPath],
  }));
  expect(JSON.stringify([visible, shown, warnings])).not.toContain('s3cr3t');
  const last = rows.at(-1).prepared;
  if (last) expect(mask('s3cr3t', last.request.secrets)).toBe('***');
  if (last) expect([...opened.excerpt(rows.keys())].join('')).not.toContain('s3cr3t');
  for (const { inputJson } of shown) expect(JSON.parse(inputJson)).toBeTypeOf('object');
});

test('any other cell is data, whatever its name', async () => {
  const note = 'see http://a.test:80 or me@a.test';
  const { shown } = await read(`token,name,pw,note\nt0ken1,me,hunter22,${note}\n`, {
    url: `${API}/?q={{token}}`,
    user: '{{name}}:{{pw}}',
  });
  expect(shown[0]).toMatchObject({ url: `${API}/?q=t0ken1`, cells: ['t0ken1', 'me', '***', note] });
});

test('a credential that is looked up, or filtered, is masked, and the cell that names it is not', async () => {
  const cwd = folderOf({ 'keys.csv': 'shop,key\nberlin,s3cr3t\n' });
  const url = `${API}/?token={{v|lookup:keys.csv:shop:key}}&x={{env.T|base64}}&r={{env.REGION|default:eu}}`;
  const { request, shown } = await read('v\nberlin\n', { url, cwd }, { T: 'hush-hush' });
  expect([mask(request.path, request.secrets), shown[0].cells]).toEqual(['/?token=***&x=***&r=eu', ['berlin']]);
  expect(shown[0].url).toBe(`${API}/?token=***&x={{env.T}}&r={{env.REGION}}`);
});

test('groups and quota keys made of credentials stay apart', async () => {
  const [a, b] = (
    await read('k\none\ntwo\n', {
      url: API,
      header: ['X-Token: {{k}}'],
      group: '{{k}}',
      quotaKey: '{{k}}',
    })
  ).rows;
  expect([a.group === b.group, a.prepared.quotaKey === b.prepared.quotaKey]).toEqual([false, false]);
});

test('credentials from flags that go to several origins are warned of', async () => {
  const file = `url\n${API}\nhttps://other.test\n`;
  expect((await read(file, { header: ['X-Token: abc'] })).warnings).toMatch(/several origins.*other\.test/);
  expect((await read(file, { baseUrl: '{{env.B}}' }, { B: API })).warnings).toBe('');
});

describe('saved options', async () => {
  test('keep templates that only refer to variables and cells, and every other option', async () => {
    const options = {
      url: 'https://me:{{env.P}}@api.test/{{id}}?api_key={{env.K}}&page_token=1&include_token=true',
      header: [
        'Authorization: Bearer {{env.T}}',
        'Cookie: a={{env.A}}; b={{b}}',
        'Accept: text/csv',
        'Idempotency-Key: k',
      ],
      user: '{{env.K}}:',
      json: '{"max_tokens":5,"token":"{{t}}","secret":false,"project":{"key":"A"}}',
      concurrency: 3,
    };
    expect(withoutCredentials(options)).toEqual({ options, withheld: [] });
    expect(withoutCredentials({ body: '@/not/read' }).options).toEqual({ body: '@/not/read' });
  });

  test.each([
    [{ url: `${API}/{{v}}?api_key=s3cr3t` }, /--url/],
    [{ url: 'https://me:s3cr3t@api.test/{{v}}' }, /--url/],
    [{ url: '/{{v}}', baseUrl: 'https://s3cr3t@api.test' }, /--base-url/],
    [{ user: 'me:s3cr3t' }, /--user/],
    [{ user: 's3cr3t:X' }, /--user/],
    [{ user: 's3cr3t:' }, /--user/],
    [{ header: ['Accept: a/b', 'Authorization: Bearer s3cr3t'] }, /-H 'Authorization: \.\.\.'/],
    [{ header: ['Cookie: a=s3cr3t; b={{w}}'] }, /Cookie/],
    [{ json: '{"auth":{"value":"s3cr3t"},"w":"{{w|number}}"}' }, /--json/],
    [{ json: '{"hook":"https://me:s3cr3t@hook.test/"}' }, /--json/],
    [{ form: ['a={{w}}', 'client_secret=s3cr3t'] }, /--form/],
    [{ form: ['password={{w}}', 'client_secret=s3cr3t'] }, /--form/],
    [{ url: `${API}/?token={{w|default:s3cr3t}}` }, /--url/],
    [{ body: 'a={{w}}&password=s3cr3t' }, /--body/],
    [{ body: '{"apiKey": "s3cr3t"}' }, /--body/],
    [{ body: '<a><Password>s3cr3t</Password></a>' }, /--body/],
  ])('withhold %j, ask for it again, and show rows without it', async (flags, name) => {
    const given = { url: `${API}/{{v}}`, ...flags };
    const stored = JSON.stringify(withoutCredentials(given));
    expect(stored).not.toContain('s3cr3t');
    const { options, withheld } = JSON.parse(stored);
    expect(() => refuseLacking(withheld, {})).toThrow(name);
    expect(() => refuseLacking(withheld, flags)).not.toThrow();
    expect(overlay(options, flags)).toEqual(given);
    const first = await read('v,w\n1,2\n', given);
    expect(mask('s3cr3t', first.request.secrets)).toBe('***');
    expect((await read('v,w\n1,2\n', { ...options, withoutCredentials: true })).shown).toEqual(first.shown);
  });

  test.each(['{{env.A}}/{{v}}', 'https://api.{{env.B}}:{{env.C}}/{{env.B}}/{{v}}'])(
    'show %s without its variables',
    async (url) => {
      const options = { url, header: ['X-Token: {{env.B}}'], json: '"{{env.C|number}}"' };
      const { shown, codes } = await read('v\n1\n', { ...options, withoutCredentials: true });
      expect([shown, codes]).toEqual([
        (await read('v\n1\n', options, { A: API, B: 'test', C: '81' })).shown,
        [undefined],
      ]);
    },
  );

  test('can still show rows once laid over a config file', async () => {
    const { options } = withoutCredentials({ url: `${API}/{{v}}?token=abc` });
    const merged = overlay({ method: 'PUT' }, options);
    expect((await read('v\n1\n', { ...merged, withoutCredentials: true })).shown[0].url).toBe(`${API}/1?token=***`);
  });

  test('give way to given flags: headers by name, and any body for any other', async () => {
    const saved = {
      url: API,
      header: ['A: 1', 'B: 1', 'b: 2', 'Authorization: {{env.T}}'],
      json: '{}',
      qps: 1,
      burst: 2,
    };
    expect(overlay(saved, { header: ['b: 3'], form: ['a=1'], user: 'u:p', qps: 5, url: undefined })).toEqual({
      url: API,
      header: ['A: 1', 'b: 3'],
      form: ['a=1'],
      user: 'u:p',
      qps: 5,
      burst: 2,
    });
  });
});

test('a URL in nested JSON is masked like one in a cell', async () => {
  const { shown } = await read(ndjson({ a: { url: `${API}/?token=hush-123`, n: 1 } }), { url: '{{a.url}}' });
  expect(JSON.parse(shown[0].inputJson)).toEqual({ a: { url: `${API}/?token=***`, n: 1 } });
});

test('no fault quotes a cell that is a credential, or a default that may be one', async () => {
  const { messages } = await read('v\nhush-123\n', { url: `${API}/{{v|date:DD/MM/YYYY}}?token={{v}}` });
  expect(messages[0]).toMatch(/^the credential in column "v" is not a date/);
  await expect(read('v\n1\n', { url: `${API}/?token={{v|default:hush|trm}}` })).rejects.toThrow('default:***|trm');
});
