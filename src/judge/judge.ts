import { type Fault, isRead, isSuccess } from '../exchange.js';
import type { Answer, StoredReply } from '../journal/records.js';
import type { Exchange } from '../scripts/task.js';
import { JsonDocument, type JsonPath, pickJson } from './json-path.js';
import type { BodyRule } from './rule.js';
import { cutReply, serverWords, statusFault, storeReply } from './stored-reply.js';

export interface JudgeOptions {
  readonly accept: ReadonlySet<number>;
  readonly failIf: readonly BodyRule[];
  readonly picks: readonly { readonly name: string; readonly path: JsonPath }[];
  readonly includeHeaders: readonly string[];
  readonly maxBodyBytes: number;
}

export const RULE_CODE = 'fail-if';

export function isWanted(status: number, { accept }: Pick<JudgeOptions, 'accept'>): boolean {
  return isSuccess(status) || status === 304 || accept.has(status);
}

/** Whether a wanted reply means that a change was made. An accepted 404 or 409 does not. */
export function tookChange(method: string, { status }: StoredReply): boolean {
  return !isRead(method) && status < 400;
}

/** The first `--fail-if` that holds. A body that was cut cannot be judged, and passes. */
export function ruleFault(reply: StoredReply, { failIf }: Pick<JudgeOptions, 'failIf'>): Fault | undefined {
  if (failIf.length === 0 || reply.truncated) return undefined;
  const document = new JsonDocument(reply.json ?? '');
  const rule = failIf.find((one) => one.holds(document));
  if (!rule) return undefined;
  const words = serverWords(reply.json, reply.text);
  return { code: RULE_CODE, message: `--fail-if ${rule.source} holds${words ? `: ${words}` : ''}` };
}

/** The reply of an exchange, whole and scrubbed. */
export function wholeReply({ reply, request, finalUrl }: Exchange, options: JudgeOptions): StoredReply | undefined {
  const stored = reply && storeReply(reply, request.secrets, options.includeHeaders);
  return stored && finalUrl !== undefined ? { ...stored, finalUrl } : stored;
}

/** Cuts a reply to `--max-body`, first picking from it what will no longer be there. */
export function keptReply(whole: StoredReply, options: JudgeOptions): StoredReply {
  const kept = cutReply(whole, options.maxBodyBytes);
  if (kept === whole || whole.json === undefined || options.picks.length === 0) return kept;
  const document = new JsonDocument(whole.json);
  return {
    ...kept,
    picks: Object.fromEntries(options.picks.map(({ path }) => [path.source, pickJson(path, document)])),
  };
}

/** The outcome of rows that sent `method`. `whole` is their part of the reply. */
export function judge(
  entries: readonly number[],
  method: string,
  exchange: Exchange,
  whole: StoredReply | undefined,
  options: JudgeOptions,
): Answer {
  const { fault, doubtful, applied } = exchange;
  const reply = whole && keptReply(whole, options);
  // An earlier attempt, the one in doubt, is what removed it.
  if (!fault && !applied && doubtful && method === 'DELETE' && whole?.status === 404) {
    return { entries, outcome: 'ok', reply };
  }
  const error = fault ?? (whole && (isWanted(whole.status, options) ? ruleFault(whole, options) : statusFault(whole)));
  if (!error) return { entries, outcome: 'ok', reply };
  const taken = applied || (error.code === RULE_CODE && whole !== undefined && tookChange(method, whole));
  return { entries, outcome: doubtful || applied ? 'unknown' : 'failed', error, reply, applied: taken || undefined };
}
