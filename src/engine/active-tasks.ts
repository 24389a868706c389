import type { Fault } from '../exchange.js';
import type { HostHealth } from '../health/host-health.js';
import type { HealthVerdict } from '../health/observations.js';
import { longWait } from '../health/stops.js';
import { withCookiesOf } from '../http/cookies.js';
import type { Answer, Savings, Stop } from '../journal/records.js';
import { type Account, addBacklog, type WorkLane } from '../lanes/lanes.js';
import type { Exchange, Hop, Task, TaskResult } from '../scripts/task.js';
import { formatDuration } from '../text/units.js';
import type { WaitSource } from '../waits.js';
import type { ActiveTask, HopProgress } from './active-task.js';
import type { Attempt } from './attempt.js';
import { endingOf } from './ending.js';
import type { LaneQueues } from './lane-queues.js';
import type { EngineOptions, EnginePorts } from './ports.js';
import { diskFailed, tooManyFailures } from './stops.js';

/** Moves tasks through their scripts and into the journal, and applies what `HostHealth` makes of them. */
export class ActiveTasks {
  /** Why lanes were closed. */
  readonly stops: Stop[] = [];
  readonly #stoppedAccounts = new Set<Account>();
  #failureCount = 0;

  constructor(
    readonly ports: EnginePorts,
    readonly options: EngineOptions,
    readonly queues: LaneQueues,
    readonly health: HostHealth,
    readonly stopAll: (stop: Stop) => void,
  ) {}

  /** Runs a script up to its first hop. Gives nothing if it needs no request. */
  read(task: Task, { isNew = true, controls }: { isNew?: boolean; controls?: WorkLane } = {}): ActiveTask | undefined {
    const { journal } = this.ports;
    const [entry] = task.entries;
    const wasTried = isNew && entry !== undefined && journal.ledger.placeOf(entry) > 0;
    const earlier = wasTried ? journal.stateOf(entry) : undefined;
    const step = task.script.next();
    if (step.done) return void this.#end(task, step.value, undefined);
    this.#record(task, [], undefined, undefined);
    const hop = step.value;
    const { site } = hop.lane;
    // A row that failed last time, while most did not, is no sign of an outage when it fails again.
    const hasFailed = earlier?.outcome === 'failed' && site.backlog.requests < site.okRows;
    const history = { earlierFault: earlier?.error, firstSerial: 0, hasFailed, refusal: undefined };
    return this.#atHop({ task, homeLane: hop.lane, controls, history, cookies: undefined, token: undefined }, hop);
  }

  /** Begins a task that has been read. */
  open(active: ActiveTask | undefined, position: 'first' | 'last'): void {
    if (!active) return;
    const { notBeforeMs = 0 } = active.hop;
    this.queues.openCount += 1;
    const rest =
      notBeforeMs > this.ports.clock.nowMs() ? ({ untilMs: notBeforeMs, source: 'poll' } as const) : undefined;
    this.queues.enqueue(active, position, rest);
  }

  /** Why a doubtful write may no longer be repeated. */
  keyFault({ leansOnKey, hop }: ActiveTask): Fault | undefined {
    if (!leansOnKey) return undefined;
    const { journal, clock } = this.ports;
    const { keyLifetimeMs } = hop.policy;
    const ageMs = clock.wallMs() - journal.ledger.firstSentMsOf(hop.entries[0] ?? 0);
    if (ageMs >= 0 && ageMs <= keyLifetimeMs) return undefined;
    const when =
      ageMs < 0
        ? 'the clock has been set back since it was first sent'
        : `was first sent over ${formatDuration(keyLifetimeMs)} ago (--key-lifetime)`;
    return {
      code: 'key-expired',
      message: `it may have gone through, and ${when}, so the server may have forgotten its key`,
    };
  }

  /** Ends a hop without sending it again. */
  abandon(active: ActiveTask, fault: Fault): void {
    const { hop, doubtful, lost } = active;
    addBacklog(hop.lane, -1, hop.cost, hop.tokens);
    void this.#advance(active, { request: hop.request, reply: undefined, fault, doubtful, lost }, undefined);
  }

  /** Acts on an attempt. The slot is kept until any promise that it returns has settled. */
  attempted(active: ActiveTask, attempt: Attempt): Promise<void> | undefined {
    const { exchange, verdict, decision } = attempt;
    const { fault, reply, request } = exchange;
    if (fault?.code === 'disk-full') this.stopAll(diskFailed(fault.message));
    void this.#apply(verdict, active.hop.lane, undefined);
    active.cookies = withCookiesOf(reply, request, active.cookies);
    if (decision.action !== 'again') return this.#advance(active, exchange, attempt);
    this.#retry(active, attempt, decision.waitMs, decision.source);
    return undefined;
  }

