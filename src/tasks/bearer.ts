import type { Request } from '../exchange.js';
import { echoForms } from '../request/secrets.js';
import { withHeaders } from './keys.js';
import type { Fetch } from './task.js';

/** The token that `--auth-command` prints, renewed once for each wave of 401s. */
export class BearerTokens {
  readonly #mint: () => Promise<string | undefined>;
  #token: string;
  #secrets: readonly string[];
  #generation = 0;
  #renewal: Promise<void> | undefined;
  /** A new token that has never worked will not be bettered by another. */
  #worthRenewing = true;

  /** `mint` gives nothing if it fails. */
  constructor(first: string, mint: () => Promise<string | undefined>) {
    this.#mint = mint;
    this.#token = first;
    this.#secrets = echoForms([first]);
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
        return { ...withHeaders(request, { authorization: `Bearer ${tokens.#token}` }), secrets };
      };
      let exchange = yield* fetch({ ...hop, sign });
      const ready = exchange.reply?.status === 401 && !exchange.fault ? tokens.#newerThan(used) : undefined;
      if (ready) exchange = yield* fetch({ ...hop, sign, ready, follows: undefined });
      if (exchange.reply && exchange.reply.status !== 401 && used === tokens.#generation) tokens.#worthRenewing = true;
      return exchange;
    };
  }

  #newerThan(generation: number): Promise<void> | undefined {
    if (this.#renewal) return this.#renewal;
    if (generation < this.#generation) return Promise.resolve();
    if (!this.#worthRenewing) return undefined;
    this.#renewal = this.#mint().then((token = this.#token) => {
      this.#token = token;
      this.#secrets = echoForms([token]);
      this.#generation += 1;
      this.#worthRenewing = false;
      this.#renewal = undefined;
    });
    return this.#renewal;
  }
}
