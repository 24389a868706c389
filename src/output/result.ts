import type { Journal, RowState, SentWrite, StepState } from '../journal/journal.js';
import type { StoredReply } from '../journal/records.js';
import { pickFromPages, pickStored } from '../judge/stored-picks.js';
import type { JsonPath, NamedPath } from '../reply/json-path.js';
import type { PreparedRows, ShownRow } from '../request/prepared-row.js';
import { jsonString } from '../text/json-text.js';

/** What is taken from the replies to one request: the job's only one, or a step. */
export interface Extraction {
  readonly name?: string;
  readonly picks: readonly NamedPath[];
  readonly items: JsonPath | undefined;
  readonly includeHeaders: readonly string[];
}

export interface ResultOptions extends Extraction {
  readonly steps: readonly (Extraction & { readonly name: string })[];
}

/** One row, with all that the result files say of it. */
export interface Result {
  /** Its number in the file, from 1. */
  readonly row: number;
  readonly entry: number;
  readonly shown: ShownRow;
  readonly state: RowState;
  readonly write: SentWrite | undefined;
  /** The steps that it has reached, if the job has steps. */
  readonly steps: ReadonlyMap<string, StepState> | undefined;
  /** The JSON of each of `ResultReader.pickNames`. Nothing where its request has not been answered. */
  readonly picks: readonly (string | undefined)[];
}

export function extractionsOf(options: ResultOptions): readonly Extraction[] {
  return options.steps.length > 0 ? options.steps : [options];
}

export function pickNamesOf({ name: step, picks }: Extraction): string[] {
  return picks.map(({ name }) => (step === undefined ? name : `${step}.${name}`));
}

/** Reads the rows of the input beside the journal. */
export class ResultReader {
  /** Picks that see items are in the item files instead. */
  readonly pickNames: readonly string[];
  readonly #journal: Journal;
  readonly #prepared: PreparedRows;
  readonly #options: ResultOptions;
  readonly #picking: readonly { readonly step: string | undefined; readonly paths: readonly JsonPath[] }[];
  readonly #pickLabels: readonly string[];

  constructor(journal: Journal, prepared: PreparedRows, options: ResultOptions) {
    const picking = extractionsOf(options).filter(({ picks, items }) => picks.length > 0 && !items);
    this.pickNames = picking.flatMap(pickNamesOf);
    this.#journal = journal;
    this.#prepared = prepared;
    this.#options = options;
    this.#picking = picking.map(({ name, picks }) => ({ step: name, paths: picks.map(({ path }) => path) }));
    this.#pickLabels = this.pickNames.map((name, at) => `${at > 0 ? ',' : ''}${JSON.stringify(name)}:`);
  }

  at(index: number): Result {
    const journal = this.#journal;
    const { ledger } = journal;
    const entry = ledger.layout[index] ?? 0;
    const write = journal.lastWriteOf(entry);
    const steps = this.#options.steps.length > 0 ? journal.stepsOf(entry) : undefined;
    const state = journal.stateOf(entry);
    const picks: (string | undefined)[] = [];
    for (const { step, paths } of this.#picking) {
      const source = step === undefined ? { entry, ...state } : steps?.get(step);
      if (!source?.reply) picks.push(...paths.map(() => undefined));
      else if (!source.pages) picks.push(...pickStored(paths, source.reply));
      else picks.push(...pickFromPages(paths, this.repliesOf(source.entry, source), source.pages));
    }
    return { row: ledger.rowNumberAt(index), entry, shown: this.#prepared.shownAt(index), state, write, steps, picks };
  }

  /** An entry's pages in order, each read from the journal when its turn comes; or else its one reply. */
  *repliesOf(entry: number, { reply, pages }: Pick<RowState, 'reply' | 'pages'>): Iterable<StoredReply> {
    if (pages) for (const page of this.#journal.pagesOf(entry)) yield page.reply;
    if (reply) yield reply;
  }

  /** Writes a `RowResult`, digit for digit. A list goes page by page, since it may be longer than any string. */
  writeJsonLine(result: Result, write: (text: string) => void): void {
    const { row, shown, state } = result;
    const { outcome, attempts, durationMs, error, reply } = state;
    const { items, includeHeaders } = this.#options.steps.find(({ name }) => name === state.step) ?? this.#options;
    write(
      `{"row":${row},"id":${textOrNull(shown.id)},"outcome":"${outcome}","status":${reply?.status ?? null},` +
        `"attempts":${attempts},"method":${textOrNull(shown.method)},"url":${textOrNull(shown.url)},` +
        `"durationMs":${durationMs ?? null},"error":${error ? JSON.stringify(error, ['code', 'message']) : null},"body":`,
    );
    let truncated = reply?.truncated;
    if (items) write('null');
    else if (!reply || !state.pages) write(bodyJson(reply));
    else {
      let separator = '[';
      for (const page of this.repliesOf(result.entry, state)) {
        write(separator);
        write(bodyJson(page));
        separator = ',';
        truncated ||= page.truncated;
      }
      write(']');
    }
    let rest = field('bodyBase64', reply?.base64) + field('truncated', truncated) + field('savedTo', reply?.savedTo);
    rest += field('finalUrl', reply?.finalUrl) + field('location', reply?.location);
    if (includeHeaders.length > 0) rest += `,"headers":${JSON.stringify(reply?.headers ?? {}, [...includeHeaders])}`;
    rest += `${this.#historyFields(result)},"picks":{`;
    for (const [at, label] of this.#pickLabels.entries()) rest += label + (result.picks[at] ?? 'null');
    write(`${rest}},"input":${shown.inputJson}}\n`);
  }

  #historyFields({ write, steps, state: { outcome: rowOutcome, settled, warnings } }: Result): string {
    let fields = write ? `${field('idempotencyKey', write.key)},"sentAt":"${isoDate(write.atMs)}"` : '';
    if (settled) fields += field('settled', { by: settled.by, at: isoDate(settled.atMs) });
    if (warnings?.length) fields += field('warnings', warnings);
    if (!steps) return fields;
    const members = this.#options.steps.map(({ name }) => {
      // A step that was added after the row had finished is never made for it.
      const { outcome = rowOutcome === 'ok' ? 'passed-over' : 'pending', reply, attempts = 0 } = steps.get(name) ?? {};
      return `${jsonString(name)}:{"outcome":"${outcome}","status":${reply?.status ?? null},"attempts":${attempts}}`;
    });
    return `${fields},"steps":{${members.join(',')}}`;
  }
}

function field(name: string, value: unknown): string {
  return value === undefined ? '' : `,"${name}":${JSON.stringify(value)}`;
}

function textOrNull(text: string | null): string {
  return text === null ? 'null' : jsonString(text);
}

function bodyJson(reply: StoredReply | undefined): string {
  return reply?.json ?? (reply?.text === undefined ? 'null' : JSON.stringify(reply.text));
}

let lastDate = { wallMs: Number.NaN, text: '' };

/** Neighbouring rows often left in the same millisecond, and formatting a date is slow. */
function isoDate(wallMs: number): string {
  if (wallMs !== lastDate.wallMs) lastDate = { wallMs, text: new Date(wallMs).toISOString() };
  return lastDate.text;
}