  /** The sender gave the request back untried, so it waits its turn again. */
  withdrawn(active: ActiveTask): void {
    const { request, entries, lane, cost, tokens } = active.hop;
    if (request.effect !== 'read') this.ports.journal.append({ type: 'withdraw', entries });
    addBacklog(lane, 1, cost, tokens);
    this.queues.enqueue(active, 'first');
  }

  /** A redirect or a step can lead to a new lane of a host or account that has been stopped. */
  isStopped({ site, account }: WorkLane): boolean {
    return this.#stoppedAccounts.size > 0 && (this.#stoppedAccounts.has(site) || this.#stoppedAccounts.has(account));
  }

  stopForLongWait(lane: WorkLane, waitMs: number): void {
    this.#stop([lane], longWait(lane.host, waitMs, this.ports.clock.wallMs()));
  }

  #retry(active: ActiveTask, { exchange, record, verdict }: Attempt, waitMs: number, asked: WaitSource): void {
    const { journal, pacer, clock } = this.ports;
    const { hop } = active;
    const { lane } = hop;
    const { endedMs } = exchange;
    const breaker = this.health.breakerOf(lane);
    journal.append(record);
    addBacklog(lane, 1, hop.cost, hop.tokens);
    let source = asked;
    if (waitMs === 0) source = pacer.hold(hop, endedMs)?.source ?? source;
    else if (source === 'backoff' && breaker.isOpen) source = 'breaker';
    active.last = { endedMs, waitMs, source };
    if (source === 'retry-after' && waitMs > this.options.maxWaitMs) {
      if (verdict.blame === 'row') {
        // It would wait alone, and for too long, so it is left for a later invocation while its lane goes on.
        this.#stop([], longWait(lane.host, waitMs, clock.wallMs()));
        this.queues.release(1);
        return;
      }
      this.stopForLongWait(lane, waitMs);
      // The pacer remembers the waits of throttles, but not one that came with an error.
      if (pacer.hold(hop, endedMs)?.source !== source)
        journal.append({ type: 'pause', scope: lane.scope, untilWallMs: clock.wallMs() + waitMs, source });
    }
    // While the breaker is open it does the spacing, and a row must be at hand when a probe is due.
    const untilMs = source === 'breaker' ? 0 : Math.min(endedMs + waitMs, breaker.giveUpMs);
    const position = active.history.refusal?.namedWait && verdict.probeDepth === undefined ? 'first' : 'last';
    this.queues.enqueue(active, position, untilMs > endedMs ? { untilMs, source } : undefined);
  }

  #advance(active: ActiveTask, exchange: Exchange, attempt: Attempt | undefined): Promise<void> | undefined {
    const { task, history, controls } = active;
    const step = task.script.next(exchange);
    if (step.done) {
      const { answers } = step.value;
      this.#end(task, step.value, attempt);
      this.health.finished(active.hop.lane, history);
      this.queues.release(1);
      if (controls)
        return this.#apply(this.health.controlled(controls, answers[0]?.outcome === 'ok'), controls, active.token);
      for (const { outcome, entries } of answers) if (outcome === 'ok') active.homeLane.site.okRows += entries.length;
      if (!attempt || answers.length === 0 || active.hop.entries.length === 0) return undefined;
      return this.#apply(this.health.ended(endingOf(active, attempt, answers), history), active.homeLane, active.token);
    }
    const hop = step.value;
    if (attempt && hop.applied && active.hop.request.effect !== 'read') attempt.record.applied = true;
    this.#record(task, [], undefined, attempt);
    const homeLane = hop.follows ? active.homeLane : hop.lane;
    const next = this.#atHop(
      { ...active, homeLane, history: { ...history, hasFailed: false, refusal: undefined } },
      hop,
    );
    this.health.finished(active.hop.lane, history);
    const { notBeforeMs = 0 } = hop;
    const waitMs = notBeforeMs - (exchange.endedMs ?? this.ports.clock.nowMs());
    if (Math.min(waitMs, exchange.retryAfterMs ?? 0) > this.options.maxWaitMs) this.stopForLongWait(hop.lane, waitMs);
    const source = hop.redirectedFrom ? 'retry-after' : 'poll';
    const enqueue = (): void =>
      this.queues.enqueue(next, 'last', waitMs > 0 ? { untilMs: notBeforeMs, source } : undefined);
    return hop.ready ? hop.ready.then(enqueue) : void enqueue();
  }

  #atHop(
    { task, homeLane, controls, history, cookies, token }: Omit<ActiveTask, keyof HopProgress>,
    hop: Hop,
  ): ActiveTask {
    const { effect } = hop.request;
    const doubtful = effect !== 'read' && this.ports.journal.ledger.isDoubtful(hop.entries[0] ?? 0);
    const leansOnKey = doubtful && effect === 'create' && !this.options.resendUnknown;
    addBacklog(hop.lane, 1, hop.cost, hop.tokens);
    return {
      task,
      hop,
      homeLane,
      controls,
      history,
      cookies,
      token: hop.token ?? token,
      doubtful,
      leansOnKey,
      failures: 0,
      lost: undefined,
      last: undefined,
    };
  }

  /** Writes an attempt and the answers that it led to as one record, so that a kill cannot part them. */
  #record(task: Task, final: readonly Answer[], thrift: Savings | undefined, attempt: Attempt | undefined): void {
    const { journal, clock } = this.ports;
    const early = task.earlyAnswers?.length ? task.earlyAnswers.splice(0) : undefined;
    const own = task.entries.length === 0 ? [] : final;
    const answers = early ? [...early, ...own] : own;
    if (attempt) {
      attempt.record.answers = answers.length > 0 ? answers : undefined;
      attempt.record.thrift = thrift;
      journal.append(attempt.record);
    } else if (answers.length > 0) journal.append({ type: 'answers', atMs: clock.wallMs(), answers, thrift });
    // Some rows of a pack may be done while the others go again.
    for (const answer of early ?? []) if (!answer.interim && task.entries.length > 1) this.#answered(answer);
    for (const answer of own) this.#answered(answer);
  }

  #end(task: Task, { answers, split, thrift }: TaskResult, attempt: Attempt | undefined): void {
    this.#record(task, answers, thrift, attempt);
    for (const part of split ?? []) this.open(this.read(part, { isNew: false }), 'last');
  }

  #answered(answer: Answer): void {
    const { source, journal, clock } = this.ports;
    if (answer.outcome !== 'ok' && answer.outcome !== 'pending') {
      this.#failureCount += answer.entries.length;
      if (this.#failureCount >= this.options.maxFailures) this.stopAll(tooManyFailures(this.#failureCount));
    }
    const sequel = source.answered(answer);
    if (!sequel) return;
    for (const lane of sequel.woken) this.queues.wake(this.queues.of(lane));
    if (sequel.answers.length > 0) journal.append({ type: 'answers', atMs: clock.wallMs(), answers: sequel.answers });
  }

  #apply(verdict: HealthVerdict, lane: WorkLane, token: Hop['token']): Promise<void> | undefined {
    const { probeDepth, stop, reset, next } = verdict;
    const { source, journal, clock } = this.ports;
    const { queues, health } = this;
    if (probeDepth !== undefined) queues.of(lane).probeDepth = probeDepth;
    if (stop?.account) this.#stoppedAccounts.add(stop.account);
    if (stop) this.#stop(stop.account?.lanes ?? [lane], stop.why);
    if (reset?.rows.length) {
      const entries = reset.rows.flatMap((rows) => [...rows.stepEntries, ...rows.entries]);
      journal.append({
        type: 'answers',
        atMs: clock.wallMs(),
        answers: [{ entries, outcome: 'pending', error: reset.fault }],
      });
      for (const rows of reset.rows) this.#failureCount -= rows.entries.length;
    }
    if (next === 'control') {
      const task = source.controlTask?.(
        (other) => other.account === lane.account && queues.of(other).state !== 'closed',
      );
      const control = task && this.read(task, { controls: lane });
      if (!control) return this.#apply(health.controlled(lane, false), lane, token);
      this.open(control, 'first');
    }
    if (next !== 'renew') return undefined;
    return Promise.resolve(token?.renew()).then(() => {
      health.renewed(lane);
      for (const { entries } of reset?.rows ?? []) {
        const task = source.retake?.(entries);
        this.open(task && this.read(task, { isNew: false }), 'last');
      }
      queues.reconsider(lane.origin);
    });
  }

  #stop(lanes: readonly WorkLane[], stop: Stop): void {
    this.queues.close(lanes);
    if (!this.stops.some(({ host, reason }) => host === stop.host && reason === stop.reason)) this.stops.push(stop);
  }
}
