import { closeSync, existsSync, openSync, readSync } from 'node:fs';
import { join } from 'node:path';
import type { Journal } from '../journal/journal.js';
import type { StartRecord } from '../journal/records.js';
import type { PreparedRows } from '../request/prepared-row.js';
import { plainText } from '../text/plain-text.js';
import { counted } from '../text/units.js';
import type { Edit } from './edits.js';

/** The options that make a row's request, with their flags. */
const SHAPING = Object.entries({
  baseUrl: '--base-url',
  url: '--url',
  method: '--method',
  header: '--header',
  json: '--json',
  form: '--form',
  body: '--body',
  multipart: '--multipart',
  uploadFile: '--upload-file',
  var: '--var',
  id: '--id',
});
const MOST_CHANGES = 3;
/** Of two long texts, so much is shown before the first difference. */
const CONTEXT_LENGTH = 20;
const READ_BYTES = 64 * 1024;
const LONGEST_LINE_BYTES = 16 * 2 ** 20;

export const WAY_PAST_EDIT =
  'Nothing was sent. Undo the edit, or pass --accept-changes if the new rows are meant to be sent as well.';

interface Scene {
  readonly prepared: PreparedRows;
  readonly journal: Journal;
  /** Where the results of earlier invocations are. */
  readonly folder?: string | undefined;
}

export function describeRow(prepared: PreparedRows, row: number): string {
  const { id, method, url } = prepared.shownAt(row);
  const words = [id && `id ${id},`, method, url].filter(Boolean).join(' ');
  return `row ${prepared.rowNumberAt(row)} (${plainText(words)})`;
}

/** Names both rows, and what differs between them as far as that is known. `step` is the one whose request changed. */
export function describeEdit(scene: Scene, edit: Edit, start: StartRecord, step: string | undefined): string {
  const { prepared, journal } = scene;
  const { ledger } = journal;
  const { goneEntry, newRow, goneCount } = edit;
  const { outcome, url } = journal.stateOf(goneEntry);
  const begun = outcome === 'ok' || outcome === 'unknown' ? `is ${outcome}` : 'has written';
  const state = ledger.isForeign(goneEntry) ? "is another shard's" : begun;
  const gone = `Row ${ledger.rowNumberOf(goneEntry)} of the earlier file${url ? ` (${plainText(url)})` : ''}`;
  const others = goneCount > 1 ? `, as ${goneCount > 2 ? 'have' : 'has'} ${counted(goneCount - 1, 'other')}` : '';
  const ofOptions = SHAPING.flatMap(([name, flag]) =>
    change(flag, ledger.lastStart?.options[name], start.options[name]),
  );
  const ofCells = cellChanges(earlierInput(scene, goneEntry), JSON.parse(prepared.shownAt(newRow).inputJson));
  const changes = [...ofOptions, ...ofCells].slice(0, MOST_CHANGES);
  return [
    `${gone} ${state} and has gone${others}, while ${describeRow(prepared, newRow)} is new.`,
    changes.length > 0 && `What differs: ${changes.join('; ')}.`,
    step !== undefined && `That changes the request of its step "${step}", which has been sent.`,
    'If the one was edited into the other, or a flag or a file that shapes requests has changed, it would be done twice.',
    WAY_PAST_EDIT,
    (ofOptions.length > 0 || ofCells.length === 0) &&
      'After a change of template, --keep-ok keeps the finished rows and sends only the others.',
  ]
    .filter(Boolean)
    .join(' ');
}

type Cells = Readonly<Record<string, unknown>>;

function cellChanges(before: Cells | undefined, now: Cells): string[] {
  if (!before) return [];
  return Object.keys({ ...before, ...now }).flatMap((name) => change(plainText(name), before[name], now[name]));
}

function change(name: string, before: unknown, now: unknown): string[] {
  const [old = '', fresh = ''] = [before, now].map((one) => (typeof one === 'string' ? one : JSON.stringify(one)));
  if (old === fresh) return [];
  let same = 0;
  while (old[same] === fresh[same]) same += 1;
  const from = same > 2 * CONTEXT_LENGTH ? same - CONTEXT_LENGTH : 0;
  const shown = (text: string): string => (text ? `"${from ? '...' : ''}${plainText(text.slice(from))}"` : 'empty');
  return [`${name} was ${shown(old)} and is now ${shown(fresh)}`];
}

/** The journal keeps only digests of a row's cells. The last results have the cells themselves, masked. */
function earlierInput({ journal: { ledger }, folder }: Scene, entry: number): Cells | undefined {
  const path = folder && join(folder, 'results.ndjson');
  const lineIndex = ledger.resultsLayout?.filter((one) => !ledger.isForeign(one)).indexOf(entry) ?? -1;
  if (!path || lineIndex < 0 || !existsSync(path)) return undefined;
  try {
    return JSON.parse(readLine(path, lineIndex)).input;
  } catch (error) {
    // The file is the user's to change, and the refusal stands without it.
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Empty if there is no such line, or it is too long. */
function readLine(path: string, lineIndex: number): string {
  const fd = openSync(path, 'r');
  try {
    const buffer = Buffer.allocUnsafe(READ_BYTES);
    let linesLeft = lineIndex;
    let start = 0;
    for (let position = 0, count = 1; count > 0; position += count) {
      count = readSync(fd, buffer, 0, READ_BYTES, position);
      const chunk = buffer.subarray(0, count);
      for (let at = chunk.indexOf('\n'); at >= 0; at = chunk.indexOf('\n', at + 1)) {
        if (linesLeft-- > 0) start = position + at + 1;
        else if (position + at - start > LONGEST_LINE_BYTES) return '';
        else {
          const line = Buffer.allocUnsafe(position + at - start);
          return line.toString('utf8', 0, readSync(fd, line, 0, line.length, start));
        }
      }
    }
    return '';
  } finally {
    closeSync(fd);
  }
}
