import fc from 'fast-check';
import { expect, test } from 'vitest';
import { credentials, ESCAPES } from '../secrets/echoes.js';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

const ESCAPERS = [...ESCAPES.usual, ...ESCAPES.everyCharacter];
const json = (text: string) => JSON.stringify(text);
/** The places in which a reply may echo it. */
const ECHOES = [
  (echo) => ({ body: `{"id":1,"seen":${json(echo)},${json(echo)}:[1.10]}` }),
  (echo) => ({ status: 400, body: `{"message":${json(`bad key ${echo}`)}}` }),
  (echo) => ({ body: `{"ok":false,"error":${json(echo)}}` }),
  (echo) => ({ status: 500, headers: { 'content-type': 'text/html' }, body: `<html><p>key ${echo} </p></html>` }),
  (echo) => ({ status: 422, headers: { 'content-type': 'text/plain' }, body: `${'x '.repeat(95)}${echo}` }),
  (echo) => ({ status: 201, headers: { location: `/made?key=${encodeURIComponent(echo)}`, 'x-seen': echo } }),
];

test.each(fc.sample(credentials, { seed: 11, numRuns: 4 }))(
  '%s is in no file or message, however it is echoed',
  async (key) => {
    const api = await startApi(({ url }) => {
      const [, echo, escaper] = url.split('/').map(Number);
      return ECHOES[echo](ESCAPERS[escaper](key));
    });
    const w = workspace();
    const paths = ECHOES.flatMap((_, echo) => ESCAPERS.map((_, escaper) => `/${echo}/${escaper}`));
    w.write('jobs.csv', `url\n${paths.map((path) => `${api.origin}${path}\n`).join('')}`);
    const flags = ['-H', 'X-Api-Key: {{env.KEY}}', '--pick', 'seen=$.seen', '--include-header', 'x-seen', '--print'];
    const quick = ['--max-attempts', '1', '--accept', '500'];
    const { stdout, stderr } = await w.exits(1, ['run', 'jobs.csv', ...flags, ...quick], { env: { KEY: key } });

    const everything = stdout + stderr + w.everythingIn('jobs.ratebatch');
    for (const escaped of ESCAPERS) for (const part of ['hush', 'Zq9']) expect(everything).not.toContain(escaped(part));
    const bodies = w
      .results()
      .slice(0, ESCAPERS.length)
      .map(({ body }) => body);
    expect(bodies).toEqual(ESCAPERS.map(() => ({ id: 1, seen: '***', '***': [1.1] })));
    expect(stderr).toMatch(/masked/);
  },
);
