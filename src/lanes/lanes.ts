import type { Request } from '../exchange.js';
import type { Backlog, Lane } from '../pacing/pacer.js';
import { partitionOf } from '../signals/partition.js';
import { digest } from '../text/digest.js';
import { RouteShapes, roughShape } from './routes.js';

export interface Workload extends Backlog {
  inFlight: number;
}

/** The lanes that one dead token or empty balance would stop. */
export interface Account {
  readonly backlog: Workload;
  readonly lanes: WorkLane[];
}

/** An origin, and how much of the batch is its. */
export interface Site extends Account {
  readonly shapes: RouteShapes;
  /** Over all invocations. */
  okRows: number;
}

export interface WorkLane extends Lane {
  /** Its place in `Lanes.all`. */
  readonly index: number;
  /** Its requests may be repeated when in doubt. */
  readonly repeatable: boolean;
  readonly site: Site;
  /** Its credential's lanes or, under `--quota-key`, its site's. */
  readonly account: Account;
  readonly backlog: Workload;
  readonly scopeBacklog: Workload;
}

/** What the config file says of the requests that match a pattern. */
export interface RouteRule {
  readonly name: string;
  readonly cost: number | undefined;
  readonly concurrency: number | undefined;
  matches(method: string, path: string): boolean;
}

/** What decides a request's lane, beside the request itself. */
export interface Traits {
  readonly quotaKey?: string | undefined;
  /** A digest, or empty. */
  readonly credential: string;
  readonly model: string;
  readonly idempotent: boolean;
}

/** All that makes a lane. Until the whole file has been seen, its `shape` may yet be merged with others. */
interface LaneSpec {
  readonly origin: string;
  readonly host: string;
  readonly method: string;
  readonly shape: string;
  readonly partition: string | undefined;
  readonly quotaKey: string | undefined;
  readonly credential: string;
  readonly model: string;
  readonly repeatable: boolean;
  readonly rule: RouteRule | undefined;
  rows: number;
}

/** Whose quotas a request draws on. Processes that share a budget find each other by it. */
export function scopeOf(origin: string, { quotaKey, credential }: Pick<Traits, 'quotaKey' | 'credential'>): string {
  const hex = digest(quotaKey === undefined ? `origin ${origin} ${credential}` : `key ${quotaKey}`);
  // A slice would keep the whole digest alive.
  return Buffer.from(hex, 'hex').toString('hex', 0, 8);
}

/** Changes the count of work that a lane has yet to send. */
export function addBacklog(lane: WorkLane, sign: 1 | -1, cost: number, tokens: number): void {
  addTo(lane.backlog, sign, cost, tokens);
  addTo(lane.scopeBacklog, sign, cost, tokens);
  addTo(lane.site.backlog, sign, cost, tokens);
}

export function addInFlight(lane: WorkLane, sign: 1 | -1): void {
  lane.backlog.inFlight += sign;
  lane.scopeBacklog.inFlight += sign;
  lane.site.backlog.inFlight += sign;
}

/** Requests that are waiting or in flight. */
export function requestsLeft({ requests, inFlight }: Workload): number {
  return requests + inFlight;
}

/** Sorts requests into lanes. Which path segments are values shows only once all are seen, so rows get drafts first. */
export class Lanes {
  readonly all: WorkLane[] = [];
  readonly #rules: readonly RouteRule[];
  readonly #sites = new Map<string, Site>();
  readonly #scopes = new Map<string, Account>();
  /** The lanes of scopes that have several. One that has a single lane, as each of a million keys may, needs no key. */
  readonly #byKey = new Map<string, WorkLane>();
  readonly #routes = new Map<string, string>();
  readonly #draftNumbers = new Map<string, number>();
  #drafts: LaneSpec[] = [];
  #last = { origin: '', rough: '', shape: '' };
  #lastDraftNumber = 0;

  constructor(rules: readonly RouteRule[]) {
    this.#rules = rules;
  }

  ruleFor({ method, path }: Request): RouteRule | undefined {
    return this.#rules.find((rule) => rule.matches(method, path));
  }

