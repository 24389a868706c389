import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { type Fault, isSuccess, type Reply } from '../exchange.js';
import { saveFault } from '../http/faults.js';
import type { Download } from '../http/sender.js';
import type { Journal } from '../journal/journal.js';
import type { Answer, StoredReply } from '../journal/records.js';
import { judgePage, replyFault } from '../judge/judge.js';
import { pickStored } from '../judge/stored-picks.js';
import { JsonDocument } from '../reply/json-document.js';
import { bodyOf } from '../reply/reply-body.js';
import { isFault, type Picks, type PreparedRow } from '../request/prepared-row.js';
import { MASK, mask } from '../secrets/mask.js';
import { formatDuration } from '../text/units.js';
import { type OpenRow, withPickedSecrets } from './open-row.js';
import { linkIn, resolve } from './redirects.js';
import type { Step, StepOptions } from './step.js';
import type { Exchange, Fetch, Hop, Script } from './task.js';

const ACCEPTED = 202;
const WAIT_GROWTH = 1.5;
const LONGEST_WAIT_IN_INTERVALS = 30;
const BLANKS = new Set([undefined, 'null', '""']);
const EMPTY_OBJECT = { document: new JsonDocument('{}') };
const NO_ADDRESS: Fault = {
  code: 'no-poll-address',
  message: 'it was accepted, but the reply does not say where to ask how it ended. Resume with a --poll-url',
};

/** The answer that an entry's polling goes on from. A write that lacked an address may now have been given one. */
export function openPollOf(journal: Journal, entry: number, { options }: Step): Answer | undefined {
  const open = journal.pollOf(entry);
  if (open || options.pollUrl === undefined || !journal.ledger.isApplied(entry)) return open;
  const { error, reply } = journal.stateOf(entry);
  return error?.code === NO_ADDRESS.code
    ? { entries: [entry], outcome: 'pending', reply, poll: { url: '' } }
    : undefined;
}

/**
 * Sends a request, and asks after the job that it began until that has ended. The address is written in one record
 * with the submission's attempt, so a later invocation polls on, and never submits again.
 */
export class Polling {
  /** What brought the reply that ended the job, unless the first request did. */
  lastPoll: Hop | undefined;
  #opening: Answer | undefined;
  #hasEnded = false;
  #timeout: Fault | undefined;

  constructor(
    readonly row: OpenRow,
    readonly step: Step,
    readonly submit: Fetch,
  ) {}

  /** The job was accepted, and has not been seen to end. */
  get isOpen(): boolean {
    return this.#opening !== undefined && !this.#hasEnded;
  }

