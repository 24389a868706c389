import type { Clock, Random } from '../clock.js';
import { defaultEffect, type Fault, type Request } from '../exchange.js';
import type { Journal } from '../journal/journal.js';
import type { Answer } from '../journal/records.js';
import { isWanted, type Judged, judge } from '../judge/judge.js';
import type { ReplyOptions, ReplyPolicy } from '../judge/policy.js';
import { JsonDocument } from '../reply/json-document.js';
import { bodyOf } from '../reply/reply-body.js';
import type { Envelope, PreparedRow } from '../request/prepared-row.js';
import { type Backoff, backoffMs } from '../retry/backoff.js';
import { isJson } from '../text/json-text.js';
import { readElement } from './pack-elements.js';
import { type PairingOptions, pairResults } from './pack-pairing.js';
import { type Exchange, type Fetch, type Hop, mayRepeat, type Script } from './task.js';

/** One row of a pack. */
export interface PackMember {
  readonly row: number;
  readonly entry: number;
  readonly body: string;
}

export interface Packing {
  /** The request for these members, under the key that is theirs now. */
  hopOf(members: readonly PackMember[]): Hop & { readonly policy: ReplyPolicy };
  readonly fetch: Fetch;
  readonly journal: Journal;
  readonly pack: PairingOptions;
  readonly options: ReplyOptions & {
    readonly maxAttempts: number;
    readonly maxWaitMs: number;
    readonly backoff: Backoff;
  };
  readonly clock: Clock;
  readonly random: Random;
  /** The task's own. It takes the answers of the rows that are done while others go again. */
  readonly earlyAnswers: Answer[];
}

export interface PackResult {
  readonly answers: readonly Answer[];
  /** The members of a pack that was rejected whole, to be sent as two. */
  readonly halves?: readonly (readonly PackMember[])[];
}

/** A row's answer. With `waitMs`, it stands only if the row does not go again. */
interface Share {
  readonly answer: Answer;
  readonly waitMs?: number;
}

export function packObjection({ request, ownKey }: PreparedRow): Fault | undefined {
  const problem =
    defaultEffect(request.method) === 'read' || !isJson(request.body ?? '')
      ? 'packs JSON bodies that are sent by POST or its like, and this row has none. Give it one, or send it in a run of its own'
      : ownKey !== undefined &&
        'sends many rows under one key, and this row has its own. Drop it, and pass --idempotent';
  return problem ? { code: 'not-packable', message: `--batch ${problem}` } : undefined;
}

export function packRequest(
  first: Request,
  rows: readonly PreparedRow[],
  { before, after, secrets }: Envelope,
): Request {
  const body = `${before}[${rows.map(({ request }) => request.body).join(',')}]${after}`;
  return { ...first, body, secrets: [...new Set([...secrets, ...rows.flatMap(({ request }) => request.secrets)])] };
}

/** Sends a pack, and then the rows that its results turn away, in a new one each time. */
export function* sendPack(all: readonly PackMember[], packing: Packing): Script<PackResult> {
  const { fetch, journal, options, clock, random } = packing;
  let members = all;
  let notBeforeMs: number | undefined;
  /** The tries since the last in which a row got through, that one included. */
  let tries = 0;
  let waitMs = 0;
  for (;;) {
    const hop = packing.hopOf(members);
    const exchange = yield* fetch({ ...hop, notBeforeMs });
    if (shouldSplit(hop, exchange, options)) {
      const half = Math.ceil(members.length / 2);
      return { answers: [], halves: [members.slice(0, half), members.slice(half)] };
    }
    const shares = sharesOf(members, hop, exchange, packing);
    if (!shares) return { answers: [wholeAnswer(hop, exchange, options)] };
    const refused = members.filter((_, at) => shares[at]?.waitMs !== undefined);
    // Or else a server that honours keys would answer the same rows with the refusal that it stored.
    if (refused.length > 0) journal.append({ type: 'renew', entries: refused.map(({ entry }) => entry) });

    tries = refused.length < members.length ? 1 : tries + 1;
    const namedMs = shares.reduce((longest, share) => Math.max(longest, share.waitMs ?? 0), 0);
    if (refused.length === 0 || tries >= options.maxAttempts || namedMs > options.maxWaitMs) {
      return { answers: shares.map(({ answer }) => answer) };
    }
    for (const share of shares) if (share.waitMs === undefined) packing.earlyAnswers.push(share.answer);
    waitMs = namedMs || backoffMs(options.backoff, tries, waitMs, random);
    notBeforeMs = clock.nowMs() + waitMs;
    members = refused;
  }
}

/** Whether to try the halves of a rejected pack. One in doubt may be repeated only whole. */
function shouldSplit(
  hop: Hop,
  { reply, fault, doubtful, applied, assessment }: Exchange & Judged,
  options: ReplyOptions,
): boolean {
  if (!reply || fault || doubtful || applied || assessment?.acted !== 'none') return false;
  if (hop.entries.length < 2 || isWanted(reply.status, options)) return false;
  // A 413 is refused unread. After the others, some rows of the pack may have been carried out.
  return reply.status === 413 || (mayRepeat(hop) && (reply.status === 400 || reply.status === 422));
}

function wholeAnswer(hop: Hop, exchange: Exchange, options: ReplyOptions): Answer {
  const answer = judge(hop, exchange, options);
  const { error, entries } = answer;
  if (!error || entries.length < 2) return answer;
  return { ...answer, error: { ...error, message: `in a pack of ${entries.length}: ${error.message}` } };
}

/** Judges each row by its own result. Nothing if the reply has only one answer for them all. */
function sharesOf(
  members: readonly PackMember[],
  hop: ReturnType<Packing['hopOf']>,
  exchange: Exchange & Judged,
  { pack, options, clock }: Packing,
): Share[] | undefined {
  const { reply, request } = exchange;
  if (!reply || exchange.fault || exchange.assessment?.fault || !isWanted(reply.status, options)) return undefined;
  const items = members.map(({ body }) => new JsonDocument(body));
  const { effect } = hop.request;
  // A new pack has a new key, so only what needs none can go again while it may have been done.
  const needsProof = effect === 'create';
  return pairResults(items, bodyOf(reply), pack)?.map((result, at): Share => {
    const asker = { entries: hop.entries.slice(at, at + 1), request: hop.request };
    if (!(result instanceof JsonDocument)) {
      const outcome = effect === 'read' ? 'failed' : 'unknown';
      // The reply is kept once, with the first row, and not with each.
      const stored = at === 0 ? judge(asker, exchange, options).reply : { status: reply.status };
      return { answer: { entries: asker.entries, outcome, error: result, reply: stored } };
    }
    const element = readElement(result, { ...request, body: members[at]?.body }, reply, hop.policy, clock.wallMs());
    const { kind, acted, fault, signals } = element.assessment;
    const isFinal = kind === 'answered';
    const doubtful = needsProof && (exchange.doubtful || acted === 'maybe');
    const own = { ...exchange, ...element, fault: isFinal ? undefined : fault, doubtful, applied: undefined };
    const answer = judge(asker, own, options);
    if (answer.outcome === 'ok') return { answer };
    // A pack that was submitted and then polled is never submitted again, not even in part.
    if (exchange.applied) return { answer: { ...answer, applied: true } };
    const goesAgain = !isFinal && kind !== 'out-of-credit' && !doubtful;
    return { answer, waitMs: goesAgain ? (signals?.retryAfterMs ?? 0) : undefined };
  });
}
