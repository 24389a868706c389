import type { Clock } from '../clock.js';
import type { Request } from '../exchange.js';
import { withHeader } from '../exchange.js';
import { secretsOf } from '../secrets/credentials.js';
import type { Fetch } from './task.js';

/** A token this old may have run out while its rows waited for a quota, without ever having worked. */
const MAY_HAVE_EXPIRED_MS = 60_000;
const MAX_REPEATS = 3;

/** The token that `--auth-command` prints, renewed once for each wave of 401s. */
export class BearerTokens {
  readonly #mint: () => Promise<string | undefined>;
  readonly #clock: Clock;
  #token: string;
  #secrets: readonly string[];
  #mintedMs: number;
  #generation = 0;
  #renewal: Promise<void> | undefined;
  /** A new token that has never worked will not be bettered by another. */
  #worthRenewing = true;

  /** `mint` gives nothing if it fails. */
  constructor(first: string, mint: () => Promise<string | undefined>, clock: Clock) {
    this.#mint = mint;
    this.#clock = clock;
    this.#token = first;
    this.#secrets = secretsOf([first]);
    this.#mintedMs = clock.wallMs();
  }

  get token(): string {
    return this.#token;
  }

  wrap(fetch: Fetch): Fetch {
    const tokens = this;
    return function* (hop) {
      if (hop.foreign || hop.request.headers.authorization !== undefined) return yield* fetch(hop);
      let used = tokens.#generation;
      const sign = (request: Request): Request => {
        used = tokens.#generation;
        const secrets = [...request.secrets, ...tokens.#secrets];
        return { ...withHeader(request, 'authorization', `Bearer ${tokens.#token}`), secrets };
      };
      const token = { sign, renew: () => tokens.#renewal ?? tokens.#renew() };
      let exchange = yield* fetch({ ...hop, token });
      for (let repeats = 0; repeats < MAX_REPEATS && exchange.reply?.status === 401 && !exchange.fault; repeats++) {
        const ready = tokens.#newerThan(used, repeats > 0);
        if (!ready) break;
        exchange = yield* fetch({ ...hop, token, ready, follows: undefined });
      }
      if (exchange.reply && exchange.reply.status !== 401 && used === tokens.#generation) tokens.#worthRenewing = true;
      return exchange;
    };
  }

  /** A row that a renewed token has not helped may be refused for its own sake, and is no cause for another. */
  #newerThan(generation: number, wasRenewed: boolean): Promise<void> | undefined {
    if (this.#renewal) return this.#renewal;
    if (generation < this.#generation) return Promise.resolve();
    const isOld = this.#clock.wallMs() - this.#mintedMs >= MAY_HAVE_EXPIRED_MS;
    if (!isOld && (wasRenewed || !this.#worthRenewing)) return undefined;
    return this.#renew();
  }

  #renew(): Promise<void> {
    this.#renewal = this.#mint().then((token = this.#token) => {
      this.#token = token;
      this.#secrets = secretsOf([token]);
      this.#mintedMs = this.#clock.wallMs();
      this.#generation += 1;
      this.#worthRenewing = false;
      this.#renewal = undefined;
    });
    return this.#renewal;
  }
}
