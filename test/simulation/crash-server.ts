import type { Request } from '../../src/exchange.js';
import type { VirtualClock } from '../support/virtual-clock.js';
import { ELEMENT_MISHAPS, LOGIN_PAGE, MISHAPS, type Mishap, type Reply } from './crash-replies.js';

export const PAGES = 4;
/** An hour more than ratebatch assumes. */
const KEY_MEMORY_MS = 25 * 3600_000;
const SLOW_WORK_MS = 2000;
const MAX_SEARCH_LAG_MS = 5000;

export const SEARCHES = [
  'works',
  'works',
  'works',
  'lists all',
  'lists a page',
  'finds nothing',
  'fails',
  'is flaky',
] as const;

export interface Manners {
  readonly honoursKeys?: boolean;
  /** It answers a write with 202, and tells how the job stands by the status or in the body. */
  readonly jobs?: 'by status' | 'in the body';
  /** The client has a rule or a pack that needs JSON. */
  readonly needsJson?: boolean;
}

type Success = Exclude<Reply, string>;

/** An API that pays refunds, takes notes on them and lists pages, and that fails before, during and after its work. */
export class UnreliableApi {
  /** All that was ever done. */
  readonly records: { kind: 'refund' | 'note'; refund: number; id: string; parent?: string; shownMs: number }[] = [];
  readonly met = new Set<string>();
  troubleShare = 0;
  search: (typeof SEARCHES)[number] = 'works';
  /** The running invocation has been given a success in JSON. */
  hasSpokenJson = false;
  /** A search has shown records that were not asked for. */
  hasMisled = false;
  inFlight = 0;
  readonly #keys = new Map<string, { atMs: number; reply?: Success }>();
  readonly #jobs = new Map<string, { endsMs: number; body: object }>();

  constructor(
    readonly clock: VirtualClock,
    readonly random,
    readonly manners: Manners,
    readonly mishaps = MISHAPS,
  ) {}

  recordsOf(kind: string, refund: number) {
    return this.records.filter((record) => record.kind === kind && record.refund === refund);
  }

  async serve(request: Request): Promise<Reply> {
    const { random, clock } = this;
    const { pathname } = new URL(request.origin + request.path);
    if (pathname === '/login') return LOGIN_PAGE;
    const mishap = pathname === '/search' && this.search !== 'is flaky' ? undefined : this.#drawMishap();
    this.inFlight += 1;
    try {
      await clock.sleep(random.between(1, 20));
      const acts = !mishap || mishap.acted === 'yes' || (mishap.acted === 'either' && random.chance(0.6));
      const work = acts ? (request.method === 'GET' ? this.#read(request) : this.#writeOnce(request)) : undefined;
      // The connection may break while the work goes on.
      const own = mishap?.acted === 'either' && random.chance(0.5) ? undefined : await work;
      const isReplaced = mishap && (mishap.acted !== 'yes' || own.status < 300);
      const reply = isReplaced ? mishap.reply(own) : own;
      if (isReplaced && request.method !== 'GET') this.met.add(mishap.name);
      await clock.sleep(typeof reply === 'object' && reply.delayMs ? reply.delayMs : random.between(1, 20));
      this.hasSpokenJson ||= !mishap && own.status < 300 && typeof own.body === 'object';
      return reply;
    } finally {
      this.inFlight -= 1;
    }
  }

  async quiet() {
    while (this.inFlight > 0) await this.clock.sleep(10);
  }

  #drawMishap(): Mishap | undefined {
    if (!this.random.chance(this.troubleShare)) return undefined;
    const seenThrough = { 'needs-json': this.manners.needsJson, 'after-json': this.hasSpokenJson };
    return this.random.pick(this.mishaps.filter(({ only }) => !only || seenThrough[only]));
  }

