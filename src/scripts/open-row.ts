import type { Fault, Reply } from '../exchange.js';
import type { Answer, StoredReply } from '../journal/records.js';
import { judge } from '../judge/judge.js';
import { pickFromPages, pickStored } from '../judge/stored-picks.js';
import { type JsonPath, pickJson } from '../reply/json-path.js';
import { bodyOf } from '../reply/reply-body.js';
import { isFault, type Picks, type RowStep } from '../request/prepared-row.js';
import { secretsOf } from '../secrets/credentials.js';
import { MASK } from '../secrets/mask.js';
import { textOfValue } from '../text/json-text.js';
import type { ScriptContext } from './context.js';
import type { Step } from './step.js';
import type { Exchange, Script } from './task.js';

/** What a finished step was answered. `live` is the reply as it came, and is at hand only in the same invocation. */
interface StepReply {
  readonly step: Step;
  readonly stored: StoredReply | undefined;
  readonly live: Reply | undefined;
  /** The picks that have been taken from `stored`, by name. */
  readonly picked: Map<string, string>;
  /** Of a list: its entry, and how many pages it has, of which `stored` is the last. */
  readonly list?: { readonly entry: number; readonly pages: number };
}

/** A pick that is needed, and whose value the journal does not have. */
interface Lack {
  readonly source: StepReply;
  readonly pick: string;
}

/** A row that has begun and not ended: what its steps have picked so far, and the answers that wait to be written. */
export class OpenRow {
  readonly earlyAnswers: Answer[] = [];
  readonly #sources = new Map<string, StepReply>();
  #rowSteps: readonly RowStep[] | undefined;
  #lack: Lack | undefined;

  constructor(
    readonly context: ScriptContext,
    readonly index: number,
  ) {}

  get entry(): number {
    return this.context.journal.ledger.layout[this.index] ?? 0;
  }

  /** The step's templates, with this row's cells. */
  templatesOf({ index }: Step): RowStep {
    this.#rowSteps ??= this.context.prepared.stepsAt(this.index);
    const templates = this.#rowSteps[index];
    if (!templates) throw new RangeError(`there is no step ${index + 1}`);
    return templates;
  }

  /** Later templates take the step's picks from this reply. */
  keep(
    step: Step,
    { entries: [entry = 0], reply, pages }: Pick<Answer, 'entries' | 'reply' | 'pages'>,
    live?: Reply,
  ): void {
    const list = pages === undefined ? undefined : { entry, pages };
    this.#sources.set(step.name, { step, stored: reply, live: list ? undefined : live, picked: new Map(), list });
  }

  /** A pick that is lacking comes back masked or blank, so what is filled with this must not be sent. */
  readonly picksToShow: Picks = (stepName, name) => {
    const source = this.#sources.get(stepName);
    const pick = source?.step.options.picks.find((one) => one.name === name);
    if (!source || !pick) return undefined;
    const { stored, live, list } = source;
    const json = source.picked.get(name) ?? this.#storedPick(source, pick.path);
    source.picked.set(name, json);
    // Only a body says whether it was masked.
    const isMasked = json.includes(MASK) && (stored?.masked || list !== undefined || pick.path.header !== undefined);
    if (isMasked && live) return pickJson(pick.path, bodyOf(live));
    if (isMasked || (json === 'null' && !list && !isWhole(stored) && (!live || live.truncated)))
      this.#lack ??= { source, pick: name };
    return json;
  };

  /** Fills a template with picks that are fit to be sent. A read whose pick was masked is made again for it. */
  *fill<Filled>(template: (picks: Picks) => Filled | Fault): Script<Filled | Fault> {
    for (;;) {
      this.#takeLack();
      const filled = template(this.picksToShow);
      const lack = this.#takeLack();
      if (!lack) return filled;
      const fault = yield* this.#readAgain(lack);
      if (fault) return fault;
    }
  }

  #storedPick({ stored, list }: StepReply, path: JsonPath): string {
    if (!stored) return 'null';
    if (!list) return pickStored([path], stored).join();
    const earlier = list.pages > 1 ? Array.from(this.context.journal.pagesOf(list.entry), ({ reply }) => reply) : [];
    return pickFromPages([path], [...earlier, stored], list.pages).join();
  }

  #takeLack(): Lack | undefined {
    const lack = this.#lack;
    this.#lack = undefined;
    return lack;
  }

  *#readAgain(lack: Lack): Script<Fault | undefined> {
    const { step, stored, live, list } = lack.source;
    const prepared = yield* this.fill((picks) => this.templatesOf(step).prepare(picks));
    if (isFault(prepared)) return prepared;
    if (live || list || prepared.request.effect !== 'read') return lackFault(lack);
    const hop = this.context.hops.aside(this.index, step, prepared);
    const exchange = withPickedSecrets(yield* step.fetchAfresh(hop), step);
    const { error, reply } = judge(hop, exchange, step.options);
    if (error) return { code: error.code, message: `step ${step.name} had to be read again: ${error.message}` };
    // What was stored whole stays as it was, since writes may have been made with it.
    this.#sources.set(step.name, {
      step,
      stored: isWhole(stored) ? stored : reply,
      live: exchange.reply,
      picked: new Map(),
    });
    return undefined;
  }
}

/** A pick that is used as a credential is one from the moment that it comes, and is masked in that very reply. */
export function withPickedSecrets(exchange: Exchange, { credentialPicks, options }: Step): Exchange {
  const { reply, request } = exchange;
  if (!reply || credentialPicks.length === 0) return exchange;
  const values = options.picks
    .filter(({ name }) => credentialPicks.includes(name))
    .map(({ path }) => textOfValue(pickJson(path, bodyOf(reply))));
  return { ...exchange, request: { ...request, secrets: [...request.secrets, ...secretsOf(values)] } };
}

/** Whether a pick that finds nothing in it would have found nothing in the reply as it came. */
export function isWhole(stored: StoredReply | undefined): boolean {
  return stored !== undefined && (!stored.truncated || stored.picks !== undefined);
}

function lackFault({ source: { step, stored }, pick }: Lack): Fault {
  const cause = isWhole(stored)
    ? 'it held a credential, which is never stored. If that step changes nothing, give it "effect: read"'
    : 'its reply was never seen whole. Give that step a verify-url, so that its record can be found';
  return {
    code: 'pick-unavailable',
    message: `nothing was sent, since the pick "${pick}" of step ${step.name} is not known: ${cause}`,
  };
}
