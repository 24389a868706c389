import { expect, test } from 'vitest';
import { isFresh, isStorable } from '../../src/cache/freshness.js';

const STORED_MS = Date.UTC(2027, 0, 12, 8, 0, 0, 900);
const dateIn = (seconds: number) => new Date(STORED_MS + seconds * 1000).toUTCString();
const entryWith = (headers, status = 200) => ({
  storedMs: STORED_MS,
  status,
  headers,
  finalUrl: undefined,
  body: Buffer.alloc(0),
});

test.each([
  [{ 'cache-control': 'max-age=60' }, {}, 60],
  [{ 'cache-control': 'Private, MAX-AGE="60"' }, {}, 60],
  [{ 'cache-control': 'max-age=60, max-age=600' }, {}, 60],
  [{ 'cache-control': 'max-age=60', date: dateIn(0) }, {}, 60],
  [{ 'cache-control': 'max-age=60', date: dateIn(-45) }, {}, 15],
  [{ 'cache-control': 'max-age=60', date: dateIn(45) }, {}, 60],
  [{ 'cache-control': 'max-age=60', age: '50, 50' }, {}, 10],
  [{ 'cache-control': 'max-age=60', expires: dateIn(600) }, {}, 60],
  [{ expires: dateIn(30), date: dateIn(0) }, {}, 30],
  [{ expires: '3600' }, {}, 0],
  [{ 'cache-control': 'max-age=soon', expires: dateIn(30) }, {}, 0],
  [{ 'cache-control': 'No-Cache, max-age=60' }, {}, 0],
  [{ 'cache-control': 's-maxage=60' }, {}, 0],
  [{ 'cache-control': 'max-age=60' }, { 'cache-control': 'Max-Age=5' }, 5],
  [{ 'cache-control': 'max-age=60' }, { 'cache-control': 'min-fresh=20' }, 40],
  [{ 'cache-control': 'max-age=60' }, { pragma: 'no-cache' }, 0],
])('a reply with %j, asked for with %j, is fresh for %i s', (headers, asked, seconds) => {
  const isFreshAfter = (ms: number) => isFresh(entryWith(headers), asked, undefined, STORED_MS + ms);
  expect([isFreshAfter(seconds * 1000 - 1), isFreshAfter(seconds * 1000)]).toEqual([seconds > 0, false]);
});

test.each([
  [200, {}, true],
  [200, { 'cache-control': 'NO-STORE' }, false],
  [201, {}, false],
  [201, { 'cache-control': 'max-age=5' }, true],
  [202, { 'cache-control': 'max-age=5' }, false],
])('a %i with %j may be stored: %s', (status, headers, expected) => {
  expect(isStorable(entryWith(headers, status), {})).toBe(expected);
});
