import type { Random } from '../clock.js';
import type { Fault } from '../exchange.js';
import type { Stop } from '../journal/records.js';
import { type Account, requestsLeft, type Site, type WorkLane } from '../lanes/lanes.js';
import type { Blame } from '../retry/decide.js';
import { type AccountAction, AccountWatch, type FailedRows, type Rejection } from './account-watch.js';
import { Breaker, type BreakerOptions } from './breaker.js';
import { RecentDoubts } from './doubt.js';
import type { HealthTicket, HealthVerdict, Observation, RowHistory, TaskEnding } from './observations.js';
import * as stops from './stops.js';
import { ThrottleBlame } from './throttle-blame.js';

/** Each new write that probes a dead host falls into doubt, so only the first 4 of every 20 probes are new ones. */
const [NEW_WRITES_PER_ROUND, PROBES_PER_ROUND] = [4, 20];
const GOLDEN_RATIO = 0.618;
const NOTHING: HealthVerdict = {};

export interface HealthOptions extends BreakerOptions {
  readonly maxWaitMs: number;
  readonly keyHeader: string;
}

interface Host {
  readonly name: string;
  readonly breaker: Breaker;
  readonly doubts: RecentDoubts;
  /** Rows that have failed since the last success. If the host is stopped, the fault was not theirs. */
  failedInOutage: FailedRows[];
}

/** Says what a run of bad replies means for a host, an account or a quota. Only the engine acts on its verdicts. */
export class HostHealth {
  readonly #options: HealthOptions;
  readonly #random: Random;
  readonly #hosts = new Map<Site, Host>();
  readonly #down = new Set<Host>();
  /** These two hold only accounts and scopes that have had trouble, and still have rows. */
  readonly #accounts = new Map<Account, AccountWatch>();
  readonly #quotas = new Map<string, ThrottleBlame>();
  #serial = 0;

  constructor(options: HealthOptions, random: Random) {
    this.#options = options;
    this.#random = random;
  }