  /** Returns the number of the request's draft. */
  draft(request: Request, traits: Traits, rule: RouteRule | undefined): number {
    const { origin } = request;
    const rough = roughShape(request.shownPath);
    if (rough !== this.#last.rough || origin !== this.#last.origin) {
      this.#last = { origin, rough, shape: this.#siteOf(origin).shapes.provisional(rough) };
    }
    const spec = specOf(request, traits, rule, this.#last.shape);
    const last = this.#drafts[this.#lastDraftNumber];
    if (!last || !isAlike(last, spec)) {
      const key = keyOf(spec);
      this.#lastDraftNumber = this.#draftNumbers.get(key) ?? this.#drafts.push(spec) - 1;
      this.#draftNumbers.set(key, this.#lastDraftNumber);
    }
    (this.#drafts[this.#lastDraftNumber] ?? spec).rows += 1;
    return this.#lastDraftNumber;
  }

  /** Returns the lane of each draft. */
  settle(): WorkLane[] {
    this.#draftNumbers.clear();
    const counts = new Map<string, Map<string, number>>();
    for (const { origin, shape, rows } of this.#drafts) {
      const ofOrigin = counts.get(origin) ?? new Map<string, number>();
      counts.set(origin, ofOrigin.set(shape, (ofOrigin.get(shape) ?? 0) + rows));
    }
    for (const [origin, ofOrigin] of counts) this.#siteOf(origin).shapes.settle(ofOrigin);
    return this.#drafts.splice(0).map((spec) => this.#laneOf(spec));
  }

  /** For a request that the file did not hold, such as a redirect's. */
  laneFor(request: Request, traits: Traits): WorkLane {
    return this.#laneOf(specOf(request, traits, this.ruleFor(request), roughShape(request.shownPath)));
  }

  #laneOf(spec: LaneSpec): WorkLane {
    const { origin, rule } = spec;
    const site = this.#siteOf(origin);
    const scope = scopeOf(origin, spec);
    const ofScope = this.#scopes.get(scope);
    const backlog = ofScope?.backlog ?? noWork();
    const keyed = spec.quotaKey !== undefined;
    const account = ofScope ?? { backlog, lanes: [] };
    const lane: WorkLane = {
      index: this.all.length,
      origin,
      host: spec.host,
      scope,
      keyed,
      route: this.#shared(`${spec.method} ${site.shapes.final(spec.shape)}`),
      model: spec.model,
      partition: spec.partition,
      cap: rule?.concurrency ? { name: rule.name, concurrency: rule.concurrency } : undefined,
      repeatable: spec.repeatable,
      site,
      account: keyed ? site : account,
      backlog: noWork(),
      scopeBacklog: backlog,
    };
    const [first] = account.lanes;
    if (first) {
      const key = keyOfLane(lane);
      const known = key === keyOfLane(first) ? first : this.#byKey.get(key);
      if (known) return known;
      this.#byKey.set(key, lane);
      account.lanes.push(lane);
    } else {
      this.#scopes.set(scope, Object.assign(account, { lanes: [lane] }));
    }
    this.all.push(lane);
    site.lanes.push(lane);
    return lane;
  }

  /** One copy of a route's name serves all its lanes. */
  #shared(route: string): string {
    if (!this.#routes.has(route)) this.#routes.set(route, route);
    return this.#routes.get(route) ?? route;
  }

  #siteOf(origin: string): Site {
    let site = this.#sites.get(origin);
    if (!site) {
      site = { backlog: noWork(), lanes: [], shapes: new RouteShapes(), okRows: 0 };
      this.#sites.set(origin, site);
    }
    return site;
  }
}

function specOf(request: Request, traits: Traits, rule: RouteRule | undefined, shape: string): LaneSpec {
  const { origin, shownOrigin: host, method, effect } = request;
  const { quotaKey, credential, model } = traits;
  const repeatable = traits.idempotent || effect !== 'create';
  const partition = partitionOf(request.path);
  return { origin, host, method, shape, partition, quotaKey, credential, model, repeatable, rule, rows: 0 };
}

/** Most rows are like the one before, and this is far cheaper than their keys. */
function isAlike(a: LaneSpec, b: LaneSpec): boolean {
  const isSameRoute = a.origin === b.origin && a.method === b.method && a.shape === b.shape && a.rule === b.rule;
  const isSameOwner = a.quotaKey === b.quotaKey && a.credential === b.credential && a.partition === b.partition;
  return isSameRoute && isSameOwner && a.model === b.model && a.repeatable === b.repeatable;
}

function keyOf({ origin, method, shape, partition, quotaKey, credential, model, repeatable, rule }: LaneSpec): string {
  const owner = quotaKey === undefined ? credential : `=${quotaKey}`;
  return [origin, method, shape, partition, owner, model, repeatable, rule?.name].join('\0');
}

function keyOfLane({ scope, origin, route, partition, model, repeatable, cap }: WorkLane): string {
  return [scope, origin, route, partition, model, repeatable, cap?.name].join('\0');
}

function addTo(backlog: Backlog, sign: 1 | -1, cost: number, tokens: number): void {
  backlog.requests += sign;
  backlog.cost += sign * cost;
  backlog.tokens += sign * tokens;
}

function noWork(): Workload {
  return { requests: 0, cost: 0, tokens: 0, inFlight: 0 };
}
