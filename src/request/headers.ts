import { RatebatchError } from '../errors.js';
import { quoted } from '../input/missing-columns.js';
import { isBlank, type Row, type Shape } from '../input/row.js';
import { type Secrecy, secrecyOfHeader } from '../secrets/credentials.js';
import { isContainer, isJson, membersOf, textOfValue } from '../text/json-text.js';
import { type ColumnRef, cellOf } from './cells.js';
import type { RequestOptions } from './options.js';
import { perShape } from './remembering.js';
import { RowFault } from './row-fault.js';
import { cutAt, placeOf, type Template } from './template.js';
import type { TemplateReader } from './template-reader.js';

export interface HeaderTemplate {
  /** Lower case. */
  readonly name: string;
  readonly value: Template;
  readonly where: string;
  readonly secrecy: Secrecy;
}

export type HeaderCell = readonly [name: string, value: string, column: string];

export const HEADERS_COLUMN: ColumnRef = { name: 'headers', key: 'headers' };
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const UNSENDABLE = new Set(['transfer-encoding', 'keep-alive', 'upgrade', 'expect', '__proto__']);

export function keyHeaderOf(options: RequestOptions): string {
  return (options.idempotencyHeader ?? 'idempotency-key').trim().toLowerCase();
}

export function headerNameOf(flag: string): string {
  return cutAt(flag, ':')[0].trim().toLowerCase();
}

export function isCredentialHeader(name: string, keyHeader: string): boolean {
  return secrecyOfHeader(name, keyHeader) !== 'data';
}

export function readHeader(text: string, keyHeader: string, reader: TemplateReader): HeaderTemplate {
  const [typedName, valueText] = cutAt(text, ':');
  const name = headerNameOf(text);
  // Not quoted, since without its colon the text may be a bare credential.
  if (valueText === undefined || !TOKEN.test(name)) {
    throw new RatebatchError("--header takes 'Name: value', with no space or placeholder in the name.");
  }
  const flag = `--header ${typedName.trim()}`;
  const secrecy = secrecyOfHeader(typedName.trim(), keyHeader);
  const value = reader.read(valueText.trim(), flag);
  reader.markCells(value, secrecy);
  return { name, value: reader.markTyped(value, secrecy), where: placeOf(flag, value), secrecy };
}

export interface HeaderColumn extends ColumnRef {
  /** The header's name, as the column spells it. */
  readonly header: string;
}

export const headerColumnsOf = perShape((shape: Shape): HeaderColumn[] =>
  shape.keys.flatMap((key, index) => {
    const name = (shape.names[index] ?? '').trim();
    return key.startsWith('header.') ? [{ name, key, header: name.slice(name.indexOf('.') + 1).trim() }] : [];
  }),
);

/** The headers that a row's own cells give, with `header.NAME` after `headers`, so that it wins. */
export function headerCells(row: Row): HeaderCell[] {
  const found: HeaderCell[] = [];
  const json = cellOf(row, HEADERS_COLUMN).trim();
  if (json !== '') {
    const members = json.startsWith('{') && isJson(json) ? membersOf(json) : undefined;
    if (!members || members.values.some(isContainer)) {
      throw new RowFault(
        'bad-header',
        'column "headers" is not a JSON object of texts. Write it like {"Accept":"text/csv"}.',
      );
    }
    for (const [at, name] of members.names.entries())
      found.push([name.trim(), textOfValue(members.values[at] ?? ''), 'headers']);
  }
  for (const column of headerColumnsOf(row.shape)) found.push([column.header, cellOf(row, column), column.name]);
  return found.length === 0 ? found : found.filter(([, value]) => !isBlank(value));
}

/** Gives the value as it goes on the wire, or the reason why it cannot. */
export function checked(name: string, text: string, where: string): string {
  // An accent typed on a Mac may be a character of its own, which only fits Latin-1 once joined to its letter.
  const value = /[\u0300-\u036f]/.test(text) ? text.normalize('NFC') : text;
  const refuse = (why: string): RowFault => new RowFault('bad-header', `${where} ${why}.`);
  if (!TOKEN.test(name)) throw refuse('has a header name that is not valid. Use letters, digits and hyphens');
  if (UNSENDABLE.has(name))
    throw refuse(`sets the header ${quoted(name)}, which is not for a request to choose. Remove it`);
  if (/[^\t\x20-\x7e\x80-\xff]/.test(value)) {
    if (/[\r\n]/.test(value)) throw refuse('puts a line break in a header. Remove it, or add |trim');
    throw refuse('puts a character in a header that HTTP cannot carry. Keep to Latin-1, or percent-encode it');
  }
  const trimmed = value.trim();
  if (name === 'connection' && !trimmed.split(',').every((token) => TOKEN.test(token.trim()))) {
    throw refuse('is not a valid Connection header. Use "close", or remove it');
  }
  return trimmed;
}
