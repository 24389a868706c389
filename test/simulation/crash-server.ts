import type { Request } from '../../src/exchange.js';
import type { SimulatedReply } from '../support/simulated-run.js';
import type { VirtualClock } from '../support/virtual-clock.js';

export const PAGES = 4;
/** An hour more than ratebatch assumes. */
const KEY_MEMORY_MS = 25 * 3600_000;

/** An API that pays refunds and lists pages, and that fails before, during and after its work. */
export class UnreliableApi {
  /** How often each refund has been paid. */
  readonly paid = new Map<number, number>();
  troubleShare = 0;
  inFlight = 0;
  readonly #keys = new Map<string, { atMs: number; reply?: SimulatedReply }>();

  constructor(
    readonly clock: VirtualClock,
    readonly random,
    readonly honoursKeys: boolean,
  ) {}

  async serve(request: Request): Promise<SimulatedReply> {
    const { random, clock } = this;
    const isTroubled = () => random.chance(this.troubleShare);
    this.inFlight += 1;
    try {
      await clock.sleep(random.between(1, 20));
      const throttle = { status: 429, headers: { 'retry-after': 1 } };
      if (isTroubled()) return random.pick(['unsent', 'lost', throttle, { status: 502 }, { status: 408 }]);
      const work = request.method === 'GET' ? this.#page(request) : this.#payOnce(request);
      // The connection may break while the work goes on.
      if (isTroubled()) return random.pick(['lost', { status: 504 }]);
      const reply = await work;
      await clock.sleep(random.between(1, 20));
      return isTroubled() ? random.pick(['lost', { status: 500 }]) : reply;
    } finally {
      this.inFlight -= 1;
    }
  }

  async quiet() {
    while (this.inFlight > 0) await this.clock.sleep(10);
  }

  #page({ path }: Request): SimulatedReply {
    const [list, page = '1'] = path.split('?page=');
    const headers = Number(page) < PAGES ? { link: `<${list}?page=${Number(page) + 1}>; rel="next"` } : {};
    return { headers, body: { list, page: Number(page) } };
  }

  async #payOnce({ headers, body }: Request): Promise<SimulatedReply> {
    const key = headers['idempotency-key'];
    const earlier = this.honoursKeys ? this.#keys.get(key) : undefined;
    if (earlier && this.clock.nowMs() - earlier.atMs < KEY_MEMORY_MS) {
      return earlier.reply ?? { status: 409, body: { error: { code: 'idempotency_key_in_use' } } };
    }
    const memory: { atMs: number; reply?: SimulatedReply } = { atMs: this.clock.nowMs() };
    this.#keys.set(key, memory);
    this.inFlight += 1;
    await this.clock.sleep(this.random.chance(0.1) ? 2000 : 5);
    this.inFlight -= 1;
    memory.reply = this.#pay(JSON.parse(body));
    return memory.reply;
  }

  #pay(sent): SimulatedReply {
    const refunds = [sent].flat();
    if (refunds.length > 3) return { status: 413 };
    if (refunds.some(({ amount }) => amount < 0)) return { status: 422 };
    for (const { refund } of refunds) this.paid.set(refund, (this.paid.get(refund) ?? 0) + 1);
    return { status: 201, body: sent };
  }
}
