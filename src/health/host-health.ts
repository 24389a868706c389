import type { Random } from '../clock.js';
import type { ActiveTask } from '../engine/active-task.js';
import type { Hold, LaneQueue, LaneQueues } from '../engine/lane-queues.js';
import type { RunStatus } from '../engine/status.js';
import * as stops from '../engine/stops.js';
import type { Fault } from '../exchange.js';
import type { Answer, Stop } from '../journal/records.js';
import type { Site, WorkLane } from '../lanes/lanes.js';
import type { AttemptKind } from '../retry/classify.js';
import { Breaker, type BreakerOptions, type Failure } from './breaker.js';
import { ThrottleBlame } from './throttle-blame.js';

const DOUBT_WINDOW = 50;
const DOUBTS_TO_STOP = 10;
const [NEW_CHANGES_PER_ROUND, PROBES_PER_ROUND] = [4, 20];
/** Faults that every request to the host will meet, however long we wait. */
const HOPELESS_FOR_HOST = new Set(['certificate', 'proxy-login', 'origin-not-allowed']);

export interface HealthOptions extends BreakerOptions {
  readonly maxWaitMs: number;
}

/** One attempt, as it bears on the host. */
export interface Observation {
  readonly kind: AttemptKind;
  readonly status: number | undefined;
  readonly fault: Fault | undefined;
  readonly permanent: boolean;
  readonly sentMs: number;
  readonly isProbe: boolean;
}

interface Host {
  readonly name: string;
  readonly breaker: Breaker;
  inFlight: number;
  /** Entries that have failed since the last success. If the host is stopped, the fault was not theirs. */
  failedInOutage: number[];
  /** When the latest request that it served had left. */
  servedMs: number;
  changeCount: number;
  /** Which of its recent changes, by count, ended `unknown`. */
  doubts: number[];
  stop: Stop | undefined;
}

/** Watches for trouble that hits every row, and holds or stops the lines that it concerns. */
export class HostHealth {
  readonly stops: Stop[] = [];
  readonly #hosts = new Map<Site, Host>();
  readonly #open = new Set<Host>();
  readonly #scopesInFlight = new Map<string, number>();
  readonly #blame = new ThrottleBlame();

  constructor(
    readonly options: HealthOptions,
    readonly lines: LaneQueues,
    readonly random: Random,
    /** Records that these entries are `pending` after all. */
    readonly resetToPending: (entries: readonly number[], fault: Fault) => void,
  ) {}

