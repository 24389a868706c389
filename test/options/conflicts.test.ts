import { readdirSync } from 'node:fs';
import { expect, it } from 'vitest';
import { readSettings } from '../../src/options/settings.js';
import { startApi } from '../support/api.js';
import { workspace } from '../support/cli.js';

it.each([
  [{ cacheTtl: '1h' }, '--cache-ttl does nothing without --cache'],
  [{ batchBody: '"{{items}}"' }, '--batch-body does nothing without --batch'],
  [{ batchResults: '$.out' }, '--batch-results does nothing without --batch'],
  [{ next: '$.next' }, '--next does nothing without --paginate'],
  [{ paginate: true, nextParam: 'after' }, '--next-param does nothing without --next'],
  [{ maxPages: '3' }, '--max-pages does nothing without --paginate'],
  [{ key: 'key.pem' }, '--key does nothing without --cert'],
  [{ batch: '2', paginate: true }, "--batch cannot be used with --paginate: a pack's reply answers many rows"],
  [{ batch: '2', save: 'f' }, "--batch cannot be used with --save: a pack's reply answers many rows"],
  [{ batch: '2', dedupe: true }, '--batch cannot be used with --dedupe: packs are of changes'],
  [{ batch: '2', cache: 'c' }, '--batch cannot be used with --cache: packs are of changes'],
  [{ batch: '2', group: 'g' }, '--batch cannot be used with --group: a group goes one row at a time'],
  [{ batch: '2', idempotencyKey: 'k' }, 'a pack has one key for all its rows. Use --idempotent'],
  [{ batch: '2', form: ['a=1'] }, 'only JSON bodies can be packed'],
  [{ save: 'f', paginate: true }, '--save cannot be used with --paginate: a saved body goes straight to its file'],
  [{ save: 'f', pick: ['a=$.a'] }, '--save cannot be used with --pick'],
  [{ save: 'f', failIf: ['$.error'] }, '--save cannot be used with --fail-if'],
  [{ save: 'f', cache: 'c' }, '--save cannot be used with --cache'],
  [{ save: 'f', dedupe: true }, 'each row has a file of its own'],
  [{ authCommand: 'c', user: 'u' }, 'both set the Authorization header'],
  [{ authCommand: 'c', header: ['authorization: x'] }, '--auth-command cannot be used with -H Authorization'],
  [{ pollEvery: '1s' }, '--poll-every does nothing without --poll or --poll-url or --until'],
  [{ verifyUrl: '/x' }, '--verify-url does nothing without --verify-found'],
  [{ keep: '3' }, '--keep does nothing without --rerun'],
  [{ sync: true }, '--sync does nothing without --id'],
  [{ rerun: true, fresh: true }, '--rerun cannot be used with --fresh'],
  [{ sync: true, id: 'i', steps: [{ name: 'a' }] }, '--sync cannot be used with steps'],
  [{ batch: '2', steps: [{ name: 'a' }] }, '--batch cannot be used with steps'],
  [{ batch: '2', verifyUrl: '/x', verifyFound: '$' }, '--batch cannot be used with --verify-url'],
  [{ distribute: true, redis: 'r', until: '$.done' }, '--distribute cannot be used with --until'],
  [{ stopAt: ['usd=5'], sum: ['tokens=$.n'] }, 'no --sum is named "usd"'],
  [{ accept: ['404'], doubtOn: ['4xx'] }, '404 is in --accept too'],
  [{ maxOpen: '5' }, '--max-open does nothing without steps'],
])('refuses %j, with the reason', (flags, reason) => {
  expect(() => readSettings(flags, {})).toThrow(reason);
});

it.each([
  { save: 'f', pick: ['type=header:Content-Type'] },
  { save: 'f', pick: ['job=$.id'], pollUrl: '/jobs/{{picks.job}}', failIf: ['$.failed'] },
])('lets %j through, where the saved body need not be read', (flags) => {
  expect(readSettings(flags, {}).picks).toHaveLength(1);
});

it('refuses a flag that clashes with the config file, and sends and writes nothing', async () => {
  const api = await startApi();
  const w = workspace();
  w.write('jobs.csv', `url\n${api.origin}\n`);
  w.write('ratebatch.yaml', 'cache: cache');
  const { stderr } = await w.exits(2, ['run', 'jobs.csv', '--config', 'ratebatch.yaml', '--save', 'a.txt']);
  expect(stderr).toContain('--save cannot be used with --cache');
  expect([api.seen, readdirSync(w.dir).sort()]).toEqual([[], ['jobs.csv', 'ratebatch.yaml']]);
});

it('refuses a flag that clashes with a saved one, and does not save it', async () => {
  const api = await startApi(({ nth }) => nth === 1 && { status: 404 });
  const w = workspace();
  w.write('jobs.csv', `url\n${api.origin}\n`);
  await w.exits(1, ['run', 'jobs.csv', '--paginate']);
  expect((await w.exits(2, ['resume', 'jobs.csv', '--save', 'a.txt'])).stderr).toContain('with --paginate');
  await w.exits(0, ['resume', 'jobs.csv', '--max-pages', '5']);
});
