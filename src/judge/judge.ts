import { type Effect, type Fault, isSuccess, type Reply, type Request } from '../exchange.js';
import type { Answer, StoredReply } from '../journal/records.js';
import { errorIn } from '../reply/body-error.js';
import { itemsOf, listEndIn, listIn, shortListWarning } from '../reply/items.js';
import type { Content } from '../reply/json-path.js';
import { bodyOf, replyWith } from '../reply/reply-body.js';
import { jsonWords, statusFault, wordsOf } from '../reply/server-words.js';
import type { Assessment } from './assess.js';
import type { ReplyOptions } from './policy.js';
import { problemFault } from './problems.js';
import { contentOf, storeReply } from './stored-reply.js';

export const RULE_CODE = 'fail-if';

/** Whose answer is wanted, and what they sent first. A `Hop` will do. */
export interface Requester {
  readonly entries: readonly number[];
  readonly request: Pick<Request, 'method' | 'effect'>;
}

/** What came of their request. An `Exchange` will do. */
export interface Judged {
  readonly request: Pick<Request, 'secrets'>;
  readonly reply: Reply | undefined;
  readonly fault: Fault | undefined;
  /** Absent when nothing was sent, as for a reply from the cache. */
  readonly assessment?: Assessment;
  readonly doubtful: boolean;
  readonly applied?: true;
  readonly finalUrl?: string;
}

export function isWanted(status: number, { accept }: Pick<ReplyOptions, 'accept'>): boolean {
  return isSuccess(status) || status === 304 || accept.has(status);
}

/** The outcome of the rows that one exchange answers in full. Rules see the reply as it came. */
export function judge(asker: Requester, exchange: Judged, options: ReplyOptions): Answer {
  const answer = judgePage(asker, exchange, options);
  if (!options.items || !exchange.reply || answer.error) return answer;
  const body = bodyOf(exchange.reply);
  const short = shortListWarning(listIn(body, options.items)?.length ?? 0, listEndIn(body));
  return short.length === 0 ? answer : { ...answer, warnings: [...(answer.warnings ?? []), ...short] };
}

/** The same for one page, which need not have all of its list. */
export function judgePage({ entries, request }: Requester, exchange: Judged, options: ReplyOptions): Answer {
  const { assessment, doubtful, applied, finalUrl } = exchange;
  const stored = exchange.reply && storeReply(exchange.reply, exchange.request.secrets, options);
  const reply = stored && finalUrl !== undefined ? { ...stored, finalUrl } : stored;
  const error = exchange.fault ?? (exchange.reply && replyFault(exchange.reply, exchange, options));
  // An earlier attempt, the one in doubt, is what removed it.
  const isGone = doubtful && !applied && request.method === 'DELETE' && !exchange.fault && reply?.status === 404;
  if (!error || isGone) {
    const warning = assessment?.warning;
    return { entries, outcome: 'ok', reply, warnings: warning === undefined ? undefined : [warning] };
  }
  if (request.effect === 'read') return { entries, outcome: 'failed', error, reply };

  const acted = exchange.fault ? undefined : assessment?.acted;
  // When the write is done and its result cannot be fetched, only the user's own rule can say that it failed.
  const isUnknown = doubtful || acted === 'maybe' || (applied && error.code !== RULE_CODE);
  const isTaken = applied ? error.code !== 'login-page' : acted === 'done';
  return { entries, outcome: isUnknown ? 'unknown' : 'failed', error, reply, applied: isTaken || undefined };
}

/**
 * What the rules make of a wanted reply that an earlier invocation stored. A body that was cut passes. A row that was
 * `ok` fails only by `--fail-if`, while one that had failed does not become `ok` over a body that says it failed.
 */
export function judgeStored(
  stored: StoredReply,
  effect: Effect,
  options: Pick<ReplyOptions, 'failIf' | 'accept'>,
  wasFailed = false,
): Pick<Answer, 'error' | 'applied'> {
  const { status } = stored;
  const content = contentOf(stored);
  let error = ruleFault(content, [], options);
  if (!error && wasFailed && content.document && isSuccess(status) && !options.accept.has(status)) {
    const body = bodyOf(replyWith(content.document, status, {}));
    const found = errorIn(body, () => false);
    if (found && found.kind !== 'beside')
      error = problemFault('error-in-body', { status, body, error: found, secrets: [] });
  }
  // An accepted 404 or 409 made no change.
  return { error, applied: (error && effect !== 'read' && status < 400) || undefined };
}

/** Why a reply that is the server's final word does not make its row `ok`. */
export function replyFault(
  reply: Reply,
  { request, assessment }: Pick<Judged, 'request' | 'assessment'>,
  options: ReplyOptions,
): Fault | undefined {
  const { secrets } = request;
  const fault = assessment?.fault;
  if (fault && fault.code !== 'error-in-body') return fault;
  if (!isWanted(reply.status, options)) return statusFault(reply, secrets);
  return ruleFault(bodyOf(reply), secrets, options) ?? fault ?? itemsFault(reply, secrets, options);
}

function ruleFault(
  content: Content,
  secrets: readonly string[],
  { failIf }: Pick<ReplyOptions, 'failIf'>,
): Fault | undefined {
  const rule = failIf.find((one) => one.holds(content));
  if (!rule) return undefined;
  const words = content.document ? jsonWords(content.document, secrets) : '';
  return { code: RULE_CODE, message: `--fail-if ${rule.source} holds${words && `: ${words}`}` };
}

/** A 204, or a status that is only accepted, has no items. */
function itemsFault(reply: Reply, secrets: readonly string[], { items }: ReplyOptions): Fault | undefined {
  if (!items || !isSuccess(reply.status) || reply.status === 204 || itemsOf(items, bodyOf(reply))) return undefined;
  const words = wordsOf(bodyOf(reply), secrets) || 'an empty reply';
  return { code: 'no-items', message: `--items ${items.source} finds no list in ${words}` };
}
