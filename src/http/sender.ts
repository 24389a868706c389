import type { Fault, Reply, Request } from '../exchange.js';

/** Where to stream a body instead of keeping it. */
export interface Download {
  readonly path: string;
  /** Keep the bytes as they come, without undoing a `Content-Encoding`. */
  readonly asServed?: boolean;
  wanted(status: number): boolean;
}

export interface SendLimits {
  readonly timeoutMs: number;
  /** A reply is read this far and no further, unless it is being saved. At 0, a success ends with its headers. */
  readonly readLimitBytes: number;
}

export interface SendFault extends Fault {
  /** Trying again cannot help. */
  readonly permanent?: true;
}

/** With both a reply and a fault, the body broke off after the status came. */
export interface SendResult {
  /** Some of the request may have reached the server. */
  readonly sent: boolean;
  readonly reply: Reply | undefined;
  readonly fault: SendFault | undefined;
  /** From a sender that queues requests: it gave this one back untried, which is no attempt. */
  readonly withdrawn?: true;
  /** From a sender that queues requests: how long the exchange itself took. */
  readonly tookMs?: number;
}

export interface Sender {
  /** Makes one attempt, repeats nothing, and never rejects. */
  send(request: Request, limits: SendLimits, download?: Download): Promise<SendResult>;
}
