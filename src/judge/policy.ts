import { itemsOf } from '../reply/items.js';
import type { Content, JsonPath, NamedPath } from '../reply/json-path.js';
import type { Rule } from '../reply/rule.js';
import type { StatusRules } from '../retry/effect.js';

/** The options that say what to make of a reply: the run's, or a step's. */
export interface ReplyOptions extends StatusRules {
  readonly failIf: readonly Rule[];
  readonly throttleIf: readonly Rule[];
  readonly picks: readonly NamedPath[];
  readonly items: JsonPath | undefined;
  readonly includeHeaders: readonly string[];
  readonly maxBodyBytes: number;
  readonly isMaxBodyGiven: boolean;
}

/** What else reads the reply. */
export interface ReplyUses {
  readonly pack?: { readonly results: JsonPath | undefined };
  readonly pages?: { readonly next: JsonPath | string | undefined; readonly lastIf: Rule | 'empty' | undefined };
  readonly until?: Rule;
  readonly sums?: readonly NamedPath[];
  readonly saves?: boolean;
}

/** What the engine must know of those options to assess an attempt. */
export interface ReplyPolicy extends StatusRules {
  readonly throttleIf: readonly Rule[];
  /** What the outcome depends on. */
  readonly needs: 'status' | 'body' | 'json';
  readonly saves: boolean;
  readonly hasPicks: boolean;
  readonly isMaxBodyGiven: boolean;
  /** A reply is read this far, unless it is being saved. At 0, the headers of a success are the answer. */
  readonly readLimitBytes: number;
  /** For a pack: whether a reply holds results. */
  readonly hasResults?: (content: Content, isSuccess: boolean) => boolean;
}

/** A reply is judged on this much, even when less of it is kept. */
const MIN_READ_BYTES = 10e6;

export function replyPolicyOf(options: ReplyOptions, uses: ReplyUses = {}): ReplyPolicy {
  const { accept, retryOn, doubtOn, failIf, throttleIf, picks, items, maxBodyBytes } = options;
  const { pack, pages, until, sums = [], saves = false } = uses;
  const needsJson = pack !== undefined || [...failIf, items, until, pages?.next, pages?.lastIf].some(readsBody);
  const needsBody = saves || pages !== undefined || throttleIf.some(readsBody);
  const isBodyUsed = needsJson || needsBody || [...picks, ...sums].some(readsBody);
  return {
    accept,
    retryOn,
    doubtOn,
    throttleIf,
    needs: needsJson ? 'json' : needsBody ? 'body' : 'status',
    saves,
    hasPicks: picks.length > 0,
    isMaxBodyGiven: options.isMaxBodyGiven,
    readLimitBytes: maxBodyBytes === 0 && !isBodyUsed ? 0 : Math.max(MIN_READ_BYTES, maxBodyBytes),
    hasResults: pack && ((content, isSuccess) => hasResults(pack.results, content, isSuccess)),
  };
}

function readsBody(reader: JsonPath | { readonly path: JsonPath } | string | undefined): boolean {
  return typeof reader === 'object' && ('path' in reader ? reader.path : reader).header === undefined;
}

/** With no path, a success that is a list is the results. An error that is a list is one of errors. */
function hasResults(results: JsonPath | undefined, content: Content, isSuccess: boolean): boolean {
  const list = isSuccess && content.document?.isList ? content.document.children : undefined;
  return Boolean((results ? itemsOf(results, content) : list)?.length);
}
