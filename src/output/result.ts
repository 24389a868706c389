import type { Journal, RowState } from '../journal/journal.js';
import type { StoredReply } from '../journal/records.js';
import { JsonDocument, pickJson } from '../judge/json-path.js';
import type { JudgeOptions } from '../judge/judge.js';
import type { ShownRow } from '../request/prepared-row.js';
import { jsonString, textOfValue } from '../text/json-text.js';

export type ResultOptions = Pick<JudgeOptions, 'picks' | 'includeHeaders'>;

/** One row, with all that the result files say of it. */
export interface Result {
  /** From 1. */
  readonly row: number;
  readonly shown: ShownRow;
  readonly state: RowState;
  /** For a list: its pages in order, read from the journal each time that they are asked for. */
  readonly pages: (() => Iterable<StoredReply>) | undefined;
  /** The JSON of each pick. */
  readonly picks: readonly string[];
}

export function resultOf(journal: Journal, row: number, shown: ShownRow, { picks }: ResultOptions): Result {
  const entry = journal.ledger.layout[row] ?? 0;
  const state = journal.stateOf(entry);
  const { reply } = state;
  const pages =
    reply && state.pages
      ? function* (): Iterable<StoredReply> {
          for (const page of journal.pagesOf(entry)) yield page.reply;
          yield reply;
        }
      : undefined;
  const json = picks.length > 0 && pages ? `[${Array.from(pages(), bodyJson).join(',')}]` : reply?.json;
  const document = picks.length > 0 && json !== undefined ? new JsonDocument(json) : undefined;
  const picked = picks.map(({ path }) =>
    document ? pickJson(path, document) : (reply?.picks?.[path.source] ?? 'null'),
  );
  return { row: row + 1, shown, state, pages, picks: picked };
}

/** Writes a line of `results.ndjson`. A list goes page by page, since it may be longer than any string. */
export function writeJsonLine(result: Result, options: ResultOptions, write: (text: string) => void): void {
  const { row, shown, state, pages, picks } = result;
  const { outcome, attempts, durationMs, error, reply } = state;
  const text = JSON.stringify;
  write(
    `{"row":${row},"id":${textOrNull(shown.id)},"outcome":"${outcome}","status":${reply?.status ?? null},` +
      `"attempts":${attempts},"method":${textOrNull(shown.method)},"url":${textOrNull(shown.url)},` +
      `"durationMs":${durationMs ?? null},"error":${error ? text({ code: error.code, message: error.message }) : null},"body":`,
  );
  let truncated = reply?.truncated;
  if (pages) {
    let separator = '[';
    for (const page of pages()) {
      write(separator + bodyJson(page));
      separator = ',';
      truncated ||= page.truncated;
    }
  }
  let rest = pages ? ']' : bodyJson(reply);
  if (reply?.base64 !== undefined) rest += `,"bodyBase64":"${reply.base64}"`;
  if (truncated) rest += ',"truncated":true';
  if (reply?.savedTo !== undefined) rest += `,"savedTo":${text(reply.savedTo)}`;
  if (reply?.finalUrl !== undefined) rest += `,"finalUrl":${text(reply.finalUrl)}`;
  if (options.includeHeaders.length > 0) rest += `,"headers":${text(reply?.headers ?? {})}`;
  const picked = options.picks.map(({ name }, at) => `${text(name)}:${picks[at]}`).join(',');
  write(`${rest},"picks":{${picked}},"input":${shown.inputJson}}\n`);
}

/** The cells that `results.csv` adds to the user's own. */
export function addedCells({ row, state: { outcome, reply, attempts, error }, picks }: Result): string[] {
  const preface = outcome === 'unknown' ? `row ${row} is in doubt: ` : '';
  return [
    outcome,
    `${reply?.status ?? ''}`,
    `${attempts}`,
    error ? preface + error.message : '',
    ...picks.map(textOfValue),
  ];
}

function textOrNull(text: string | null): string {
  return text === null ? 'null' : jsonString(text);
}

function bodyJson(reply: StoredReply | undefined): string {
  return reply?.json ?? (reply?.text === undefined ? 'null' : JSON.stringify(reply.text));
}
