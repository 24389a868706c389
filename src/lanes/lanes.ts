import { isRepeatable, type Request } from '../exchange.js';
import type { Backlog, Lane } from '../pacing/pacer.js';
import type { PreparedRow } from '../request/prepared-row.js';
import { digest } from '../scripts/keys.js';
import { RouteShapes, roughShape } from './routes.js';

/** An origin, and how much of the batch is its. */
export interface Site {
  readonly backlog: Backlog;
  readonly lanes: WorkLane[];
  readonly shapes: RouteShapes;
  /** Over all invocations. */
  okRows: number;
}

export interface WorkLane extends Lane {
  /** Its place in `Lanes.all`. */
  readonly index: number;
  /** Its requests may be repeated when in doubt. */
  readonly safe: boolean;
  readonly site: Site;
  readonly backlog: Backlog;
  readonly scopeBacklog: Backlog;
}

/** What the config file says of the requests that match a pattern. */
export interface RouteRule {
  readonly name: string;
  readonly cost: number | undefined;
  readonly concurrency: number | undefined;
  matches(method: string, path: string): boolean;
}

/** What decides a request's lane, but for its path. */
export type Traits = Pick<PreparedRow, 'quotaKey' | 'credential' | 'model'> & { readonly idempotent: boolean };

interface Draft {
  readonly request: Pick<Request, 'method' | 'origin' | 'shownOrigin'>;
  readonly traits: Traits;
  readonly rule: RouteRule | undefined;
  readonly shape: string;
  rows: number;
}

/** Whose quotas a request draws on. Processes that share a budget find each other by it. */
export function scopeOf(origin: string, { quotaKey, credential }: Pick<Traits, 'quotaKey' | 'credential'>): string {
  return digest(quotaKey === undefined ? `origin ${origin} ${credential}` : `key ${quotaKey}`).slice(0, 16);
}

/** Changes the count of work that a lane has yet to send. */
export function addBacklog(lane: WorkLane, sign: 1 | -1, cost: number, tokens: number): void {
  for (const backlog of [lane.backlog, lane.scopeBacklog, lane.site.backlog]) {
    backlog.requests += sign;
    backlog.cost += sign * cost;
    backlog.tokens += sign * tokens;
  }
}

/** Sorts requests into lanes. Which path segments are values shows only once all are seen, so rows get drafts first. */
export class Lanes {
  readonly all: WorkLane[] = [];
  readonly #rules: readonly RouteRule[];
  readonly #sites = new Map<string, Site>();
  readonly #scopeBacklogs = new Map<string, Backlog>();
  readonly #byKey = new Map<string, WorkLane>();
  readonly #draftNumbers = new Map<string, number>();
  #drafts: Draft[] = [];
  #last = { origin: '', rough: '', shape: '' };

  constructor(rules: readonly RouteRule[]) {
    this.#rules = rules;
  }

  ruleFor({ method, path }: Request): RouteRule | undefined {
    return this.#rules.find((rule) => rule.matches(method, path));
  }

  /** Returns the number of the request's draft. */
  draft(request: Request, traits: Traits, rule: RouteRule | undefined): number {
    const { method, origin, shownOrigin } = request;
    const rough = roughShape(request.shownPath);
    if (rough !== this.#last.rough || origin !== this.#last.origin) {
      this.#last = { origin, rough, shape: this.#siteOf(origin).shapes.provisional(rough) };
    }
    const { shape } = this.#last;
    const key = keyOf(request, traits, rule, shape);
    const number = this.#draftNumbers.get(key) ?? this.#drafts.length;
    const draft = this.#drafts[number];
    if (draft) draft.rows += 1;
    else {
      this.#drafts.push({ request: { method, origin, shownOrigin }, traits, rule, shape, rows: 1 });
      this.#draftNumbers.set(key, number);
    }
    return number;
  }

  /** Returns the lane of each draft. */
  settle(): WorkLane[] {
    const counts = new Map<string, Map<string, number>>();
    for (const { request, shape, rows } of this.#drafts) {
      const ofOrigin = counts.get(request.origin) ?? new Map<string, number>();
      counts.set(request.origin, ofOrigin.set(shape, (ofOrigin.get(shape) ?? 0) + rows));
    }
    for (const [origin, ofOrigin] of counts) this.#siteOf(origin).shapes.settle(ofOrigin);
    const lanes = this.#drafts.map((draft) => this.#laneOf(draft));
    this.#drafts = [];
    this.#draftNumbers.clear();
    return lanes;
  }

  /** For a request that the file did not hold, such as a redirect's. */
  laneFor(request: Request, traits: Traits): WorkLane {
    return this.#laneOf({
      request,
      traits,
      rule: this.ruleFor(request),
      shape: roughShape(request.shownPath),
      rows: 1,
    });
  }

  #laneOf({ request, traits, rule, shape }: Draft): WorkLane {
    const { method, origin } = request;
    const site = this.#siteOf(origin);
    const finalShape = site.shapes.final(shape);
    const key = keyOf(request, traits, rule, finalShape);
    const known = this.#byKey.get(key);
    if (known) return known;
    const { quotaKey, model } = traits;
    const scope = scopeOf(origin, traits);
    const scopeBacklog = this.#scopeBacklogs.get(scope) ?? emptyBacklog();
    this.#scopeBacklogs.set(scope, scopeBacklog);
    const lane: WorkLane = {
      index: this.all.length,
      origin,
      host: request.shownOrigin,
      scope,
      keyed: quotaKey !== undefined,
      route: `${method} ${finalShape}`,
      model,
      cap: rule?.concurrency ? { name: rule.name, concurrency: rule.concurrency } : undefined,
      safe: traits.idempotent || isRepeatable(method),
      site,
      backlog: emptyBacklog(),
      scopeBacklog,
    };
    this.all.push(lane);
    site.lanes.push(lane);
    this.#byKey.set(key, lane);
    return lane;
  }

  #siteOf(origin: string): Site {
    const site = this.#sites.get(origin) ?? {
      backlog: emptyBacklog(),
      lanes: [],
      shapes: new RouteShapes(),
      okRows: 0,
    };
    this.#sites.set(origin, site);
    return site;
  }
}

function keyOf(request: Draft['request'], traits: Traits, rule: RouteRule | undefined, shape: string): string {
  const owner = traits.quotaKey === undefined ? traits.credential : `=${traits.quotaKey}`;
  return `${request.origin}\0${request.method}\0${shape}\0${owner}\0${traits.model}\0${traits.idempotent}\0${rule?.name}`;
}

function emptyBacklog(): Backlog {
  return { requests: 0, cost: 0, tokens: 0 };
}
