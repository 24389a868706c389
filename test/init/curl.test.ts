import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { withVariables } from '../../src/init/credentials.js';
import { readCurl } from '../../src/init/curl.js';
import { curlHint } from '../../src/init/curl-options.js';
import { shellWords } from '../../src/init/shell-words.js';

const RUNS = { seed: 7, numRuns: 200 };
const URL = 'https://api.test/x';
const inSingle = (word: string) => `'${word.replaceAll("'", "'\\''")}'`;
const QUOTINGS = [
  inSingle,
  (word: string) => `"${word.replace(/["\\$`]/g, '\\$&')}"`,
  (word: string) => `$'${word.replace(/['\\]/g, '\\$&').replaceAll('\n', '\\n').replaceAll('é', '\\u00e9')}'`,
  (word: string) => word.replace(/\W/g, (sign) => (sign === '\n' ? "'\n'" : `\\${sign}`)) || "''",
];
const word = fc.string({ unit: fc.constantFrom(...'ab0 \'"\\$`|&;<>()#=%+@\né*') });
const request = (options: string) => readCurl(`curl ${URL} ${options}`).request;

describe('any', () => {
  test('words come back however bash would have them quoted and spaced', () => {
    const quoted = fc.tuple(word, fc.constantFrom(...QUOTINGS), fc.constantFrom(' ', '\t ', ' \\\n  ', ' \\\r\n'));
    const property = fc.property(fc.array(quoted), (words) => {
      const command = `curl${words.map(([text, quote, space]) => space + quote(text)).join('')} end`;
      expect(shellWords(command)).toEqual(['curl', ...words.map(([text]) => text), 'end']);
    });
    fc.assert(property, RUNS);
  });

  test('JSON body keeps its values', () => {
    const body = fc.dictionary(fc.stringMatching(/^[x-z]{1,3}$/), fc.oneof(word, fc.jsonValue({ maxDepth: 2 })));
    const property = fc.property(body, fc.constantFrom(...QUOTINGS), (value, quote) => {
      const json = JSON.stringify(value);
      const read = withVariables(request(`-H 'Content-Type: application/json' --data-raw ${quote(json)}`));
      expect(JSON.parse(read.request.json)).toEqual(JSON.parse(json));
    });
    fc.assert(property, RUNS);
  });

  test('form gives the same fields, encoded by the user or by curl', () => {
    const property = fc.property(fc.array(word, { minLength: 1 }), (values) => {
      const fields = values.map((value, at) => `f${at}=${value}`);
      const encoded = String(new URLSearchParams(values.map((value, at) => [`f${at}`, value])));
      expect(request(`-d ${inSingle(encoded)}`).form).toEqual(fields);
      expect(request(fields.map((field) => `--data-urlencode ${inSingle(field)}`).join(' ')).form).toEqual(fields);
    });
    fc.assert(property, RUNS);
  });

  test('text gives a request, or a message that does not repeat it', () => {
    const piece = fc.oneof(
      word,
      fc.constantFrom(' -d ', ' -H ', ' -F ', ' -u ', ' -G', ' --json ', ' -sX', '{{', '}}', 'hush', ':'),
    );
    const property = fc.property(fc.array(piece), (pieces) => {
      try {
        expect(withVariables(request(pieces.join(''))).request.url).toContain(URL);
      } catch (error) {
        expect([error.name, error.message]).toEqual(['RatebatchError', expect.not.stringContaining('hush')]);
      }
    });
    fc.assert(property, { ...RUNS, numRuns: 1000 });
  });
});

test.each([
  ['-sSLXPUT --compressed # a note', { method: 'PUT', header: [] }],
  ['-I -A me -e there -m 5', { method: 'HEAD', header: ['User-Agent: me', 'Referer: there'], timeout: '5s' }],
  [
    '-G -d a=1 --data-urlencode "q=x & {{First Name}}"',
    { method: 'GET', url: `${URL}?a=1&q=x%20%26%20{{First Name}}` },
  ],
  [
    `-d n={{First Name|trim}} -d "t=\${A}b$C"`,
    { method: 'POST', form: ['n={{First Name|trim}}', 't={{env.A}}b{{env.C}}'] },
  ],
  [
    `--json '{"n": {{n}}, "q": "$id", "x": 1.10}'`,
    { json: '{"n": "{{n|json}}", "q": "$id", "x": 1.10}', header: ['Accept: application/json'] },
  ],
  [
    `-d '{"a":"'"$A"'"}' -H 'Content-Type: application/vnd.api+json'`,
    { json: '{"a":"{{env.A}}"}', header: ['Content-Type: application/vnd.api+json'] },
  ],
  [`-H 'Content-Type: text/xml' -d '<a>{{a}}</a>'`, { body: '<a>{{a|xml}}</a>' }],
  ['-d "a=%FF"', { body: 'a=%FF', header: ['Content-Type: application/x-www-form-urlencoded'] }],
  [`-H 'Content-Type: application/json' -d @body.json`, { json: '@body.json', header: [] }],
  [`-H 'Content-Type: image/png' --data-binary @{{path}}`, { method: 'POST', uploadFile: '{{path}}' }],
  [
    `-H 'Content-Type: multipart/form-data' -F 'f=@"{{path}}";type=a/b' -F 'n="x"' -F 't=<a.txt'`,
    { header: [], multipart: ['f=@{{path}};type=a/b', 'n=x', 't={{file:a.txt}}'] },
  ],
  [`-H 'Content-Length: 5' -H 'Accept:' -H 'Idempotency-Key: abc' -b a=1 -b b=2`, { header: ['Cookie: a=1; b=2'] }],
  ['-o {{id}}.pdf', { save: '{{id}}.pdf' }],
])('%s', (options, expected) => {
  expect(request(options)).toMatchObject(expected);
});

