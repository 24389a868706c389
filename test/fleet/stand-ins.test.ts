import fc from 'fast-check';
import { expect, it } from 'vitest';
import { fillIn } from '../../src/fleet/workers/stand-ins.js';
import { readSettings } from '../../src/options/settings.js';
import { column, read } from '../request/support.js';

const url = 'https://api.test/items';
const values = fc
  .string({ unit: fc.constantFrom(...'aZ9 "\\/&=+%$:é?#'), maxLength: 12 })
  .map((text) => `key${text}end`);

async function build(flags, env) {
  const { prepared, rows } = await read(column('{{env.KEY}} $&'), flags, env);
  // The last word stands for the credential, which is no part of what makes two rows the same.
  return { ...prepared, identity: rows[0].fingerprint.slice(0, 6) };
}

it.each([
  [{ url: `${url}/{{env.KEY}}/{{v}}?key={{env.KEY}}` }, 'none'],
  [{ url, header: ['Authorization: Bearer {{env.KEY}}', 'X-Note: {{v}} {{env.KEY}}'] }, 'none'],
  [{ url, user: '{{env.KEY}}:' }, 'none'],
  [{ url: 'https://me:{{env.KEY}}@api.test/items' }, 'none'],
  [{ url, json: '{"key":"{{env.KEY}}","id":"{{v}}"}' }, 'json'],
  [{ url, form: ['key={{env.KEY}}', 'id={{v}}'] }, 'url'],
  [{ url, body: 'text {{env.KEY}} {{v}}' }, 'none'],
] as const)('a worker makes of %j the request that a lone run would', async (flags, bodyEscape) => {
  const holds = async (KEY: string) => {
    const { env } = readSettings({ ...flags, distribute: true, redis: 'redis://redis.test' }, {});
    const queued = await build(flags, env);
    const alone = await build(flags, { KEY });
    const filled = fillIn(queued.request, { words: { ...env }, bodyEscape }, { KEY }, 'idempotency-key');

    for (const part of ['path', 'headers', 'body'] as const) expect(filled.request[part]).toEqual(alone.request[part]);
    expect([filled.credential, queued.identity]).toEqual([alone.credential, alone.identity]);
    for (const echo of [KEY, encodeURIComponent(KEY), JSON.stringify(KEY).slice(1, -1)])
      expect(filled.hide(Buffer.from(`<${echo}>`).toString('latin1'))).toBe(`<${env.KEY}>`);
  };
  await fc.assert(fc.asyncProperty(values, holds), { seed: 1, numRuns: 25 });
});
