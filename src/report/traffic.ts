import type { Ledger } from '../journal/ledger.js';
import type { AttemptRecord, Holder, JournalRecord, Savings } from '../journal/records.js';
import type { Counts, HostTraffic, Requests, RouteTraffic, SavingsReport } from './report.js';

/** Stands for the hosts or routes that came after the last one there was room for. */
export const OTHERS = '(others)';
const TOLERABLE_THROTTLED_SHARE = 0.01;
const NO_REPLY = 0;

export type AttemptClass = 'ok' | 'throttled' | 'errors';

export function classOf({ throttled, status }: AttemptRecord): AttemptClass {
  if (throttled) return 'throttled';
  return status === undefined || status >= 400 ? 'errors' : 'ok';
}

/** The running totals that the report and the metrics share. Their size is bounded, whatever the URLs. */
export class Traffic {
  readonly heldMs: Partial<Record<Holder, number>> = {};
  readonly notices = new Map<string, { count: number; message: string }>();
  readonly #hosts = new Map<string, Map<string, Counts>>();
  readonly #statuses = new Map<number, number>();
  readonly #savings = { cache: 0, revalidated: 0, dedupe: 0, batch: 0, cacheMiss: 0 };
  readonly #maxHosts: number;
  #routesLeft: number;
  #retried = 0;
  #unsent = 0;
  #busyMs = 0;

  constructor(room: { readonly hosts: number; readonly routes: number }) {
    this.#maxHosts = room.hosts;
    this.#routesLeft = room.routes;
  }

  take(record: JournalRecord, ledger: Ledger): void {
    if (record.type === 'attempt') {
      const [entry] = record.entries;
      const repeats =
        record.retry !== undefined || (!record.follows && entry !== undefined && ledger.attemptsOf(entry) > 1);
      if (record.unsent) this.#unsent += 1;
      else this.#count(record, repeats);
    }
    if (record.type === 'attempt' || record.type === 'answers') {
      if (record.thrift) addUp<keyof Savings>(this.#savings, record.thrift);
    } else if (record.type === 'sample') {
      addUp(this.heldMs, record.heldMs);
      this.#busyMs += (record.busy ?? 0) * (record.heldMs.concurrency ?? 0);
    } else if (record.type === 'notice') {
      const count = (this.notices.get(record.code)?.count ?? 0) + 1;
      this.notices.set(record.code, { count, message: record.message });
    }
  }

  /** Of the time for which every slot was taken, the share for which this process was at work. */
  get busyShare(): number {
    return this.#busyMs / Math.max(1, this.heldMs.concurrency ?? 0);
  }

  requests(): Requests {
    const { sent, throttled, ...rest } = sum([...this.#hosts.values()].flatMap((routes) => [...routes.values()]));
    const throttledShare = sent === 0 ? 0 : throttled / sent;
    return {
      sent,
      retried: this.#retried,
      throttled,
      throttledShare,
      throttledTooOften: throttledShare > TOLERABLE_THROTTLED_SHARE,
      unsent: this.#unsent,
      ...rest,
      byStatus: Object.fromEntries([...this.#statuses].map(([status, count]) => [status || 'none', count])),
    };
  }

  hosts(): HostTraffic[] {
    return [...this.#hosts].map(([host, routes]) => ({ host, ...sum(routes.values()) })).sort(busiestFirst);
  }

  routes(): RouteTraffic[] {
    return [...this.#hosts]
      .flatMap(([host, routes]) => [...routes].map(([route, counts]) => ({ host, route, ...counts })))
      .sort(busiestFirst);
  }

  savings(): SavingsReport {
    const { cacheMiss, ...saved } = this.#savings;
    const hits = saved.cache + saved.revalidated;
    const cacheLookups = hits + cacheMiss;
    const cacheHitRate = cacheLookups === 0 ? null : hits / cacheLookups;
    return { total: saved.cache + saved.dedupe + saved.batch, ...saved, cacheLookups, cacheHitRate };
  }

  #count(record: AttemptRecord, repeats: boolean): void {
    const counts = this.#countsFor(record.host, record.route);
    const result = classOf(record);
    const status = record.status ?? NO_REPLY;
    counts.sent += 1;
    counts.cost += record.cost ?? 1;
    counts.tokens += record.tokens ?? 0;
    if (result !== 'ok') counts[result] += 1;
    if (repeats) this.#retried += 1;
    this.#statuses.set(status, (this.#statuses.get(status) ?? 0) + 1);
  }

  #countsFor(host: string, route: string): Counts {
    let routes = this.#hosts.get(host);
    if (!routes) {
      if (host !== OTHERS && this.#hosts.size >= this.#maxHosts) return this.#countsFor(OTHERS, OTHERS);
      routes = new Map();
      this.#hosts.set(host, routes);
    }
    let counts = routes.get(route);
    if (!counts) {
      if (route !== OTHERS && this.#routesLeft <= 0) return this.#countsFor(host, OTHERS);
      this.#routesLeft -= 1;
      counts = sum([]);
      routes.set(route, counts);
    }
    return counts;
  }
}

function addUp<Key extends string>(totals: Partial<Record<Key, number>>, more: Partial<Record<Key, number>>): void {
  for (const key in more) totals[key] = (totals[key] ?? 0) + (more[key] ?? 0);
}

function sum(all: Iterable<Counts>): Counts {
  const totals = { sent: 0, throttled: 0, errors: 0, cost: 0, tokens: 0 };
  for (const counts of all) addUp(totals, counts);
  return totals;
}

function busiestFirst(one: Counts, other: Counts): number {
  return other.sent - one.sent;
}
