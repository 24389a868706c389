import { columnKey, isBlank, type Row, type Shape } from '../input/row.js';
import { MASK } from '../secrets/mask.js';
import { isContainer, isJson, jsonString, membersOf, parsedJson, textOfValue } from '../text/json-text.js';
import type { ColumnRef } from './cells.js';
import { HEADERS_COLUMN, headerColumnsOf } from './headers.js';
import { perShape } from './remembering.js';
import { maskLogin } from './url/address.js';
import { FORM_SECRETS, QUERY_SECRETS } from './url/query-secrets.js';

/** Which cells hold credentials. */
export interface SecretColumns {
  /** Those that are credentials as a whole. */
  readonly whole: readonly ColumnRef[];
  /** Those that give a URL, whose query may hold some. */
  readonly urls: readonly ColumnRef[];
  /** Those that give a body, which may be a form. */
  readonly bodies: readonly ColumnRef[];
  /** Only for a file of requests, which has columns of headers. */
  readonly isSecretHeader: ((name: string) => boolean) | undefined;
}

/** Gives a cell with its credentials masked, or with an empty mask, left out. */
type CellMask = (cell: string, mask: string) => string;

const maskWhole: CellMask = (cell, mask) => (isBlank(cell) ? cell : mask);
/** For any cell. */
const maskLogins: CellMask = (cell, mask) => {
  const masked = maskLogin(cell);
  return mask || masked === cell ? masked : masked.replace(/(:\/\/)[^/?#\s]*\*\*\*@/g, '$1');
};
const maskUrl: CellMask = (cell) => QUERY_SECRETS.mask(maskLogin(cell));
/** For nested JSON that holds a URL. */
const maskUrlsInJson: CellMask = (cell, mask) =>
  cell.replace(/"(?:[^"\\]|\\.)*"/g, (string) => {
    const url = parsedJson(string);
    const masked = typeof url === 'string' ? maskUrl(url, mask) : url;
    return masked === url ? string : JSON.stringify(masked);
  });
const maskBody: CellMask = (cell) => FORM_SECRETS.mask(maskLogin(cell));

/** Finds the credentials among a row's cells. */
export class CellMasks {
  readonly #columns: SecretColumns;
  readonly #masksOf = perShape((shape) => shape.keys.map((key) => this.#maskFor(key, shape)));

  constructor(columns: SecretColumns) {
    this.#columns = columns;
  }

  /** The row with a mask for each credential: the same object if it holds none. */
  masked(row: Row): Row {
    const cells = this.#apply(row, MASK);
    if (cells === row.cells) return row;
    const json = row.json?.map((value, at) => {
      const cell = cells[at] ?? '';
      if (cell === row.cells[at]) return value;
      return isContainer(value) && isJson(cell) ? cell : JSON.stringify(cell);
    });
    return { ...row, cells, json };
  }

  cellsWithoutCredentials(row: Row): readonly string[] {
    return this.#apply(row, '');
  }

  #apply(row: Row, mask: string): readonly string[] {
    const masks = this.#masksOf(row.shape);
    // In a broken row a credential may have slipped into any column.
    const isUnsafe = row.fault !== undefined && masks.some((each) => ![maskLogins, maskUrl, maskBody].includes(each));
    let masked: string[] | undefined;
    for (let at = 0; at < row.cells.length; at++) {
      const cell = row.cells[at] ?? '';
      const result = (isUnsafe ? maskWhole : (masks[at] ?? maskLogins))(cell, mask);
      if (result === cell) continue;
      masked ??= [...row.cells];
      masked[at] = result;
    }
    return masked ?? row.cells;
  }

  #maskFor(key: string, shape: Shape): CellMask {
    const { whole, urls, bodies, isSecretHeader } = this.#columns;
    const isAmong = (columns: readonly ColumnRef[]): boolean => columns.some((column) => column.key === key);
    if (isAmong(whole)) return maskWhole;
    if (isSecretHeader) {
      if (isAmong(headerColumnsOf(shape).filter(({ header }) => isSecretHeader(header)))) return maskWhole;
      if (key === HEADERS_COLUMN.key) return maskMembers(isSecretHeader);
    }
    const inner = whole
      .filter((cell) => cell.path?.[0] === key && shape.indexOf(cell.key) < 0)
      .map((cell) => cell.path?.[1]);
    if (inner.length > 0) return maskMembers((name) => inner.includes(columnKey(name)));
    if (isAmong(urls)) return maskUrl;
    if (urls.some(({ path }) => path?.[0] === key)) return maskUrlsInJson;
    return isAmong(bodies) ? maskBody : maskLogins;
  }
}

/** For a cell that holds a JSON object, some of whose members are credentials. */
function maskMembers(isCredential: (name: string) => boolean): CellMask {
  return (cell, mask) => {
    const json = cell.trim();
    if (!json.startsWith('{') || !isJson(json)) return maskWhole(cell, mask);
    const { names, values } = membersOf(json);
    const members = names.flatMap((name, at) => {
      const value = values[at] ?? 'null';
      if (!isCredential(name) || isBlank(textOfValue(value))) return [`${JSON.stringify(name)}:${value}`];
      return mask ? [`${JSON.stringify(name)}:"${mask}"`] : [];
    });
    if (mask) return names.some(isCredential) ? `{${members.join(',')}}` : cell;
    return members.length > 0 ? `{${members.sort().join(',')}}` : '';
  };
}

const labelsOf = perShape((shape) => {
  const taken = new Set<string>();
  return shape.names.map((name, index) => {
    // Every cell needs a key of its own.
    const label = name === '' ? `column ${index + 1}` : taken.has(name) ? `${name} (column ${index + 1})` : name;
    taken.add(name);
    return `${JSON.stringify(label)}:`;
  });
});

/** The row as a JSON object on one line, digit for digit. */
export function rowAsJson({ shape, cells, json }: Row): string {
  const labels = labelsOf(shape);
  let text = '';
  for (let at = 0; at < cells.length; at++) {
    if (cells[at] === '' && shape.names[at] === '') continue;
    text += `${text === '' ? '' : ','}${labels[at]}${json ? json[at] : jsonString(cells[at] ?? '')}`;
  }
  return `{${text}}`;
}
