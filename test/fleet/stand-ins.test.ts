import fc from 'fast-check';
import { expect, it } from 'vitest';
import { fillIn } from '../../src/fleet/workers/stand-ins.js';
import { Shape } from '../../src/input/row.js';
import { readSettings } from '../../src/options/settings.js';
import { viewOf } from '../../src/request/fill.js';
import { readRequestTemplate } from '../../src/request/request-template.js';
import { RowBuilder } from '../../src/request/row-builder.js';

const row = { shape: new Shape(['id']), cells: ['{{env.KEY}} $&'], json: undefined, fault: undefined };
const url = 'https://api.test/items';

function build(flags, env) {
  const builder = new RowBuilder(readRequestTemplate(flags, env));
  const scope = viewOf(row, 'sent');
  const draft = builder.draft(scope);
  return { ...builder.job(scope, draft), identity: builder.identity(row, draft) };
}

it.each([
  [{ url: `${url}/{{env.KEY}}/{{id}}?key={{env.KEY}}` }, 'none'],
  [{ url, header: ['Authorization: Bearer {{env.KEY}}', 'X-Note: {{id}} {{env.KEY}}'] }, 'none'],
  [{ url, user: '{{env.KEY}}:' }, 'none'],
  [{ url: 'https://me:{{env.KEY}}@api.test/items' }, 'none'],
  [{ url, json: '{"key":"{{env.KEY}}","id":"{{id}}"}' }, 'json'],
  [{ url, form: ['key={{env.KEY}}', 'id={{id}}'] }, 'url'],
  [{ url, body: 'text {{env.KEY}} {{id}}' }, 'none'],
] as const)('a worker makes of %j the request that a lone run would', (flags, bodyEscape) => {
  const values = fc
    .string({ unit: fc.constantFrom(...'aZ9 "\\/&=+%$:é?#'), maxLength: 12 })
    .map((text) => `key${text}end`);
  fc.assert(
    fc.property(values, (KEY) => {
      const { env } = readSettings({ ...flags, distribute: true, redis: 'redis://redis.test' }, {});
      const queued = build(flags, env);
      const alone = build(flags, { KEY });
      const filled = fillIn(queued.request, { words: { ...env }, bodyEscape }, { KEY }, 'idempotency-key');

      for (const part of ['path', 'headers', 'body'] as const)
        expect(filled.request[part]).toEqual(alone.request[part]);
      expect([filled.credential, queued.identity]).toEqual([alone.credential, alone.identity]);
      expect(filled.hide(Buffer.from(`<${KEY}>`).toString('latin1'), 'latin1')).toBe(`<${env.KEY}>`);
    }),
    { seed: 1, numRuns: 50 },
  );
});