test('a copied prompt, a missing scheme and an upload are read as curl would', () => {
  expect(readCurl('$ curl -T {{path}} localhost:8080/in/;').request).toMatchObject({
    method: 'PUT',
    url: 'http://localhost:8080/in/',
  });
});

test.each([
  ['-H "X: $(date)"', /\$\(/],
  ['-H X:`date`', /never run/],
  ['| jq .', /pipe/],
  ['&& curl b', /&/],
  ['> out.json', />/],
  [`-d "\${A:-b}"`, /plain \$NAME/],
  ["-d 'open", /not closed/],
  ['-H ^"A: b^"', /cmd/],
  ['-H “A: b”', /curly/],
  ['--digest', /--digest/],
  ['--aws-sigv4 aws:amz', /--aws-sigv4/],
  ['--some-new-thing', /--some-new-thing/],
  ['-x proxy:80', /HTTPS_PROXY/],
  ['-b jar.txt', /cookies from a file/],
  ['-d @-', /standard input/],
  ['-d a=1 -F b=2', /two ways/],
  ["-F 'f=@a;headers=b'", /-F/],
  [`--json '{"a": ...}'`, /not valid JSON/],
  ['https://other.test', /more than one URL/],
  ['-H', /needs a value/],
])('%s is refused', (options, cause) => {
  expect(() => request(options)).toThrow(cause);
});

test.each([
  [
    `-H 'Authorization: Bearer hush'`,
    { header: ['Authorization: {{env.AUTHORIZATION}}'] },
    { AUTHORIZATION: 'Bearer ...' },
  ],
  [
    `-H 'x-api-key: hush' -b 'sid=hush'`,
    { header: ['x-api-key: {{env.X_API_KEY}}', 'Cookie: {{env.COOKIE}}'] },
    { X_API_KEY: '...', COOKIE: 'NAME=...' },
  ],
  [`-H 'Authorization: Bearer $TOKEN'`, { header: ['Authorization: Bearer {{env.TOKEN}}'] }, { TOKEN: '...' }],
  [`-H 'Authorization: Token token={{key}}'`, { header: ['Authorization: Token token={{key}}'] }, {}],
  ['-u me@x.test:hush', { user: 'me@x.test:{{env.PASSWORD}}' }, { PASSWORD: '...' }],
  ['-u hush:', { user: '{{env.API_KEY}}:' }, { API_KEY: '...' }],
  ['-u "$SID:$TOKEN"', { user: '{{env.SID}}:{{env.TOKEN}}' }, { SID: '...', TOKEN: '...' }],
  ['-G -d key=hush -d page_token=2', { url: `${URL}?key={{env.KEY}}&page_token=2` }, { KEY: '...' }],
  [
    '-d pwd=hush -d to=ftp://me:hush2@x.test',
    { form: ['pwd={{env.API_PWD}}', 'to=ftp://me:{{env.PASSWORD}}@x.test'] },
    { API_PWD: '...', PASSWORD: '...' },
  ],
  [
    `--json '{"clientSecret":"hush","max_tokens":5}'`,
    { json: '{ "clientSecret": "{{env.CLIENT_SECRET}}", "max_tokens": 5 }' },
    { CLIENT_SECRET: '...' },
  ],
  [
    `-d '<a><token>hush</token><token>hush2</token></a>'`,
    { body: '<a><token>{{env.TOKEN}}</token><token>{{env.TOKEN_2}}</token></a>' },
    { TOKEN: '...', TOKEN_2: '...' },
  ],
])('%s leaves its credentials to variables', (options, expected, variables) => {
  const read = withVariables(request(options));
  expect(read.request).toMatchObject(expected);
  expect(Object.fromEntries(read.variables)).toEqual(variables);
  expect(JSON.stringify(read.request)).not.toContain('hush');
});

test("only curl's flags get a hint, which does not repeat their value", () => {
  expect([curlHint('--data-raw=hush'), curlHint('-sSL'), curlHint('--nonsense')]).toEqual([
    expect.stringMatching(/^--data-raw is curl's: use --json.*init FILE --curl/s),
    expect.stringContaining('--quiet'),
    undefined,
  ]);
});