  #read({ origin, path }: Request): Success {
    const { pathname, searchParams } = new URL(origin + path);
    const [, collection, name] = pathname.split('/');
    if (collection === 'search') return this.#search(searchParams.get('kind'), Number(searchParams.get('refund')));
    if (collection === 'rates') return { status: 200, body: { rate: this.random.int(1, 3) } };
    if (collection === 'jobs') {
      const { endsMs, body } = this.#jobs.get(name);
      if (this.clock.nowMs() >= endsMs) return { status: 200, body: { state: 'done', ...body } };
      return { status: this.manners.jobs === 'by status' ? 202 : 200, body: { state: 'running' } };
    }
    const page = Number(searchParams.get('page') ?? 1);
    return {
      status: 200,
      body: { list: Number(name), page, next: page < PAGES ? `${pathname}?page=${page + 1}` : null },
    };
  }

  #search(kind: string, refund: number): Success {
    const all = this.records
      .filter((record) => record.kind === kind && record.shownMs <= this.clock.nowMs())
      .map(({ id, refund }) => ({ id, refund }));
    if (this.search === 'fails') return { status: 500 };
    if (this.search === 'finds nothing') return { status: 200, body: { data: [] } };
    this.hasMisled ||= this.search.startsWith('lists');
    if (this.search === 'lists all') return { status: 200, body: { data: all } };
    if (this.search === 'lists a page')
      return { status: 200, body: { data: all.slice(0, 3), has_more: all.length > 3 } };
    return { status: 200, body: { data: all.filter((record) => record.refund === refund) } };
  }

  async #writeOnce({ path, headers, body }: Request): Promise<Success> {
    const key = headers['idempotency-key'];
    const earlier = this.manners.honoursKeys ? this.#keys.get(key) : undefined;
    if (earlier && this.clock.nowMs() - earlier.atMs < KEY_MEMORY_MS) {
      if (!earlier.reply) return { status: 409, body: { error: { code: 'idempotency_key_in_use' } } };
      return { ...earlier.reply, headers: { ...earlier.reply.headers, 'idempotent-replayed': 'true' } };
    }
    const memory: { atMs: number; reply?: Success } = { atMs: this.clock.nowMs() };
    this.#keys.set(key, memory);
    this.inFlight += 1;
    await this.clock.sleep(this.random.chance(0.1) ? SLOW_WORK_MS : 5);
    this.inFlight -= 1;
    const [, parent] = /^\/refunds\/(.+)\/notes$/.exec(path) ?? [];
    memory.reply = parent ? this.#note(parent, JSON.parse(body)) : this.#pay(JSON.parse(body));
    return memory.reply;
  }

  #note(parent: string, { refund, text }): Success {
    return text === 'bad' ? { status: 422 } : { status: 201, body: this.#record('note', refund, parent) };
  }

  #pay(sent): Success {
    const refunds = [sent].flat();
    if (refunds.length > 3) return { status: 413 };
    if (refunds.some(({ amount }) => amount < 0)) return { status: 422 };
    const body = Array.isArray(sent) ? { results: this.#payEach(sent) } : this.#record('refund', sent.refund);
    if (!this.manners.jobs) return { status: 201, body };
    const id = 'id' in body ? body.id : `pack${this.#jobs.size}`;
    this.#jobs.set(id, { endsMs: this.clock.nowMs() + this.random.pick([0, 3000, 30_000]), body });
    return { status: 202, headers: { location: `/jobs/${id}` }, body: { id } };
  }

  #payEach(refunds: { refund: number }[]) {
    const { random } = this;
    const results = refunds.map(({ refund }) => {
      const mishap = random.chance(this.troubleShare) ? random.pick(ELEMENT_MISHAPS) : undefined;
      if (!mishap) return this.#record('refund', refund);
      this.met.add(mishap.name);
      if (mishap.acted === 'either' && random.chance(0.5)) this.#record('refund', refund);
      return { refund, ...mishap.element };
    });
    if (random.chance(this.troubleShare)) results.reverse();
    return random.chance(this.troubleShare / 2) ? results.slice(1) : results;
  }

  #record(kind: 'refund' | 'note', refund: number, parent?: string) {
    const id = `${kind}_${this.records.length + 1}`;
    const shownMs = this.clock.nowMs() + this.random.pick([0, this.random.between(0, MAX_SEARCH_LAG_MS)]);
    this.records.push({ kind, refund, id, parent, shownMs });
    return { id, refund };
  }
}
