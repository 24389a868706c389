import { createHash } from 'node:crypto';
import type { SandboxAnswer } from './options.js';
import { RecentMap } from './recent-map.js';

const MOST_STORED_BYTES = 24e6;
const ENTRY_BYTES = 250;

const IN_PROGRESS: SandboxAnswer = {
  status: 409,
  body: { error: 'idempotency_key_in_use', message: 'A request with this idempotency key is still in progress.' },
};
const OTHER_PAYLOAD: SandboxAnswer = {
  status: 422,
  body: { error: 'idempotency_key_reused', message: 'This idempotency key was first used for another request.' },
};

/** Answers that say "not now" leave the key unused. */
function isFinal({ status }: SandboxAnswer): boolean {
  return status < 500 && status !== 408 && status !== 425 && status !== 429;
}

/** Names a key within its caller. The IETF draft quotes a key, and Stripe does not. */
export function replayId(caller: string, key: string): string {
  return createHash('sha256')
    .update(caller + key.replace(/^"(.*)"$/, '$1'))
    .digest('base64url');
}

/** The answers given under idempotency keys. `payload` is a digest of the method, path and body. */
export class Replays {
  readonly #running = new Map<string, string>();
  readonly #finished = new RecentMap<{ payload: string; answer: SandboxAnswer }>(MOST_STORED_BYTES);

  /** What a repeat of this key is told. Undefined if the key is new. */
  repeat(id: string, payload: string): SandboxAnswer | undefined {
    const finished = this.#finished.get(id);
    const firstPayload = finished?.payload ?? this.#running.get(id);
    if (firstPayload === undefined) return undefined;
    if (firstPayload !== payload) return OTHER_PAYLOAD;
    if (!finished) return IN_PROGRESS;
    return { ...finished.answer, headers: { ...finished.answer.headers, 'Idempotent-Replayed': 'true' } };
  }

  async first(id: string, payload: string, work: () => Promise<SandboxAnswer>): Promise<SandboxAnswer> {
    this.#running.set(id, payload);
    try {
      const answer = await work();
      if (isFinal(answer)) this.#finished.set(id, { payload, answer }, ENTRY_BYTES + 2 * JSON.stringify(answer).length);
      return answer;
    } finally {
      this.#running.delete(id);
    }
  }
}
