import { jsonString } from '../text/json-text.js';
import type { Line } from './log.js';
import type { Answer, AttemptRecord, IntentRecord, JournalRecord, StoredReply } from './records.js';

// A line is a record's JSON, or one of the lists below. In those a tab, which JSON allows between values and
// `JSON.stringify` never writes, marks where a piece begins, so that it is found without parsing what comes before.

/** A first try that is `ok`: the record that most rows have. A JSON body follows after a tab, as it came. */
type Success = [
  form: 'ok',
  entry: number,
  atMs: number,
  durationMs: number,
  host: string,
  route: string,
  path: string,
  tokens: number,
  status: number,
  location: string | null,
  /** Only for a step: the entry of the row that is `ok` with it, or null if the row goes on. */
  endedRow?: number | null,
];
type StepForm = [form: 'step', row: number, name: string, identity: number, filled: number];
type Intent = [form: 'intent', entry: number, atMs: number, keyTag: number, key: string];
/** Any other record with one JSON body, which follows after a tab and so needs no escaping. */
type WithBody = [form: 'body', record: JournalRecord];
/**
 * A record of several entries. Each piece follows a tab: the record less its entries and answers, each answer less its
 * entries, and last the entries of them all. One row is read back without reading the others.
 */
type SharedForm = [form: 'shared', head: JournalRecord, ...answers: Answer[], members: SharedEntries];
type SharedEntries = [ofRecord: readonly number[] | null, ...ofAnswers: (readonly number[])[]];
/** Format 1's form of `Success`. */
type OldSuccess = [number, number, number, string, string, string, number, number, json: string];

export const SHARED_FORM = '["shared"';

const LONG_BODY = 1024;
const quoted = JSON.stringify;

export function encodeRecord(record: JournalRecord): Line {
  if (record.type === 'attempt') return asSuccess(record) ?? asShared(record) ?? asWithBody(record) ?? quoted(record);
  if (record.type === 'intent') return asIntent(record) ?? asShared(record) ?? quoted(record);
  if (record.type === 'step' && record.digests)
    return `["step",${record.row},${jsonString(record.name)},${record.digests.identity},${record.digests.filled}]`;
  if (record.type === 'answers' || record.type === 'page')
    return asShared(record) ?? asWithBody(record) ?? quoted(record);
  return quoted(record);
}

export function decodeRecord(line: string): JournalRecord {
  if (line.startsWith('{')) return JSON.parse(line);
  const tab = line.startsWith(SHARED_FORM) ? -1 : line.indexOf('\t');
  const json = tab < 0 ? undefined : line.slice(tab + 1, -1);
  const list: Success | StepForm | Intent | WithBody | SharedForm | OldSuccess = JSON.parse(
    tab < 0 ? line : `${line.slice(0, tab - 1)}]`,
  );
  switch (list[0]) {
    case 'ok':
      return fromSuccess(list, json);
    case 'step':
      return { type: 'step', row: list[1], name: list[2], digests: { identity: list[3], filled: list[4] } };
    case 'intent':
      return fromIntent(list);
    case 'body':
      return withReply(list[1], (reply) => Object.assign(reply, { json }));
    case 'shared':
      return fromShared(list);
    default: {
      const [entry, atMs, durationMs, host, route, path, tokens, status, body] = list;
      return fromSuccess(['ok', entry, atMs, durationMs, host, route, path, tokens, status, null], body);
    }
  }
}

function fieldCount<Fields extends object>(fields: Fields): number {
  let count = 0;
  for (const name in fields) if (fields[name] !== undefined) count += 1;
  return count;
}

function fitsOnLine(json: string | undefined): boolean {
  return json === undefined || !json.includes('\n');
}

function endingIn(head: string, json: string): Line {
  return json.length < LONG_BODY ? `${head},\t${json}]` : [`${head},\t`, json, ']'];
}

function asSuccess(record: AttemptRecord): Line | undefined {
  const { entries, atMs, durationMs, host, route, url, tokens, status, answers = [] } = record;
  const [answer, ofRow] = answers;
  const reply = answer?.reply;
  if (!reply || answer.outcome !== 'ok' || entries.length !== 1 || answer.entries.length !== 1) return undefined;
  const { json, location } = reply;
  const isPlain =
    answer.entries[0] === entries[0] &&
    reply.status === status &&
    url.startsWith(host) &&
    fitsOnLine(json) &&
    fieldCount(record) === 9 + Number(Boolean(tokens)) &&
    fieldCount(answer) === (answer.interim ? 4 : 3) &&
    (!ofRow || (answer.interim && answers.length === 2 && isBareOk(ofRow))) &&
    fieldCount(reply) === 1 + Number(json !== undefined) + Number(location !== undefined);
  if (!isPlain) return undefined;
  const path = url.slice(host.length);
  const head = `["ok",${entries[0]},${atMs},${durationMs},${jsonString(host)},${jsonString(route)},${jsonString(path)}`;
  const endedRow = answer.interim ? `,${ofRow?.entries[0] ?? null}` : '';
  const rest = `${tokens ?? 0},${status},${location === undefined ? null : quoted(location)}${endedRow}`;
  return json === undefined ? `${head},${rest}]` : endingIn(`${head},${rest}`, json);
}

