import { expect, it } from 'vitest';
import { renderHtml } from '../../src/report/html.js';
import { formatShare } from '../../src/report/phrases.js';
import { renderText } from '../../src/report/text.js';
import { quota, ScriptedBatch, upTo } from './scripted-batch.js';

function troubledReport(words: string) {
  const batch = new ScriptedBatch(3, {}, 'refunds.csv');
  batch.ok(1, { thrift: { cacheMiss: 3, cache: 1 } });
  batch.throttle(2);
  batch.spend({ 'retry-after': 2000 }, [quota(0)]);
  batch.ok(2, { retry: { waitedMs: 2000, source: 'retry-after' } });
  batch.fail(3, 422, words);
  batch.spend({ replies: 20 }, [quota(98)]);
  return batch.end();
}

it.each([renderText, renderHtml])('%o puts the verdict and the next step before the details', (render) => {
  const output = render(troubledReport('zip is missing'), 'refunds.ratebatch').replace(/<\/?span>/g, '');
  const places = [
    '2 of 3 rows ok; 1 failed.',
    'ratebatch resume refunds.ratebatch',
    '25% of requests, above the 1% mark',
    'cache hit rate 25%',
    'HTTP 422: zip is missing',
    'guided by the API',
    '100 requests per 1m',
    'GET /items/:id',
    '429 → wait 2s (retry-after) → 200',
  ].map((words) => output.indexOf(words));
  expect(places).not.toContain(-1);
  expect(places).toEqual(places.toSorted((a, b) => a - b));
});

it.each([renderText, renderHtml])('%o copes with a run that sent nothing, or took no time', (render) => {
  const instant = new ScriptedBatch(1);
  instant.ok(1, { durationMs: 0 });
  for (const report of [new ScriptedBatch(0).end(), new ScriptedBatch(2).report(), instant.end()]) {
    expect(render(report, 'out')).not.toMatch(/NaN|Infinity|undefined|null/);
  }
});

it("keeps a server's escape codes from the terminal", () => {
  const text = renderText(troubledReport('bad\x1b[2J\r\nthing'), 'out');
  expect(text).toContain('bad [2J thing');
  expect(text).not.toContain('\x1b');
});

it('keeps the page under 2 MB when every list is full of the longest text, and says what it left out', () => {
  const batch = new ScriptedBatch(12_000);
  const long = '"<語>'.repeat(200);
  for (const row of upTo(12_000)) {
    const where = { host: `${row}${long}`, route: long, url: long };
    batch.throttle(row, where);
    batch.fail(row, 400 + (row % 100), long, where);
    batch.spend({ reset: 1000 }, [quota(row % 100, { name: `${row}${long}` })]);
  }
  const page = renderHtml(batch.end(), 'out');
  expect(Buffer.byteLength(page)).toBeLessThan(2e6);
  expect(page).toMatch(/11,\d{3} more are left out/);
});

it.each([
  [0, '0%'],
  [0.00001, '<0.1%'],
  [0.0123, '1.2%'],
  [0.9999, '99%'],
  [1, '100%'],
])('writes the share %f as %s', (share, text) => expect(formatShare(share)).toBe(text));
