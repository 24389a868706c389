import { RatebatchError } from '../errors.js';
import { type Fault, isRead, type Request } from '../exchange.js';
import type { Answer, StoredReply } from '../journal/records.js';
import { compileJsonPath, JsonDocument, type JsonPath } from '../judge/json-path.js';
import { isWanted, type JudgeOptions, judge, wholeReply } from '../judge/judge.js';
import type { PreparedRow } from '../request/prepared-row.js';
import { echoForms } from '../secrets/secrets.js';
import { parsedJson } from '../text/json-text.js';
import { counted } from '../text/units.js';
import type { Exchange } from './task.js';

const ITEMS = /"\{\{\s*items\s*\}\}"/;
const WHOLE_REPLY = compileJsonPath('$');

/** What goes around the bodies of a pack. */
export interface Envelope {
  /** As typed, and so without the values of variables. */
  readonly source: string;
  readonly before: string;
  readonly after: string;
  readonly secrets: readonly string[];
}

export interface PackOptions {
  readonly size: number;
  readonly envelope: Envelope;
  readonly results: JsonPath | undefined;
}

export function readEnvelope(source: string, env: (name: string) => string): Envelope {
  const values: string[] = [];
  const filled = (text: string): string =>
    text.replace(/\{\{\s*(.*?)\s*\}\}/g, (placeholder, name: string) => {
      if (!name.startsWith('env.')) {
        throw new RatebatchError(`${placeholder} has no meaning here, since it is for many rows. Move it to --json.`);
      }
      const value = env(name.slice('env.'.length));
      values.push(value);
      return JSON.stringify(value).slice(1, -1);
    });
  const [before = '', after, ...more] = source.split(ITEMS);
  if (parsedJson(source) === undefined || after === undefined || more.length > 0) {
    throw new RatebatchError('it must be JSON that holds "{{items}}" once, like {"inputs":"{{items}}"}.');
  }
  return { source, before: filled(before), after: filled(after), secrets: echoForms(values) };
}

export function packObjection({ request, ownKey }: PreparedRow): Fault | undefined {
  const problem =
    isRead(request.method) || parsedJson(request.body ?? '') === undefined
      ? 'packs JSON bodies of changes, and this row has none. Give it one, or send it in a run of its own'
      : ownKey !== undefined &&
        'sends many rows under one key, and this row has its own. Drop it, and pass --idempotent';
  return problem ? { code: 'not-packable', message: `--batch ${problem}` } : undefined;
}

export function packRequest(
  first: Request,
  jobs: readonly PreparedRow[],
  { before, after, secrets }: Envelope,
): Request {
  const all = new Set([...secrets, ...jobs.flatMap((job) => job.request.secrets)]);
  const body = `${before}[${jobs.map((job) => job.request.body).join(',')}]${after}`;
  return { ...first, body, secrets: [...all].sort((a, b) => b.length - a.length) };
}

/** Whether to try the halves of a rejected pack. One in doubt may be repeated only whole. */
export function shouldSplit(
  { reply, fault, doubtful, applied }: Exchange,
  size: number,
  safe: boolean,
  options: JudgeOptions,
): boolean {
  if (!reply || fault || doubtful || applied || size < 2 || isWanted(reply.status, options)) return false;
  // A 413 is refused unread. After the others, some rows of the pack may have been carried out.
  return reply.status === 413 || (safe && (reply.status === 400 || reply.status === 422));
}

/** Gives each row its own element of the reply. Without `results`, only a reply that is a list has elements. */
export function unpack(
  entries: readonly number[],
  method: string,
  exchange: Exchange,
  results: JsonPath | undefined,
  options: JudgeOptions,
): Answer[] {
  const whole = wholeReply(exchange, options);
  const path = results ?? (/^\s*\[/.test(whole?.json ?? '') ? WHOLE_REPLY : undefined);
  if (!path || !whole || exchange.fault || !isWanted(whole.status, options)) {
    const answer = judge(entries, method, exchange, whole, options);
    const { error } = answer;
    if (!error || entries.length < 2) return [answer];
    return [{ ...answer, error: { ...error, message: `in a pack of ${entries.length}: ${error.message}` } }];
  }
  const elements = elementsOf(whole, path);
  if (elements.length === entries.length) {
    return entries.map((entry, at) => judge([entry], method, exchange, { ...whole, json: elements[at] }, options));
  }
  const finder = results ? `--batch-results ${results.source} finds` : 'the reply lists';
  const message = whole.truncated
    ? "the pack's reply was cut, so this row's result cannot be found. Raise --max-body, or lower --batch"
    : `${finder} ${counted(elements.length, 'result')} for ${counted(entries.length, 'row')}, so none can be told to be this row's`;
  return [
    judge(entries, method, { ...exchange, fault: { code: 'pack-mismatch', message }, doubtful: true }, whole, options),
  ];
}

/** A path that names the list itself means its elements. */
function elementsOf({ json = '' }: StoredReply, results: JsonPath): string[] {
  const found = results.find(new JsonDocument(json));
  const list = results.singular ? new JsonDocument(found[0] ?? '') : undefined;
  return list && Array.isArray(list.value) ? list.value.flatMap((_, at) => list.jsonAt([at]) ?? []) : found;
}
