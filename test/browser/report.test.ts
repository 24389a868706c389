import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { renderHtml } from '../../src/report/html.js';
import { quota, ScriptedBatch, upTo } from '../report/scripted-batch.js';
import { launchChromium } from './chromium.js';

const MARKUP = `</script><script>window.ran=1</script>"'><img src=x onerror="window.ran=1"><!--`;
let browser: Browser;
let folder: string;

/** A run with markup in everything that comes from a row or a server. */
function pageSource() {
  const batch = new ScriptedBatch(60, {}, '<script>window.ran=1.csv');
  const where = { host: MARKUP, route: MARKUP, url: `https://api.example/${MARKUP}` };
  for (const row of upTo(60)) {
    if (row % 20 === 0) {
      batch.throttle(row, where);
      batch.spend({ 'retry-after': 2000 }, [quota(0, { name: MARKUP, unit: MARKUP })]);
    }
    if (row === 7) batch.fail(row, 422, MARKUP, where);
    else if (row === 9) batch.lose(row);
    else if (row % 25 === 0) batch.fail(row, 404, `No such customer: cus_${row}`);
    else batch.ok(row, {}, row === 3 ? JSON.stringify({ error: MARKUP }) : undefined);
    batch.spend({ quota: 200 }, [quota(100 - row)]);
  }
  batch.journal.append({ type: 'notice', atMs: batch.atMs, code: 'redis', message: MARKUP });
  return renderHtml(batch.end([{ reason: 'outage', message: MARKUP }]), MARKUP);
}

beforeAll(async () => {
  browser = await launchChromium();
  folder = mkdtempSync(join(tmpdir(), 'ratebatch-page-'));
});

afterAll(async () => {
  await browser?.close();
  if (folder) rmSync(folder, { recursive: true });
});

async function open(options = {}) {
  const path = join(folder, 'report.html');
  writeFileSync(path, pageSource());
  const page = await browser.newPage(options);
  onTestFinished(() => page.close());
  const events: string[] = [];
  page.on('console', (message) => events.push(message.text()));
  page.on('pageerror', (error) => events.push(error.message));
  page.on('request', (request) => request.isNavigationRequest() || events.push(request.url()));
  await page.goto(pathToFileURL(path).href);
  return { page, events, rows: page.getByRole('region', { name: 'Rows that are not ok' }).locator('tbody tr:visible') };
}

it.each([false, true])('shows markup as text, and runs and loads nothing (policy off: %s)', async (bypassCSP) => {
  const { page, events, rows } = await open({ bypassCSP });
  expect(await page.evaluate('window.ran')).toBeUndefined();
  expect(await page.locator('script, img').count()).toBe(1);
  expect(await rows.nth(1).innerText()).toContain(MARKUP);
  expect(await page.title()).toContain('<script>');
  expect(events).toEqual([]);
});

it('has a policy that refuses any script but its own', async () => {
  const { page } = await open();
  await page.evaluate(
    "document.body.append(Object.assign(document.createElement('script'), { text: 'window.ran=1' }))",
  );
  expect(await page.evaluate('window.ran')).toBeUndefined();
});

it('draws the three charts, with their pauses shaded', async () => {
  const { page } = await open();
  const titles = await page.locator('figcaption b').allInnerTexts();
  expect(titles).toEqual(['Requests a second', 'Quota left', 'Requests in flight']);
  for (const shape of ['rect.ok', 'rect.throttled', 'rect.errors', 'rect.paused', 'polyline']) {
    const box = await page.locator(`.chart ${shape}`).first().boundingBox();
    expect(Math.min(box?.width ?? 0, box?.height ?? 0), shape).toBeGreaterThan(2);
  }
});

it('searches the failed and unknown rows, by keyboard alone', async () => {
  const { page, rows } = await open();
  expect(await rows.count()).toBe(4);
  for (const _ of upTo(2)) await page.keyboard.press('Tab');
  await page.keyboard.type('CUSTOMER 404');
  expect(await rows.locator('td:first-child').allInnerTexts()).toEqual(['25', '50']);
  expect(await page.locator('output').first().innerText()).toBe('2 of 4 rows match');
  await page.keyboard.press('Escape');
  expect(await rows.count()).toBe(4);
});

it('is whole without scripts', async () => {
  const { page, rows } = await open({ javaScriptEnabled: false });
  expect([await rows.count(), await page.getByRole('searchbox').count()]).toEqual([4, 0]);
});

it('fits a phone', async () => {
  const { page } = await open({ viewport: { width: 340, height: 700 } });
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(340);
});

it.each([
  ['light', true],
  ['dark', false],
])('follows the %s scheme, with text that stands out by 4.5 to 1', async (colorScheme, isLight) => {
  const { page } = await open({ colorScheme });
  const luminanceOf = (color: string) =>
    (color.match(/\d+/g) ?? [])
      .map((level) => ((Number(level) / 255 + 0.055) / 1.055) ** 2.4)
      .reduce((sum, level, at) => sum + level * [0.2126, 0.7152, 0.0722][at], 0.05);
  const ground = luminanceOf(await page.evaluate('getComputedStyle(document.body).backgroundColor'));
  const inks: string[] = await page.evaluate(
    "[...document.querySelectorAll('main *')].map((e) => getComputedStyle(e).color)",
  );
  expect(ground > 0.5).toBe(isLight);
  for (const ink of new Set(inks)) {
    expect(Math.max(ground / luminanceOf(ink), luminanceOf(ink) / ground), ink).toBeGreaterThan(4.5);
  }
});
