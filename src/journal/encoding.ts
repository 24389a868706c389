import type { AttemptRecord, JournalRecord } from './records.js';

/**
 * A record is its JSON, but for the one that most rows have: a first try that got a JSON reply and is `ok`. That is a
 * list without names, which is half as long, and so takes half the time to write and to replay.
 */
type PlainSuccess = [
  entry: number,
  atMs: number,
  durationMs: number,
  host: string,
  route: string,
  path: string,
  tokens: number,
  status: number,
  json: string,
];

/** The fields of a plain success, its answer and its reply, not counting `tokens`. Any other makes the count higher. */
const PLAIN_FIELD_COUNT = 9 + 3 + 2;

function fieldCount<Fields extends object>(fields: Fields): number {
  let count = 0;
  for (const name in fields) if (fields[name] !== undefined) count += 1;
  return count;
}

function asPlainSuccess(record: AttemptRecord): PlainSuccess | undefined {
  const { entries, atMs, durationMs, host, route, url, tokens, status, answers } = record;
  const [entry] = entries;
  const answer = answers?.length === 1 ? answers[0] : undefined;
  const reply = answer?.reply;
  if (entry === undefined || answer?.outcome !== 'ok' || reply?.json === undefined) return undefined;
  const isPlain =
    entries.length === 1 &&
    answer.entries.length === 1 &&
    answer.entries[0] === entry &&
    reply.status === status &&
    url.startsWith(host) &&
    fieldCount(record) + fieldCount(answer) + fieldCount(reply) === PLAIN_FIELD_COUNT + (tokens ? 1 : 0);
  return isPlain
    ? [entry, atMs, durationMs, host, route, url.slice(host.length), tokens ?? 0, reply.status, reply.json]
    : undefined;
}

export function encodeRecord(record: JournalRecord): string {
  return JSON.stringify((record.type === 'attempt' && asPlainSuccess(record)) || record);
}

export function decodeRecord(line: string): JournalRecord {
  const parsed: JournalRecord | PlainSuccess = JSON.parse(line);
  if (!Array.isArray(parsed)) return parsed;
  const [entry, atMs, durationMs, host, route, path, tokens, status, json] = parsed;
  const entries = [entry];
  return {
    type: 'attempt',
    entries,
    atMs,
    durationMs,
    host,
    route,
    url: host + path,
    tokens: tokens || undefined,
    status,
    answers: [{ entries, outcome: 'ok', reply: { status, json } }],
  };
}