  get breakers(): RunStatus['breakers'] {
    return [...this.#open].map(({ name, breaker }) => ({ host: name, state: breaker.probing ? 'half-open' : 'open' }));
  }

  isOpen(lane: WorkLane): boolean {
    return this.#hostOf(lane).breaker.isOpen;
  }

  /** No row of this host need wait longer than this for a retry. */
  giveUpMs(lane: WorkLane): number {
    return this.#hostOf(lane).breaker.giveUpMs;
  }

  /** Why its rows fail without being sent, if the host could never be connected to. */
  unreachableFault(lane: WorkLane, nowMs: number): Fault | undefined {
    const { breaker, inFlight } = this.#hostOf(lane);
    return nowMs >= breaker.giveUpMs && inFlight === 0 ? breaker.lastFault : undefined;
  }

  hold(line: LaneQueue, nowMs: number): Hold | undefined {
    const { lane } = line;
    const { breaker, stop } = this.#hostOf(lane);
    // A redirect can open a new line to a host that has been stopped.
    if (stop) this.lines.close(line);
    const held = (gate: string, untilMs: number): Hold => ({
      owner: lane.origin,
      gate,
      untilMs,
      source: 'breaker',
    });
    if (stop || nowMs >= breaker.giveUpMs) return held('breaker', Number.POSITIVE_INFINITY);
    if (!breaker.isOpen) return undefined;
    if (breaker.nextMs > nowMs) return held('breaker', breaker.nextMs);
    // A probe that may leave a change in doubt is the last resort.
    const givesWay = !lane.safe && lane.site.lanes.some((other) => other.safe && this.#hasWork(other));
    return givesWay ? held('safe-probes-first', Number.POSITIVE_INFINITY) : undefined;
  }

  /** A request leaves. Returns whether it is a probe. */
  depart(lane: WorkLane): boolean {
    const host = this.#hostOf(lane);
    host.inFlight += 1;
    this.#scopesInFlight.set(lane.scope, (this.#scopesInFlight.get(lane.scope) ?? 0) + 1);
    if (host.breaker.isOpen) host.breaker.probing = true;
    return host.breaker.isOpen;
  }

  /** A request that has departed is no longer in flight. */
  land(lane: WorkLane, isProbe: boolean): void {
    const host = this.#hostOf(lane);
    host.inFlight -= 1;
    this.#scopesInFlight.set(lane.scope, (this.#scopesInFlight.get(lane.scope) ?? 1) - 1);
    if (isProbe) host.breaker.probing = false;
  }

  /** Returns whether the attempt is excused, and so not held against its row. */
  observe(active: ActiveTask, seen: Observation, nowMs: number): boolean {
    const { lane } = active.hop;
    const host = this.#hostOf(lane);
    const { breaker } = host;
    const scopeInFlight = this.#scopesInFlight.get(lane.scope) ?? 1;
    this.land(lane, seen.isProbe);
    if (seen.kind !== 'unsent') breaker.connected = true;
    const { kind, fault } = seen;

    // A 402 may be about the row's own payment. It is, if the host has served another since the row last got one.
    if (fault && kind === 'out-of-credit' && seen.status !== 402) {
      this.#stopAccount(lane, stops.outOfCredit(lane.host, fault), fault);
      return true;
    }
    if (kind === 'out-of-credit' && active.last?.reply?.status === 402 && host.servedMs >= active.last.endedMs) {
      return false;
    }
    // A fault that is permanent though a reply came, such as a file that cannot be saved, is ours.
    const isOurs = seen.permanent && seen.status !== undefined;
    const alive =
      isOurs || kind === 'throttled' || kind === 'in-progress' || (kind === 'answered' && seen.status !== 401);
    if (fault && !alive) return this.#failed(active, seen, fault, nowMs);
    breaker.served();
    host.servedMs = Math.max(host.servedMs, seen.sentMs);
    this.#open.delete(host);
    if (host.failedInOutage.length > 0) host.failedInOutage = [];
    if (!fault || kind !== 'throttled') {
      this.#blame.served(active, seen.sentMs);
      return false;
    }
    const rowsLeft = lane.scopeBacklog.requests + scopeInFlight;
    const { blamed, dryMs, probeDepth } = this.#blame.throttled(active, rowsLeft, nowMs);
    const line = this.lines.of(lane);
    line.freshDepth ??= probeDepth;
    if (!blamed && dryMs > this.options.maxWaitMs) this.stopLine(line, stops.spentQuota(lane.host, dryMs, fault));
    return !blamed;
  }

  /** A task has ended with these answers. */
  concluded(active: ActiveTask, answers: readonly Answer[]): void {
    const { lane } = active.hop;
    const host = this.#hostOf(lane);
    this.#blame.forget(active);
    for (const { outcome, entries } of answers) {
      if (outcome === 'ok') lane.site.okRows += entries.length;
      if (outcome === 'failed' && active.troubled && host.breaker.connected) host.failedInOutage.push(...entries);
    }
    if (active.hop.keyTag === 0 && !active.doubtful) return;
    host.changeCount += 1;
    const error = answers.find(({ outcome }) => outcome === 'unknown')?.error;
    // A doubt that an earlier invocation left, and that was not sent again, is none of the host's making now.
    if (!error || error.code === 'key-expired') return;
    host.doubts = [...host.doubts.filter((count) => count > host.changeCount - DOUBT_WINDOW), host.changeCount];
    if (host.doubts.length >= DOUBTS_TO_STOP && lane.site.backlog.requests > 0) {
      this.#stopHost(lane, stops.tooMuchDoubt(lane.host, host.doubts.length, error), error);
    }
  }

  stopLine(line: LaneQueue, stop: Stop): void {
    this.lines.close(line);
    if (!this.stops.some(({ host, reason }) => host === stop.host && reason === stop.reason)) this.stops.push(stop);
  }

  #failed(active: ActiveTask, seen: Observation, fault: Fault, nowMs: number): boolean {
    const { lane } = active.hop;
    const host = this.#hostOf(lane);
    const { breaker } = host;
    const line = this.lines.of(lane);
    const isStopped = (): boolean => line.place === 'closed';
    if (isStopped()) return true;
    const { status, sentMs, isProbe, kind } = seen;
    const trouble = kind === 'out-of-credit' ? kind : status === 401 ? 'unauthorized' : 'outage';
    const failure: Failure = {
      fault,
      kind: trouble,
      sentMs,
      isProbe,
      isCutOff: kind === 'unsent' && !seen.permanent && breaker.connected,
      permanent: HOPELESS_FOR_HOST.has(fault.code),
      isNews: !active.troubled,
      rowsLeft: lane.site.backlog.requests + host.inFlight,
      lacksProbeRows: !lane.site.lanes.some((other) => this.#hasWork(other)),
    };
    const reason = breaker.fail(failure, nowMs, this.random);
    active.troubled = true;
    if (reason === 'outage') this.#stopHost(lane, stops.outage(lane.host, this.options.maxOutageMs, fault), fault);
    if (reason === 'unauthorized') this.#stopAccount(lane, stops.unauthorized(lane.host, fault), fault);
    if (reason === 'out-of-credit') this.#stopAccount(lane, stops.outOfCredit(lane.host, fault), fault);
    if (!breaker.isOpen) this.#open.delete(host);
    else {
      this.#open.add(host);
      // Bad rows stand together, so the probes come from all over the file: its end, and then golden-ratio steps back.
      const depth = 1 - ((breaker.failedProbes * 0.618) % 1);
      // But each new change that is tried falls into doubt too, so after the first few the same ones take turns.
      const sparesNewRows = active.hop.keyTag !== 0 && breaker.failedProbes % PROBES_PER_ROUND >= NEW_CHANGES_PER_ROUND;
      line.freshDepth = sparesNewRows ? undefined : depth;
    }
    return isStopped() || (breaker.isOpen && kind !== 'answered' && !seen.permanent);
  }

  #hasWork(lane: WorkLane): boolean {
    const line = this.lines.of(lane);
    return line.place !== 'closed' && this.lines.nextRowOf(line) !== undefined;
  }

  /** Stops the rows with this lane's credential. Those with another on the same host go on. */
  #stopAccount(lane: WorkLane, stop: Stop, fault: Fault): void {
    const own = lane.site.lanes.filter((other) => other.keyed || other.scope === lane.scope);
    if (lane.keyed || own.length === lane.site.lanes.length) {
      this.#stopHost(lane, stop, fault);
      return;
    }
    const host = this.#hostOf(lane);
    for (const other of own) this.stopLine(this.lines.of(other), stop);
    if (host.failedInOutage.length > 0) this.resetToPending(host.failedInOutage.splice(0), fault);
    host.breaker.close();
    this.#open.delete(host);
  }

  #stopHost(lane: WorkLane, stop: Stop, fault: Fault): void {
    const host = this.#hostOf(lane);
    if (host.stop) return;
    host.stop = stop;
    for (const other of lane.site.lanes) this.stopLine(this.lines.of(other), stop);
    if (host.failedInOutage.length > 0) this.resetToPending(host.failedInOutage, fault);
  }

  #hostOf({ site, host: name }: WorkLane): Host {
    let host = this.#hosts.get(site);
    if (!host) {
      const breaker = new Breaker(this.options, site.okRows > 0);
      host = {
        name,
        breaker,
        inFlight: 0,
        failedInOutage: [],
        servedMs: -1,
        changeCount: 0,
        doubts: [],
        stop: undefined,
      };
      this.#hosts.set(site, host);
    }
    return host;
  }
}