function isBareOk(answer: Answer): boolean {
  return answer.outcome === 'ok' && answer.entries.length === 1 && fieldCount(answer) === 2;
}

function fromSuccess(list: Success, json: string | undefined): AttemptRecord {
  const [, entry, atMs, durationMs, host, route, path, tokens, status, location, endedRow] = list;
  const entries = [entry];
  const reply = { status, json, location: location ?? undefined };
  const answers: Answer[] = [{ entries, outcome: 'ok', reply, interim: endedRow === undefined ? undefined : true }];
  if (typeof endedRow === 'number') answers.push({ entries: [endedRow], outcome: 'ok' });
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
    answers,
  };
}

function asIntent(record: IntentRecord): string | undefined {
  const { entries, atMs, effect, keyTag, key } = record;
  const isPlain = entries.length === 1 && key !== undefined && (effect === 'set') === (keyTag === 0);
  return isPlain && fieldCount(record) === 6
    ? `["intent",${entries[0]},${atMs},${keyTag},${jsonString(key)}]`
    : undefined;
}

function fromIntent([, entry, atMs, keyTag, key]: Intent): IntentRecord {
  return { type: 'intent', entries: [entry], atMs, effect: keyTag === 0 ? 'set' : 'create', keyTag, key };
}

function asWithBody(record: JournalRecord): Line | undefined {
  const json = (record.type === 'page' ? record.reply : answersOf(record)[0]?.reply)?.json;
  if (json === undefined || !fitsOnLine(json)) return undefined;
  return endingIn(`["body",${quoted(withReply(record, (reply) => ({ ...reply, json: undefined })))}`, json);
}

/** The record with its one reply changed. */
function withReply(record: JournalRecord, change: (reply: StoredReply) => StoredReply): JournalRecord {
  if (record.type === 'page') return { ...record, reply: change(record.reply) };
  if (record.type !== 'attempt' && record.type !== 'answers') return record;
  return { ...record, answers: answersOf(record).map((one) => ({ ...one, reply: one.reply && change(one.reply) })) };
}

export function answersOf(record: JournalRecord): readonly Answer[] {
  return (record.type === 'attempt' || record.type === 'answers' ? record.answers : undefined) ?? [];
}

function asShared(record: JournalRecord): string | undefined {
  const answers = answersOf(record);
  const entries = 'entries' in record ? record.entries : undefined;
  if (answers.length < 2 && (entries?.length ?? 0) < 2 && (answers[0]?.entries.length ?? 0) < 2) return undefined;
  const members: SharedEntries = [entries ?? null, ...answers.map((answer) => answer.entries)];
  const head = { ...record, entries: undefined, answers: 'answers' in record && record.answers ? [] : undefined };
  const pieces = [head, ...answers.map((answer) => ({ ...answer, entries: undefined })), members];
  return `${SHARED_FORM},\t${pieces.map((piece) => quoted(piece)).join(',\t')}]`;
}

function fromShared(list: SharedForm): JournalRecord {
  const [entries, ...ofAnswers] = list.at(-1) as SharedEntries;
  const answers = (list.slice(2, -1) as Answer[]).map((answer, at) => ({ ...answer, entries: ofAnswers[at] ?? [] }));
  return Object.assign(list[1], entries && { entries }, answers.length > 0 && { answers });
}

/** For a line of the shared form: the offset in it of each entry's answer, or 0 for an entry that has none. */
export function* answerOffsets(line: Buffer): Iterable<[entry: number, offset: number]> {
  const starts: number[] = [];
  for (let tab = line.indexOf('\t'); tab >= 0; tab = line.indexOf('\t', tab + 1)) starts.push(tab + 1);
  const [entries, ...ofAnswers]: SharedEntries = JSON.parse(line.toString('latin1', starts.at(-1), line.length - 1));
  for (const entry of entries ?? []) yield [entry, 0];
  for (const [at, members] of ofAnswers.entries()) for (const entry of members) yield [entry, starts[at + 1] ?? 0];
}