  get breakers(): { host: string; state: 'open' | 'half-open' }[] {
    return [...this.#down].map(({ name, breaker }) => ({ host: name, state: breaker.probing ? 'half-open' : 'open' }));
  }

  breakerOf(lane: WorkLane): Readonly<Pick<Breaker, 'isOpen' | 'giveUpMs'>> {
    return this.#hostOf(lane).breaker;
  }

  /** Why its rows fail without being sent, if the host could never be connected to. */
  unreachableFault(lane: WorkLane, nowMs: number): Fault | undefined {
    const { breaker } = this.#hostOf(lane);
    return nowMs >= breaker.giveUpMs && lane.site.backlog.inFlight === 0 ? breaker.lastFault : undefined;
  }

  /** When the lane's next request may go. Infinity if only a reply can help. */
  nextMs(lane: WorkLane, nowMs: number): number {
    const { breaker } = this.#hostOf(lane);
    const action = this.#accounts.get(lane.account)?.action;
    const waitsForAccount = action === 'renew' || (action !== undefined && lane.account.backlog.inFlight > 0);
    return waitsForAccount || nowMs >= breaker.giveUpMs ? Number.POSITIVE_INFINITY : breaker.nextMs;
  }

  leaving(lane: WorkLane, row: RowHistory): HealthTicket {
    const { breaker } = this.#hostOf(lane);
    const serial = ++this.#serial;
    row.firstSerial ||= serial;
    if (breaker.isOpen) breaker.probing = true;
    return { serial, isProbe: breaker.isOpen, sendsBefore: this.#quotas.get(lane.scope)?.leaving(row.refusal) };
  }

  /** The request did not leave after all. */
  withdrawn(lane: WorkLane, { isProbe }: HealthTicket): void {
    if (isProbe) this.#hostOf(lane).breaker.probing = false;
  }

  /** An attempt has ended, and no longer counts as in flight. */
  attempted(seen: Observation, row: RowHistory, nowMs: number): HealthVerdict {
    const { lane, ticket, kind, status, fault } = seen;
    const host = this.#hostOf(lane);
    if (ticket.isProbe) host.breaker.probing = false;
    if (kind !== 'unsent') host.breaker.connected = true;
    // A fault that is permanent though a reply came, such as a file that cannot be saved, is ours.
    const isOurs = seen.permanent && status !== undefined;
    if (fault && !isOurs && (kind === 'unsent' || kind === 'doubtful' || kind === 'refused')) {
      const verdict = seen.isQuery ? NOTHING : this.#failed(seen, fault, row, nowMs);
      // The pacer hears of a 503, which may mean too much load, but not of a row that alone keeps getting one.
      const finding = status === 503 ? this.#refused(seen, row, nowMs) : undefined;
      if (finding === undefined || host.breaker.isOpen) return verdict;
      const probeDepth = finding.probeDepth === undefined ? undefined : 0;
      return { blame: finding.blame === 'row' ? 'row' : undefined, probeDepth };
    }
    host.breaker.served();
    if (this.#down.size > 0) this.#down.delete(host);
    if (host.failedInOutage.length > 0) host.failedInOutage = [];
    // A bare 402 may be about the row's own payment, so it is judged with the row's ending.
    if (fault && kind === 'out-of-credit' && status !== 402)
      return { blame: 'host', stop: { account: lane.account, why: stops.account(kind, lane.host, fault) } };
    if (!fault || kind !== 'throttled') {
      this.#quotas.get(lane.scope)?.served(lane, ticket.serial, row.refusal);
      return NOTHING;
    }
    const { blame, isPardoned, dryMs, probeDepth } = this.#refused(seen, row, nowMs);
    if (blame !== 'host' || dryMs <= this.#options.maxWaitMs) return { blame, isPardoned, probeDepth };
    return { blame, stop: { why: stops.spentQuota(lane.host, dryMs, fault) } };
  }

  /** A row's request will not be tried again. */
  finished(lane: WorkLane, row: RowHistory): void {
    if (row.refusal) this.#quotas.get(lane.scope)?.forget(row.refusal);
    if (this.#quotas.size > 0 && requestsLeft(lane.scopeBacklog) === 0) this.#quotas.delete(lane.scope);
  }

  /** Rows have got their outcomes. */
  ended(ending: TaskEnding, row: RowHistory): HealthVerdict {
    const { lane, rejection, doubt } = ending;
    const host = this.#hostOf(lane);
    if (ending.gaveUp && row.hasFailed && host.breaker.connected) host.failedInOutage.push(...ending.failed);
    // Before any success, a 403 is just the answer that these rows get.
    const isWatched = rejection && (rejection.reason !== 'forbidden' || lane.site.okRows > 0);
    const verdict = isWatched ? this.#rejected(lane, row, ending, rejection) : this.#notRejected(ending);
    // A run of login pages has a stop of its own, which a new token may yet avert.
    if (!ending.isCreate || (isWatched && this.#accounts.get(lane.account)?.isSuspect)) return verdict;
    const isTooMuch = host.doubts.add(doubt !== undefined, ending.sentMs, ending.endedMs);
    if (!doubt || !isTooMuch || lane.site.backlog.requests === 0) return verdict;
    return this.#stopHost(lane, stops.tooMuchDoubt(lane.host, doubt, this.#options.keyHeader), doubt);
  }

  /** The read that `control` asked for has ended, or there is none. */
  controlled(lane: WorkLane, isOk: boolean): HealthVerdict {
    const watch = this.#accounts.get(lane.account);
    return watch ? accountVerdict(lane, watch, watch.controlled(isOk)) : NOTHING;
  }

  /** The token that `renew` asked for has come. */
  renewed(lane: WorkLane): void {
    this.#accounts.get(lane.account)?.renewed(this.#serial);
  }

  #failed(seen: Observation, fault: Fault, row: RowHistory, nowMs: number): HealthVerdict {
    const { lane, sentMs, permanent, lacksProbeRows } = seen;
    const host = this.#hostOf(lane);
    const { breaker } = host;
    const isUnreachable = seen.kind === 'unsent' && !permanent;
    const rowsLeft = requestsLeft(lane.site.backlog);
    const { isProbe } = seen.ticket;
    const failure = { fault, isUnreachable, sentMs, isRepeat: row.hasFailed, isProbe, rowsLeft, lacksProbeRows };
    const isOver = breaker.failed(failure, nowMs, this.#random);
    row.hasFailed = true;
    if (!breaker.isOpen) {
      this.#down.delete(host);
      return NOTHING;
    }
    this.#down.add(host);
    const blame: Blame | undefined = permanent ? undefined : 'host';
    if (isOver)
      return { blame, ...this.#stopHost(lane, stops.outage(lane.host, this.#options.maxOutageMs, fault), fault) };
    const sparesNewRows = seen.isCreate && breaker.failedProbes % PROBES_PER_ROUND >= NEW_WRITES_PER_ROUND;
    return { blame, probeDepth: sparesNewRows ? undefined : spreadDepth(breaker.failedProbes) };
  }

  #refused(
    { lane, ticket, namesWait }: Observation,
    row: RowHistory,
    nowMs: number,
  ): ReturnType<ThrottleBlame['refused']> {
    const quota = this.#quotas.get(lane.scope) ?? new ThrottleBlame();
    this.#quotas.set(lane.scope, quota);
    const rowsLeft = requestsLeft(lane.scopeBacklog) + 1;
    const finding = quota.refused({ ...ticket, lane, namesWait, rowsLeft }, row.refusal, nowMs);
    row.refusal = finding.refusal;
    return finding;
  }

  #rejected(
    lane: WorkLane,
    row: RowHistory,
    ending: TaskEnding,
    found: NonNullable<TaskEnding['rejection']>,
  ): HealthVerdict {
    const watch = this.#accounts.get(lane.account) ?? new AccountWatch();
    const rejection: Rejection = {
      ...found,
      rows: ending.failed,
      isRepeat: row.earlierFault?.code === found.fault.code,
      firstSerial: row.firstSerial,
      endedSerial: this.#serial,
    };
    const rowsLeft = requestsLeft(lane.account.backlog);
    const action = watch.rejected(rejection, rowsLeft);
    if (rowsLeft > 0 || watch.action) this.#accounts.set(lane.account, watch);
    else this.#accounts.delete(lane.account);
    return accountVerdict(lane, watch, action);
  }

  #notRejected({ lane, gaveUp, lastSerial }: TaskEnding): HealthVerdict {
    const watch = gaveUp ? undefined : this.#accounts.get(lane.account);
    watch?.served(lastSerial);
    if (watch?.isClear) this.#accounts.delete(lane.account);
    return NOTHING;
  }

  #stopHost(lane: WorkLane, why: Stop, fault: Fault): HealthVerdict {
    return { stop: { account: lane.site, why }, reset: { rows: this.#hostOf(lane).failedInOutage.splice(0), fault } };
  }

  #hostOf({ site, host: name }: WorkLane): Host {
    let host = this.#hosts.get(site);
    if (!host) {
      const breaker = new Breaker(this.#options, site.okRows > 0);
      host = { name, breaker, doubts: new RecentDoubts(), failedInOutage: [] };
      this.#hosts.set(site, host);
    }
    return host;
  }
}

function accountVerdict(lane: WorkLane, watch: AccountWatch, action: AccountAction | undefined): HealthVerdict {
  if (!action || !watch.last) return NOTHING;
  if (action === 'probe') return { probeDepth: spreadDepth(watch.failedProbes) };
  if (action === 'control') return { next: action };
  const { reason, fault } = watch.last;
  const reset = { rows: watch.takeRows(), fault };
  if (action === 'renew') return { reset, next: action };
  return { reset, stop: { account: lane.account, why: stops.account(reason, lane.host, fault) } };
}

/** Bad rows stand together, so probes come from all over the file: 1 (its end), 0.38, 0.76, 0.15 and so on. */
function spreadDepth(failedProbes: number): number {
  return 1 - ((failedProbes * GOLDEN_RATIO) % 1);
}
