import type { Fault } from '../exchange.js';
import { itemsOf } from '../reply/items.js';
import type { JsonDocument } from '../reply/json-document.js';
import type { Content, JsonPath } from '../reply/json-path.js';
import { textOfValue } from '../text/json-text.js';
import { plainText } from '../text/plain-text.js';
import { counted } from '../text/units.js';

export interface PairingOptions {
  readonly results: JsonPath | undefined;
  readonly match?: { readonly item: JsonPath; readonly result: JsonPath } | undefined;
}

/** A field's value in each item or result, in lower case, since servers tidy addresses and codes. */
interface FieldValues {
  readonly name: string;
  readonly values: (string | undefined)[];
}

const DEEPEST_FIELD = 8;

/** The result of each of a pack's `items`, or why it has none. Nothing if the reply is one answer for them all. */
export function pairResults(
  items: readonly JsonDocument[],
  content: Content,
  { results: path, match }: PairingOptions,
): (JsonDocument | Fault)[] | undefined {
  const { document } = content;
  if (!path && !match && !document?.isList) return undefined;
  const results = path ? (itemsOf(path, content) ?? path.find(content)) : document?.isList ? document.children : [];
  if (match) return pairByMatch(items, results, match);
  const forAll = (message: string): Fault[] => items.map(() => mismatch(message));
  if (results.length !== items.length) {
    const finder = path ? `--batch-results ${path.source} finds` : 'the reply lists';
    return forAll(
      `${finder} ${counted(results.length, 'result')} for ${counted(items.length, 'row')}, so none can be told to be this row's`,
    );
  }
  // An index that the rows sent is their own data.
  const isIndexed = !items.some((item) => item.at('index'));
  const ordered = (isIndexed && byIndex(results, 0)) || results;
  // Counted from 1 it may be a rank, and no place, so it can only cast doubt on the order.
  const isRanked = isIndexed && byIndex(results, 1)?.some((result, at) => result !== results[at]);
  const shuffled = isRanked ? 'index' : shuffledField(items, ordered);
  if (shuffled === undefined) return [...ordered];
  return forAll(
    `the results come in another order than the rows, going by "${plainText(shuffled, 40)}". Pair them with --batch-match`,
  );
}

function mismatch(message: string): Fault {
  return { code: 'pack-mismatch', message };
}

function pairByMatch(
  items: readonly JsonDocument[],
  results: readonly JsonDocument[],
  match: NonNullable<PairingOptions['match']>,
): (JsonDocument | Fault)[] {
  const keyOf = (path: JsonPath, document: JsonDocument): string => textOfValue(path.find({ document })[0]?.json ?? '');
  const groups = (path: JsonPath, documents: readonly JsonDocument[]): Map<string, JsonDocument[]> => {
    const byKey = new Map<string, JsonDocument[]>();
    for (const document of documents) {
      const key = keyOf(path, document);
      byKey.set(key, [...(byKey.get(key) ?? []), document]);
    }
    return byKey;
  };
  const [itemsByKey, resultsByKey] = [groups(match.item, items), groups(match.result, results)];
  return items.map((item) => {
    const key = keyOf(match.item, item);
    if (key === '') return mismatch(`--batch-match finds nothing at ${match.item.source} in this row's body`);
    if (itemsByKey.get(key)?.length !== 1)
      return mismatch(`--batch-match cannot tell this row from another with its ${match.item.source}`);
    const found = resultsByKey.get(key) ?? [];
    return (
      (found.length === 1 && found[0]) ||
      mismatch(`--batch-match finds ${counted(found.length, 'result')} for this row`)
    );
  });
}

/** The results in the order of their `index`, if those count up from `first` with no gap. */
function byIndex(results: readonly JsonDocument[], first: number): JsonDocument[] | undefined {
  const indexed = new Map(results.map((result) => [result.at('index')?.text, result]));
  const ordered = results.flatMap((_, index) => indexed.get(`${first + index}`) ?? []);
  return ordered.length === results.length ? ordered : undefined;
}

/** The name of a field whose values come back as they were sent, but in other places. */
function shuffledField(items: readonly JsonDocument[], results: readonly JsonDocument[]): string | undefined {
  const sentColumns = columnsOf(items);
  return columnsOf(results).find((got) => {
    // An item that is a bare value has no name, and may come back under any.
    const mayBeRenamed = isUnmistakable(got);
    const namesakes = sentColumns.filter(({ name }) => name === got.name || name === '' || mayBeRenamed);
    const isInOrder = ({ values }: FieldValues): boolean =>
      got.values.every((value, at) => value === undefined || value === values[at]);
    return !namesakes.some(isInOrder) && namesakes.some((sent) => isDrawnFrom(got, sent));
  })?.name;
}

/** Three or more different words can hardly be the sent ones by chance, as a server's own numbers can. */
function isUnmistakable({ values }: FieldValues): boolean {
  const words = values.filter((value) => value !== undefined && Number.isNaN(Number(value)));
  return words.length >= 3 && new Set(words).size === values.length;
}

/** Whether each value that came back uses up one that was sent. Values that the server made up do not. */
function isDrawnFrom(got: FieldValues, sent: FieldValues): boolean {
  const left = new Map<string | undefined, number>();
  for (const value of sent.values) left.set(value, (left.get(value) ?? 0) + 1);
  return got.values.every((value) => {
    const count = left.get(value) ?? 0;
    left.set(value, count - 1);
    return value === undefined || count > 0;
  });
}

/** Looks into objects, and not into lists. */
function columnsOf(documents: readonly JsonDocument[]): FieldValues[] {
  const columns = new Map<string, FieldValues>();
  const visit = (document: JsonDocument, keys: readonly string[], at: number): void => {
    if (document.isList || keys.length > DEEPEST_FIELD) return;
    if (document.text.startsWith('{')) {
      for (const [place, child] of document.children.entries())
        visit(child, [...keys, document.names[place] ?? ''], at);
      return;
    }
    const column = columns.get(keys.join('.')) ?? { name: keys.at(-1)?.toLowerCase() ?? '', values: [] };
    columns.set(keys.join('.'), column);
    column.values[at] = textOfValue(document.text).trim().toLowerCase() || undefined;
  };
  for (const [at, document] of documents.entries()) visit(document, [], at);
  return [...columns.values()];
}
