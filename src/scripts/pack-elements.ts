import { STATUS_CODES } from 'node:http';
import type { Headers, Reply, Request } from '../exchange.js';
import { type Assessment, assess } from '../judge/assess.js';
import type { ReplyPolicy } from '../judge/policy.js';
import { echoesOf, type IsEcho } from '../reply/echoes.js';
import type { JsonDocument } from '../reply/json-document.js';
import { replyWith } from '../reply/reply-body.js';
import { textOfValue } from '../text/json-text.js';

const NONE: ReadonlySet<number> = new Set();
const OK: ReadonlySet<number> = new Set([200]);

/** One row's share of a pack's reply. */
export interface Element {
  readonly reply: Reply;
  readonly assessment: Assessment;
}

/** Assesses a result as if it were the whole reply to `request`, whose body is the row's own. */
export function readElement(
  result: JsonDocument,
  request: Request,
  pack: Reply,
  policy: ReplyPolicy,
  wallMs: number,
): Element {
  const isSent = echoesOf(request);
  const status = statusOf(result, isSent);
  const headers = status === undefined ? {} : headersOf(result);
  // As in Microsoft Graph's batches, where a result is a whole reply.
  const inner = (status !== undefined && result.at('body')) || result;
  // What tells a result's place and status shows no work.
  const isEcho: IsEcho = (name, value) =>
    name === 'index' || (name === 'status' && status !== undefined) || isSent(name, value);
  const throttleIf = policy.throttleIf.map((rule) => ({
    ...rule,
    holds: () => rule.holds({ headers, document: result }),
  }));
  // With no status of its own it counts as a 200, and the pack's status has been through the user's lists already.
  const lists = { accept: policy.accept.has(pack.status) ? OK : NONE, retryOn: NONE, doubtOn: NONE };
  const ownPolicy = { ...policy, ...(status === undefined && lists), throttleIf, hasResults: undefined };
  const assessment = assess(
    { sent: true, reply: replyWith(inner, status ?? 200, headers), fault: undefined },
    { request, policy: ownPolicy, mayRepeat: false, tookMs: 0, wallMs, isEcho },
  );
  return { reply: replyWith(result, status ?? pack.status, { ...pack.headers, ...headers }), assessment };
}

function statusOf(result: JsonDocument, isSent: IsEcho): number | undefined {
  const text = textOfValue(result.at('status')?.text ?? '');
  const isHttp = /^[2-5]\d\d$/.test(text) && (text in STATUS_CODES || text === '529');
  return isHttp && !isSent('status', text) ? Number(text) : undefined;
}

function headersOf(result: JsonDocument): Headers {
  const headers = result.at('headers');
  return Object.fromEntries(
    headers?.names.map((name) => [name.toLowerCase(), textOfValue(headers.at(name)?.text ?? '')]) ?? [],
  );
}
