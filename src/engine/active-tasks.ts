import { type Fault, isRead } from '../exchange.js';
import type { HostHealth } from '../health/host-health.js';
import type { Answer, AttemptRecord, Stop } from '../journal/records.js';
import { addBacklog } from '../lanes/lanes.js';
import type { Exchange, Hop, Task, TaskResult } from '../scripts/task.js';
import { formatDuration } from '../text/units.js';
import type { WaitSource } from '../waits.js';
import type { ActiveTask } from './active-task.js';
import type { Attempt } from './attempt.js';
import type { LaneQueue, LaneQueues } from './lane-queues.js';
import type { EngineOptions, EnginePorts } from './ports.js';
import * as stops from './stops.js';

/** Moves tasks through their scripts: into a line, back into it after a retry, and at last into the journal. */
export class ActiveTasks {
  #failureCount = 0;

  constructor(
    readonly ports: EnginePorts,
    readonly options: EngineOptions,
    readonly lines: LaneQueues,
    readonly health: HostHealth,
    readonly stopAll: (stop: Stop) => void,
  ) {}

  /** The line's next task. A row is read only now, and may turn out to need no request. */
  headOf(line: LaneQueue): ActiveTask | undefined {
    if (line.waiting.length === 0 || line.freshDepth !== undefined) {
      const task = this.ports.source.take(line.lane, line.freshDepth ?? 0);
      line.freshDepth = undefined;
      if (task) this.#begin(task, 'first');
    }
    return line.waiting[0];
  }

  /** Why a doubtful change may no longer be repeated. */
  keyFault(active: ActiveTask): Fault | undefined {
    if (!active.leansOnKey) return undefined;
    const { journal, clock } = this.ports;
    const { keyLifetimeMs } = this.options;
    if (clock.wallMs() - journal.ledger.firstSentMsOf(active.task.entries[0] ?? 0) <= keyLifetimeMs) return undefined;
    const message =
      `it may have gone through, and was first sent over ${formatDuration(keyLifetimeMs)} ago (--key-lifetime), ` +
      'so the server may have forgotten its key';
    return { code: 'key-expired', message };
  }

  /** Ends a hop without sending it again. */
  abandon(active: ActiveTask, fault: Fault): void {
    const { hop, last, doubtful } = active;
    void this.#advance(active, { request: hop.request, reply: last?.reply, fault, doubtful }, undefined);
  }

  /** Acts on an attempt. The slot is kept until any promise that it returns has settled. */
  land(active: ActiveTask, { request, reply, fault, kind, decision, record }: Attempt): Promise<void> | undefined {
    if (fault?.code === 'disk-full') this.stopAll(stops.diskFailed(fault.message));
    if (decision.action !== 'again')
      return this.#advance(active, { request, reply, fault, doubtful: active.doubtful }, record);

    const { journal, pacer, clock } = this.ports;
    const { hop } = active;
    const { waitMs } = decision;
    const nowMs = clock.nowMs();
    journal.append(record);
    addBacklog(hop.lane, 1, hop.cost, hop.tokens);
    let source: WaitSource = decision.source;
    if (waitMs === 0 && kind === 'throttled') source = pacer.hold(hop, nowMs)?.source ?? source;
    else if (source === 'backoff' && this.health.isOpen(hop.lane)) source = 'breaker';
    active.last = { endedMs: nowMs, waitMs, source, reply };
    if (source === 'retry-after' && waitMs > this.options.maxWaitMs) {
      this.health.stopLine(this.lines.of(hop.lane), stops.longWait(hop.lane.host, waitMs, clock.wallMs()));
      // The pacer remembers the waits of throttles, but not one that came with an error.
      if (pacer.hold(hop, nowMs)?.source !== source) {
        journal.append({ type: 'pause', scope: hop.lane.scope, untilWallMs: clock.wallMs() + waitMs, source });
      }
    }
    // While the breaker is open it does the spacing, and a row must be at hand when a probe is due.
    const restMs = source === 'breaker' ? 0 : Math.min(waitMs, this.health.giveUpMs(hop.lane) - nowMs);
    this.lines.enqueue(active, 'last', restMs > 0 ? { untilMs: nowMs + restMs, source } : undefined);
    return undefined;
  }

  /** The sender gave the request back untried, so it waits its turn again. */
  takeBack(active: ActiveTask): undefined {
    if (!isRead(active.hop.request.method))
      this.ports.journal.append({ type: 'withdraw', entries: active.task.entries });
    this.#queue(active, 'first');
  }

  #begin(task: Task, position: 'first' | 'last'): void {
    const step = task.script.next();
    if (step.done) {
      this.#end(step.value, undefined);
      return;
    }
    const { ledger } = this.ports.journal;
    const [entry = 0] = task.entries;
    const { site } = step.value.lane;
    const doubtful = ledger.isDoubtful(entry) && step.value.keyTag !== 0;
    const active = newActiveTask(task, step.value, doubtful);
    active.leansOnKey = doubtful && !this.options.resendUnknown;
    // A row that failed last time, while most did not, is no sign of an outage when it fails again.
    active.troubled = ledger.outcomeOf(entry) === 'failed' && site.backlog.requests < site.okRows;
    this.#queue(active, position);
  }

  #advance(active: ActiveTask, exchange: Exchange, record: AttemptRecord | undefined): Promise<void> | undefined {
    const { task } = active;
    const step = task.script.next(exchange);
    if (step.done) {
      this.#end(step.value, record);
      this.health.concluded(active, step.value.answers);
      return undefined;
    }
    const hop = step.value;
    if (record) this.ports.journal.append({ ...record, applied: hop.applied });
    const next = newActiveTask(task, hop, active.doubtful);
    next.leansOnKey = active.leansOnKey && hop.keyTag !== 0;
    if (hop.ready) return hop.ready.then(() => this.#queue(next, 'first'));
    this.#queue(next, 'first');
    return undefined;
  }

  #queue(active: ActiveTask, position: 'first' | 'last'): void {
    addBacklog(active.hop.lane, 1, active.hop.cost, active.hop.tokens);
    this.lines.enqueue(active, position);
  }

  #end({ answers, split = [], thrift }: TaskResult, record: AttemptRecord | undefined): void {
    const { journal, clock } = this.ports;
    const own = answers.length > 0 ? answers : undefined;
    journal.append(
      record ? { ...record, answers: own, thrift } : { type: 'answers', atMs: clock.wallMs(), answers, thrift },
    );
    for (const answer of answers) this.#answered(answer);
    for (const task of split) this.#begin(task, 'last');
  }

  #answered(answer: Answer): void {
    const { source, journal, clock } = this.ports;
    if (answer.outcome !== 'ok') this.#failureCount += answer.entries.length;
    if (this.#failureCount >= this.options.maxFailures) this.stopAll(stops.tooManyFailures(this.#failureCount));
    const sequel = source.answered(answer);
    if (!sequel) return;
    for (const lane of sequel.woken) this.lines.wake(this.lines.of(lane));
    if (sequel.answers.length > 0) journal.append({ type: 'answers', atMs: clock.wallMs(), answers: sequel.answers });
  }
}

function newActiveTask(task: Task, hop: Hop, doubtful: boolean): ActiveTask {
  return {
    task,
    hop,
    doubtful,
    leansOnKey: false,
    strikes: 0,
    troubled: false,
    restUntilMs: 0,
    last: undefined,
    throttle: undefined,
  };
}
