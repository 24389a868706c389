import type { Headers } from '../exchange.js';
import type { Quota } from './signals.js';

/** What the headers of one family have said so far. */
export type Draft = { -readonly [Field in keyof Quota]?: Quota[Field] } & {
  used?: number | null;
  /** A refill of `fillCount` each `intervalMs`; an interval alone is a window. */
  fillCount?: number | null;
  intervalMs?: number;
};

/** One reply's headers, as they are being read. */
export interface Sheet {
  readonly headers: Headers;
  readonly serverNowMs: number;
  /** The draft of the quota that a family of headers describes. */
  draft(family: string): Draft;
  /** Windows that are stated apart from any counter. Each belongs to the counter with its limit, if there is one. */
  readonly policies: Draft[];
  resource: string | undefined;
}
