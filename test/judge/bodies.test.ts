import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { pickStored } from '../../src/judge/stored-picks.js';
import { storeReply } from '../../src/judge/stored-reply.js';
import { errorIn } from '../../src/reply/body-error.js';
import { compilePick } from '../../src/reply/json-path.js';
import { bodyOf } from '../../src/reply/reply-body.js';
import { isSurelyJson } from '../../src/text/json-grammar.js';
import { parsedJson } from '../../src/text/json-text.js';
import { replyOf } from './support.js';

const typed = (type: string, body) => bodyOf(replyOf(body, { 'content-type': type }));
const OPTIONS = { picks: [], failIf: [], items: undefined, includeHeaders: [], maxBodyBytes: 1e7 };

test.each([
  ['application/json; charset=Shift_JIS', Buffer.from('22938c8b9e22', 'hex'), '"東京"'],
  ['text/plain; charset="ISO-8859-1"', Buffer.from([0x80, 0xe9]), '€é'],
  ['application/json', Buffer.from('\ufeff{"a":"é"}'), '{"a":"é"}'],
  ['application/json; charset=latin1', Buffer.from('\ufeff["é"]', 'utf16le'), '["é"]'],
  ['application/json; charset=nonsense', Buffer.from('["é"]'), '["é"]'],
])('%s is decoded by its mark, or else its charset', (type, bytes, text) => {
  expect(typed(type, bytes).text).toBe(text);
});

test.each([
  ['application/json', ' \n', 'empty'],
  ['text/html', '{"a":1}', 'json'],
  ['application/json', '42', 'json'],
  ['text/plain', '42', 'text'],
  ['text/html', 'OK', 'text'],
  ['application/json', '{"a":', 'broken'],
  ['application/json', '<!DOCTYPE html><p>', 'html'],
  ['text/html', '<br /><b>Warning</b>: {"a":1}', 'html'],
  ['application/xml', '<?xml version="1.0"?><a/>', 'xml'],
  ['application/json', Buffer.from([0x22, 0xe9, 0x22]), 'binary'],
  ['text/event-stream', 'data: {"a":1}\n\ndata: {"a"', 'broken'],
])('%s with %j is %s', (type, body, format) => {
  expect(typed(type, body).format).toBe(format);
});

test.each([
  [
    'text/event-stream',
    ': hi\r\n\r\nevent: a\r\ndata: {"a":\r\ndata: 1.0}\r\n\r\ndata:word\n\ndata: [DONE]\n\n',
    '[{"a":1.0},"word"]',
  ],
  ['application/x-ndjson', '{"a":1}\n', '[{"a":1}]'],
  ['application/json', '{"a":1}\r\n\r\n[2]', '[{"a":1},[2]]'],
])('a stream of %s is the list of its values, and is stored as text', (type, body, values) => {
  const picks = [compilePick('all=$').path];
  const stored = storeReply(replyOf(body, { 'content-type': type }), [], OPTIONS);
  expect([typed(type, body).document?.json, stored.text, ...pickStored(picks, stored)]).toEqual([values, body, values]);
});

test('picks see a reply as it came, though it is stored masked or cut', () => {
  const picks = ['id=$[?@.owner>5].id', 'owner=$[0].owner', 'at=header:Location', 'r=header:X-R'].map(compilePick);
  const paths = picks.map(({ path }) => path);
  const reply = replyOf([{ owner: 12345678, id: 4 }], { location: '/4', 'x-r': 'r1' });
  for (const maxBodyBytes of [1e7, 0]) {
    const stored = storeReply(reply, ['12345678'], { ...OPTIONS, picks, maxBodyBytes });
    expect(pickStored(paths, stored)).toEqual(['[4]', '"***"', '"/4"', '"r1"']);
    expect(JSON.stringify(stored)).not.toContain('12345678');
  }
});

test('a long, healthy body is never parsed, and one that speaks of errors only once', () => {
  const records = Array.from({ length: 2000 }, (_, id) => ({ id, error: null, tags: ['a'] }));
  const parse = vi.spyOn(JSON, 'parse');
  const parsesOf = (body: object) => {
    const reply = replyOf(body);
    parse.mockClear();
    errorIn(bodyOf(reply), () => false);
    pickStored([compilePick('id=$.records[-1].id').path], storeReply(reply, [], OPTIONS));
    return parse.mock.calls.length;
  };
  expect([parsesOf({ records }), parsesOf({ records, errors: ['late'] })]).toEqual([0, 1]);
  parse.mockRestore();
});

test('the grammar takes just what JSON.parse takes', () => {
  const signs = fc.constantFrom('', ...'{}[],:"\\ \n\t01-+.eu\u0001', 'true', 'null');
  const agrees = fc.property(
    fc.jsonValue({ maxDepth: 3 }),
    fc.nat(),
    fc.nat(2),
    signs,
    (value, place, length, sign) => {
      const json = JSON.stringify(value, null, place % 2);
      const at = place % (json.length + 1);
      for (const text of [json, json.slice(0, at) + sign + json.slice(at + length)])
        expect(isSurelyJson(text), text).toBe(parsedJson(text) !== undefined);
    },
  );
  fc.assert(agrees, { seed: 1, numRuns: 3000 });
});
