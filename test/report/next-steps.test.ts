import { expect, it } from 'vitest';
import { nextSteps } from '../../src/report/next-steps.js';
import { ScriptedBatch, upTo } from './scripted-batch.js';

const FOLDER = 'jobs.ratebatch';
const commandsIn = (steps: string[]) => steps.flatMap((step) => /: (ratebatch .*)$/.exec(step)?.[1] ?? []);

it('has nothing to say when every row is ok', () => {
  const batch = new ScriptedBatch(1);
  batch.ok(1);
  expect(nextSteps(batch.end(), FOLDER)).toEqual([]);
});

it('says that unknown rows may have gone through, lists them, and gives the choices', () => {
  const batch = new ScriptedBatch(9);
  for (const row of upTo(9)) batch[[3, 7, 8, 9].includes(row) ? 'lose' : 'ok'](row);
  const steps = nextSteps(batch.end(), FOLDER);
  expect(steps[0]).toMatch(/^Rows 3, 7-9 are unknown: they may have gone through/);
  expect(commandsIn(steps)).toEqual([
    'ratebatch settle jobs.ratebatch --done ROWS',
    'ratebatch settle jobs.ratebatch --not-done ROWS',
  ]);
  expect(steps.join('\n')).toMatch(/--verify-url.*--idempotent.*--key-lifetime.*--resend-unknown/s);
});

it('shortens a long list of unknown rows', () => {
  const batch = new ScriptedBatch(100);
  for (const row of upTo(100)) batch[row % 2 ? 'lose' : 'ok'](row);
  const steps = nextSteps(batch.end(), FOLDER);
  expect(steps[0]).toContain('37, 39 and 30 more');
  expect(commandsIn(steps)[0]).toBe('ratebatch settle jobs.ratebatch --done ROWS');
});

it('gives the reason for a stop, and then the way on', () => {
  const batch = new ScriptedBatch(3);
  batch.fail(1, 404, 'gone');
  const steps = nextSteps(batch.end([{ reason: 'outage', message: 'api.example is down.' }]), FOLDER);
  expect(steps[0]).toBe('api.example is down.');
  expect(steps[1]).toMatch(/the 3 pending and failed rows.*: ratebatch resume jobs.ratebatch$/);
});

it('stays short when thousands of hosts were stopped', () => {
  const stops = upTo(3000).map((at) => ({ reason: 'outage' as const, message: `h${at} is down.` }));
  const steps = nextSteps(new ScriptedBatch(1).end(stops), FOLDER);
  expect(steps).toHaveLength(7);
  expect(steps[5]).toContain('2,995 more');
});

it('does not promise that a plain resume sends a change that the API took', () => {
  const batch = new ScriptedBatch(1);
  batch.attempt(1, { status: 200, answers: [{ entries: [0], outcome: 'failed', applied: true }] });
  const steps = nextSteps(batch.end(), FOLDER);
  expect(steps).toEqual([expect.stringMatching(/only once it is corrected.*--resend-unknown/)]);
  expect(commandsIn(steps)).toEqual([]);
});

it('offers a killed run a resume even with nothing left to send, and a live run none', () => {
  const batch = new ScriptedBatch(1);
  batch.ok(1);
  expect(commandsIn(nextSteps(batch.report(), FOLDER))).toEqual(['ratebatch resume jobs.ratebatch']);
  expect(commandsIn(nextSteps(batch.report(true), FOLDER))).toEqual(['ratebatch report jobs.ratebatch']);
});

it('says until when a live run is paused, and only while it is', () => {
  const batch = new ScriptedBatch(1);
  batch.journal.append({ type: 'pause', scope: 's', source: 'reset', untilWallMs: batch.atMs + 60_000 });
  expect(nextSteps(batch.report(true), FOLDER)[0]).toContain('wait until 2026-03-04 10:21:30 UTC');
  batch.spend({ reset: 60_000 });
  expect(batch.report(true).time.pausedUntil).toBeNull();
});

it.skipIf(process.platform === 'win32').each([
  ["Q1's $jobs.ratebatch", `'Q1'\\''s $jobs.ratebatch'`],
  ['-jobs.ratebatch', './-jobs.ratebatch'],
])('quotes the folder %s and a rule for the shell', (folder, word) => {
  const batch = new ScriptedBatch(1);
  batch.okWithErrors(1, '{"ok":false}');
  expect(commandsIn(nextSteps(batch.end(), folder))).toEqual([
    `ratebatch resume ${word} --max-rows 0 --fail-if '$.ok==false'`,
  ]);
});
