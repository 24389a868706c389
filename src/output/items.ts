import { contentOf } from '../judge/stored-reply.js';
import { itemsOf } from '../reply/items.js';
import type { JsonDocument } from '../reply/json-document.js';
import { pickJson } from '../reply/json-path.js';
import type { WarningTally } from '../report/warnings.js';
import { FirstSeen } from '../request/first-seen.js';
import { textOfValue } from '../text/json-text.js';
import { plainText } from '../text/plain-text.js';
import { formatCount } from '../text/units.js';
import { type Extraction, pickNamesOf, type Result, type ResultReader } from './result.js';

/** Items whose keys are data, such as dates, would otherwise make a table of any width. */
const MAX_FIELD_COLUMNS = 1000;
/** What lies deeper than a name of this length stays JSON in one cell. */
const MAX_FIELD_NAME_LENGTH = 200;
/** The column of an item that is no object, and the prefix of a field that a column of the row has the name of. */
const ITEM = 'item';

interface Item {
  readonly list: Extraction;
  readonly document: JsonDocument;
  /** The JSON of each of the list's picks. */
  readonly picks: readonly string[];
}

/**
 * `--items`, read from the stored pages one at a time. The lines of `items.ndjson` come first, since the columns of
 * `items.csv` are known only when every item has been seen.
 */
export class ItemTable {
  count = 0;
  readonly #results: ResultReader;
  readonly #lists: readonly Extraction[];
  readonly #pickNames: ReadonlyMap<Extraction, readonly string[]>;
  /** The place of each pick, and then of each field, among the columns that follow the row's own. */
  readonly #columns = new Map<string, number>();

  constructor(results: ResultReader, lists: readonly Extraction[]) {
    this.#results = results;
    this.#lists = lists;
    this.#pickNames = new Map(lists.map((list) => [list, pickNamesOf(list)]));
    for (const name of lists.flatMap(pickNamesOf)) this.#columns.set(name, this.#columns.size);
  }

  writeJsonLines(result: Result, write: (text: string) => void, tally: WarningTally): void {
    const { row, shown } = result;
    const ids = new FirstSeen();
    let number = 0;
    for (const { list, document, picks } of this.#itemsIn(result)) {
      this.count += 1;
      const names = this.#pickNames.get(list) ?? [];
      const picked = names.map((name, at) => `${JSON.stringify(name)}:${picks[at]}`).join(',');
      const step = list.name === undefined ? '' : `"step":${JSON.stringify(list.name)},`;
      write(`{"row":${row},${step}"item":${document.json},"picks":{${picked}},"input":${shown.inputJson}}\n`);
      const id = document.at('id')?.text;
      if (id !== undefined && id !== 'null' && ids.claim(`${list.name} ${id}`, ++number)) {
        tally.add('repeated-id', 'Items of one list have the same id, as when it changes while it is paged', row);
      }
      for (const [at, name] of names.entries()) {
        if (picks[at] === 'null') tally.add('blank-pick', `--pick ${plainText(name)} is blank for some items`, row);
      }
      if (names.length === 0) forEachField(document, '', (name) => this.#addColumn(name, row, tally));
    }
  }

  heading(ownColumns: readonly string[]): string[] {
    const taken = new Set(ownColumns.map((name) => name.toLowerCase()));
    const added = [...this.#columns.keys()].map((name) => (taken.has(name.toLowerCase()) ? `${ITEM}.${name}` : name));
    return [...ownColumns, ...added];
  }

  *csvRows(result: Result): Iterable<string[]> {
    const own = result.shown.cells;
    const blanks = [...own, ...Array.from(this.#columns, () => '')];
    for (const { list, document, picks } of this.#itemsIn(result)) {
      const cells = blanks.slice();
      const put = (name: string, json: string): void => {
        const column = this.#columns.get(name);
        if (column !== undefined) cells[own.length + column] = textOfValue(json);
      };
      for (const [at, name] of this.#pickNames.get(list)?.entries() ?? []) put(name, picks[at] ?? 'null');
      if (picks.length === 0) forEachField(document, '', (name, value) => put(name, value.json));
      yield cells;
    }
  }

  #addColumn(name: string, row: number, tally: WarningTally): void {
    if (this.#columns.has(name)) return;
    if (this.#columns.size < MAX_FIELD_COLUMNS) this.#columns.set(name, this.#columns.size);
    else
      tally.add(
        'too-many-fields',
        `items.csv has only the first ${formatCount(MAX_FIELD_COLUMNS)} fields. items.ndjson has all`,
        row,
      );
  }

  *#itemsIn({ entry, state, steps }: Result): Iterable<Item> {
    if (state.outcome !== 'ok') return;
    for (const list of this.#lists) {
      const source = list.name === undefined ? { entry, ...state } : steps?.get(list.name);
      if (!source || !list.items) continue;
      for (const reply of this.#results.repliesOf(source.entry, source)) {
        const content = contentOf(reply);
        for (const document of itemsOf(list.items, content) ?? []) {
          const picks = list.picks.map(({ path }) => pickJson(path, { headers: content.headers, document }));
          yield { list, document, picks };
        }
      }
    }
  }
}

/** Visits the members of an object, nested ones as `a.b`. A list stays one value. */
function forEachField(value: JsonDocument, path: string, visit: (name: string, value: JsonDocument) => void): void {
  const names = value.text.startsWith('{') && path.length < MAX_FIELD_NAME_LENGTH ? value.names : undefined;
  if (!names) visit(path || ITEM, value);
  else
    for (const [at, child] of value.children.entries()) forEachField(child, `${path && `${path}.`}${names[at]}`, visit);
}