  /** Gives the last reply as if it had answered `first`. */
  *fetch(first: Hop): Script<Exchange> {
    const { row, step } = this;
    const { entries } = first;
    // Only the rows that a pack's result turned away come here twice, and they are a new job.
    const isRepeat = this.#hasEnded;
    if (isRepeat) {
      const ended = [...row.earlyAnswers.splice(0), { entries, outcome: 'pending', interim: true } as const];
      row.earlyAnswers.push(...ended.map((answer): Answer => ({ ...answer, endsPoll: true })));
    }
    this.#hasEnded = false;
    this.#opening = isRepeat ? undefined : openPollOf(row.context.journal, entries[0] ?? 0, step);
    if (!this.#opening) return yield* this.#submit(first);
    row.keep(step, this.#opening);
    return yield* this.#pollToEnd(first, sendable(this.#opening.poll?.url ?? ''), undefined);
  }

  /** Makes the answers that were judged from `fetch`'s exchange say how the job stands. */
  conclude(answers: readonly Answer[]): readonly Answer[] {
    const opening = this.#opening;
    if (!opening) return answers;
    if (this.#timeout) return [{ ...opening, error: this.#timeout, interim: undefined }];
    // A result that told nothing of any row may yet be fetched again, with other flags.
    const endsPoll = (this.#hasEnded && answers.some(({ outcome }) => outcome !== 'unknown')) || undefined;
    return answers.map((answer) => {
      const reply = answer.reply && this.#withFirstPicks(answer.reply, opening.reply);
      return { ...answer, reply, endsPoll };
    });
  }

  *#submit(first: Hop): Script<Exchange> {
    const { row, step } = this;
    const { options } = step;
    // A body that goes straight to a file can be neither picked from nor tested.
    const download = options.pollUrl === undefined ? streamed(first, options) : undefined;
    const exchange = yield* this.submit({ ...first, download });
    const { reply } = exchange;
    const answer = judgePage(first, exchange, { ...options, items: undefined });
    if (answer.outcome !== 'ok' || !reply || !isSuccess(reply.status)) return exchange;

    row.keep(step, answer, reply);
    const location = locationIn(exchange, options);
    const target = yield* this.#target(location);
    const isAccepted = reply.status === ACCEPTED;
    const hasEnded = options.until
      ? isOver(reply, options, isAccepted || !isFault(target))
      : !isAccepted && (isFault(target) || options.pollUrl === undefined);
    if (hasEnded) return saved(exchange, first, download);
    if (isFault(target) && first.request.effect !== 'read') return { ...exchange, fault: target, applied: true };
    if (!isFault(target)) this.#open(first, answer.reply, location, exchange.request.secrets);
    return yield* this.#pollToEnd(first, location, exchange);
  }

  /** `submitted` is absent where an earlier invocation made the submission. */
  *#pollToEnd(first: Hop, firstLocation: string | undefined, submitted: Exchange | undefined): Script<Exchange> {
    const { row, step } = this;
    const { options } = step;
    const { clock, hops } = row.context;
    const applied = first.request.effect !== 'read' || undefined;
    const download = streamed(first, options);
    // The reply stands for the job's result, so a login page must fail it even where nothing is picked.
    const policy = { ...step.policy, hasPicks: true };
    const deadlineMs = clock.nowMs() + options.pollTimeoutMs;
    let location = firstLocation;
    let last = submitted;
    for (let count = 0; ; count++) {
      const target = yield* this.#target(location);
      const stopped = (fault: Fault): Exchange => ({
        request: first.request,
        reply: last?.reply,
        fault,
        doubtful: false,
        applied,
      });
      if (isFault(target) && applied) return stopped(target);
      const nowMs = clock.nowMs();
      const waitMs = last ? last.retryAfterMs || Math.min(waitMsOf(count, options), deadlineMs - nowMs) : 0;
      if (last && (nowMs >= deadlineMs || waitMs > deadlineMs - nowMs)) return stopped(this.#timeOut(first));

      // A read with no address is asked again.
      const asked = isFault(target) ? first : hops.aside(row.index, step, target);
      const hop: Hop = { ...asked, entries: first.entries, policy, download, follows: true };
      last = withPickedSecrets(yield* step.fetchAfresh({ ...hop, notBeforeMs: nowMs + waitMs }), step);
      const { reply, request } = last;
      const secrets = [...(submitted ?? first).request.secrets, ...request.secrets];
      const finalUrl = last.finalUrl ?? request.shownOrigin + request.shownPath;
      const exchange: Exchange = { ...last, request: { ...request, secrets }, doubtful: false, applied, finalUrl };
      const fault = exchange.fault ?? (reply && replyFault(reply, exchange, { ...options, items: undefined }));
      if (fault || !reply) return { ...exchange, fault };
      if (options.until ? isOver(reply, options, reply.status === ACCEPTED) : reply.status !== ACCEPTED) {
        this.lastPoll = hop;
        this.#hasEnded = true;
        // A pack's results speak for themselves, and one that was turned away did nothing.
        return saved(row.context.options.pack ? { ...exchange, applied: undefined } : exchange, first, download);
      }
      const moved = reply.status === ACCEPTED ? locationIn(last, options) : undefined;
      if (moved !== undefined && moved !== location && options.pollUrl === undefined) {
        location = moved;
        this.#open(first, this.#opening?.reply, moved, secrets);
      }
    }
  }

  #open({ entries }: Hop, reply: StoredReply | undefined, location = '', secrets: readonly string[]): void {
    this.#opening = { entries, outcome: 'pending', reply, poll: { url: mask(location, secrets) }, interim: true };
    this.row.earlyAnswers.push(this.#opening);
  }

  #timeOut({ entries }: Hop): Fault {
    const limit = formatDuration(this.step.options.pollTimeoutMs);
    this.#opening = { ...this.#opening, entries, outcome: 'pending' };
    this.#timeout = {
      code: 'poll-timeout',
      message: `its job had not ended within ${limit} (--poll-timeout). Resume to poll on`,
    };
    return this.#timeout;
  }

  /** The request that asks after the job: `--poll-url`, unless a pick that it needs is blank, or else `location`. */
  *#target(location: string | undefined): Script<PreparedRow | Fault> {
    const { row, step } = this;
    const templates = row.templatesOf(step);
    if (step.options.pollUrl === undefined) {
      return location === undefined ? NO_ADDRESS : yield* row.fill((picks) => templates.poll(picks, location));
    }
    return yield* row.fill((picks) => {
      let blank: string | undefined;
      const watched: Picks = (stepName, name) => {
        const json = picks(stepName, name);
        if (stepName === step.name && BLANKS.has(json)) blank = name;
        return json;
      };
      const prepared = templates.poll(watched);
      const message = `it was accepted, but the pick "${blank}", which --poll-url needs, found nothing in the reply`;
      return blank === undefined ? prepared : { code: NO_ADDRESS.code, message };
    });
  }

