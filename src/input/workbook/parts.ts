import { posix } from 'node:path';
import { RatebatchError } from '../../errors.js';
import type { Bytes } from '../bytes.js';
import { type Archive, type Attributes, encrypted, localName, MIB } from './archive.js';

const MAX_INDEX_BYTES = 16 * MIB;
const SAVE_AS = 'Open it, and save it as .xlsx or as "CSV UTF-8"';

export interface SheetPart {
  readonly name: string;
  readonly isHidden: boolean;
  readonly part: string;
}

/** Where a workbook keeps what. */
export interface Parts {
  /** In the order of their tabs, without those that hold only a chart. */
  readonly sheets: readonly SheetPart[];
  readonly styles: string | undefined;
  readonly sharedStrings: string | undefined;
  /** Days count from 1904, as on early Macs, and not from 1900. */
  readonly date1904: boolean;
  /** The program that wrote it asks for its formulas to be worked out on opening. */
  readonly isUncalculated: boolean;
}

interface Relationship {
  /** The last word of its URL, which the strict and the usual format share. */
  readonly type: string;
  readonly part: string;
}

/** An .xls and an encrypted .xlsx are both compound files (MS-CFB), told apart by the names in the directory. */
export function refuseCompoundFile(file: Bytes, name: string): void {
  const header = file.read(0, 512);
  if (header.toString('hex', 0, 4) !== 'd0cf11e0') return;
  const directoryStart = header.length < 512 ? 0 : (header.readUInt32LE(48) + 1) * 2 ** header.readUInt16LE(30);
  const names = directoryStart < file.size ? file.read(directoryStart, 4096).toString('utf16le') : '';
  if (/Encrypt|DataSpaces/.test(names)) throw encrypted(name);
  if (/Workbook|Book/.test(names) || !/\.xls[xm]$/i.test(name)) {
    throw new RatebatchError(`${name} is a workbook in Excel's old format, .xls. ${SAVE_AS}.`);
  }
  throw new RatebatchError(`${name} is encrypted, or is an old .xls workbook. ${SAVE_AS}, with no password.`);
}

export async function findParts(archive: Archive): Promise<Parts> {
  const main = partOfType(await relationshipsOf(archive, ''), 'officeDocument') ?? 'xl/workbook.xml';
  if (archive.has('content.xml'))
    throw new RatebatchError(`${archive.name} is an OpenDocument file (.ods). ${SAVE_AS}.`);
  if (main.endsWith('.bin')) throw new RatebatchError(`${archive.name} is a binary workbook (.xlsb). ${SAVE_AS}.`);
  const related = await relationshipsOf(archive, main);
  const sheets: SheetPart[] = [];
  let [date1904, isUncalculated] = [false, false];
  const open = (element: string, attributes: Attributes): void => {
    if (element === 'workbookPr') date1904 ||= isTrue(attributes.date1904);
    if (element === 'calcPr') isUncalculated = isTrue(attributes.fullCalcOnLoad);
    if (element !== 'sheet') return;
    const id = Object.entries(attributes).find(([name]) => localName(name) === 'id')?.[1];
    const sheet = related.get(id ?? '');
    const isHidden = /hidden/i.test(attributes.state ?? '');
    if (sheet?.type === 'worksheet') sheets.push({ name: attributes.name ?? '', isHidden, part: sheet.part });
  };
  if (archive.has(main)) await archive.read(main, MAX_INDEX_BYTES, { open });
  if (sheets.length === 0) {
    throw new RatebatchError(
      `${archive.name} is a zip archive with no sheets in it: not an .xlsx workbook, or a damaged one. ` +
        'Unpack it, or export the table from its program as .xlsx or CSV.',
    );
  }
  const present = (type: string): string | undefined => {
    const part = partOfType(related, type);
    return part !== undefined && archive.has(part) ? part : undefined;
  };
  return { sheets, styles: present('styles'), sharedStrings: present('sharedStrings'), date1904, isUncalculated };
}

/** By id, the parts that a part refers to. The archive's own are those of the empty name. */
async function relationshipsOf(archive: Archive, owner: string): Promise<Map<string, Relationship>> {
  const folder = posix.dirname(owner);
  const list = posix.join(folder, '_rels', `${posix.basename(owner)}.rels`);
  const found = new Map<string, Relationship>();
  const open = (element: string, { Id = '', Type = '', Target = '' }: Attributes): void => {
    const target = Target.replaceAll('\\', '/');
    const part = target.startsWith('/') ? target.slice(1) : posix.join(folder, target);
    if (element === 'Relationship') found.set(Id, { type: posix.basename(Type), part });
  };
  if (archive.has(list)) await archive.read(list, MAX_INDEX_BYTES, { open });
  return found;
}

function partOfType(related: ReadonlyMap<string, Relationship>, type: string): string | undefined {
  return [...related.values()].find((each) => each.type === type)?.part;
}

export function isTrue(attribute: string | undefined): boolean {
  return attribute === '1' || attribute === 'true';
}