  /** A pick that finds nothing in the last reply, such as the job's id, keeps what it found in the first. */
  #withFirstPicks(last: StoredReply, first: StoredReply | undefined): StoredReply {
    const paths = this.step.options.picks.map(({ path }) => path);
    const [lastPicks, firstPicks] = [pickStored(paths, last), first ? pickStored(paths, first) : []];
    const kept = paths.flatMap(({ source }, at) => {
      const json = firstPicks[at] ?? 'null';
      return lastPicks[at] === 'null' && json !== 'null' ? [[source, json]] : [];
    });
    if (kept.length === 0) return last;
    return { ...last, masked: last.masked ?? first?.masked, picks: { ...last.picks, ...Object.fromEntries(kept) } };
  }
}

function locationIn({ reply, request }: Exchange, { until }: StepOptions): string | undefined {
  const link = linkIn((until && reply?.headers['operation-location']) || reply?.headers.location);
  return link === undefined ? undefined : resolve(link, request)?.href;
}

/** A stored address without its masked parameters. The poll gets its credentials from the row's own request. */
function sendable(stored: string): string | undefined {
  const [address = '', query = ''] = stored.split(/\?(.*)/s);
  const kept = query.split('&').filter((parameter) => parameter && !parameter.endsWith(`=${MASK}`));
  const url = kept.length > 0 ? `${address}?${kept.join('&')}` : address;
  return url === '' || url.includes(MASK) ? undefined : url;
}

/** With `wantsEvidence`, a rule like `$.state!=running` does not count of a reply that has no `state` at all. */
function isOver(reply: Reply, { until }: StepOptions, wantsEvidence: boolean): boolean {
  const body = bodyOf(reply);
  if (!until?.holds(body)) return false;
  return !wantsEvidence || !until.holds(EMPTY_OBJECT) || until.path.find(body).length > 0;
}

function waitMsOf(count: number, { pollEveryMs }: StepOptions): number {
  return pollEveryMs * Math.min(WAIT_GROWTH ** count, LONGEST_WAIT_IN_INTERVALS);
}

/** Only the last reply is saved, and `--until` has to read a reply to know that it is the last. */
function streamed({ download }: Hop, { until }: StepOptions): Download | undefined {
  if (!download || until) return undefined;
  return { ...download, wanted: (status) => status !== ACCEPTED && download.wanted(status) };
}

/** Puts a body that was not streamed where `--save` expects it. */
function saved(exchange: Exchange, { download, request }: Hop, streamedTo: Download | undefined): Exchange {
  const { reply } = exchange;
  if (!download || !reply || streamedTo?.wanted(reply.status)) return exchange;
  const unsaved = (fault: Fault): Exchange => ({ ...exchange, fault, applied: request.effect !== 'read' || undefined });
  if (reply.truncated) return unsaved({ code: 'reply-too-long', message: 'the reply was cut. Raise --max-body' });
  try {
    mkdirSync(dirname(download.path), { recursive: true });
    writeFileSync(download.path, reply.body, { flush: true });
    return exchange;
  } catch (error) {
    const { code, message } = saveFault(error);
    return unsaved({ code, message: mask(message, request.secrets) });
  }
}
