import { RatebatchError } from '../../errors.js';
import { type Bytes, Spool } from '../bytes.js';
import { quoted } from '../missing-columns.js';
import { columnKey } from '../row.js';
import { Archive, MAX_PART_BYTES } from './archive.js';
import { readStyles } from './numbers.js';
import { findParts, type Parts, refuseCompoundFile, type SheetPart } from './parts.js';
import { SheetWriter } from './sheet.js';
import type { SpooledSheet } from './sheet-format.js';
import { readSharedStrings } from './strings.js';

export { sheetFormat } from './sheet-format.js';

const MAX_LISTED_SHEETS = 20;
/** A sheet that goes on this long with no value is taken to have none. */
const MAX_SEARCHED_ELEMENTS = 200_000;

/** Streams one sheet of an .xlsx file into `spool`. `name` is the file's, for messages. */
export async function spoolSheet(
  file: Bytes,
  name: string,
  spool: Spool,
  options: { readonly sheet?: string; readonly signal?: AbortSignal },
): Promise<SpooledSheet> {
  refuseCompoundFile(file, name);
  const archive = await Archive.open(file, name, options.signal);
  const parts = await findParts(archive);
  const sheet = chooseSheet(parts.sheets, options.sheet, name);
  archive.check(sheet.part, MAX_PART_BYTES);
  const writer = await writeRows(archive, parts, sheet, spool);

  const others = options.sheet === undefined ? parts.sheets.filter((other) => other !== sheet) : [];
  const filled: SheetPart[] = [];
  for (const other of others.slice(0, 5 * MAX_LISTED_SHEETS)) if (await hasData(archive, other)) filled.push(other);
  const otherSheets =
    filled.length > 0
      ? `Only the first visible sheet, ${quoted(sheet.name)}, is read. There is data in ${listed(filled)}: choose with --sheet NAME.`
      : undefined;

  const warnings: string[] = [];
  if (writer.roundedCell !== undefined) {
    warnings.push(
      `Cell ${quoted(writer.roundedCell)} is a number of over 15 digits that ends in zeros. A spreadsheet keeps only 15: ` +
        'if it is an id, export it again as text.',
    );
  }
  if (parts.isUncalculated && writer.areFormulasZero) {
    warnings.push(
      'Every formula has the stored value 0, as when a program wrote them. Open the workbook and save it, to work them out.',
    );
  }
  return {
    fileName: name,
    name: sheet.name,
    width: writer.width,
    hiddenRows: writer.hiddenRows,
    otherSheets,
    warnings,
  };
}

async function writeRows(archive: Archive, parts: Parts, sheet: SheetPart, spool: Spool): Promise<SheetWriter> {
  const texts = new Spool();
  try {
    const styleAt = await readStyles(archive, parts.styles);
    const stringAt = await readSharedStrings(archive, parts.sharedStrings, texts);
    const writer = new SheetWriter(archive, { date1904: parts.date1904, styleAt, stringAt }, spool);
    await archive.read(sheet.part, MAX_PART_BYTES, writer);
    spool.flush();
    return writer;
  } finally {
    texts.close();
  }
}

function chooseSheet(sheets: readonly SheetPart[], wanted: string | undefined, fileName: string): SheetPart {
  const sheet =
    wanted === undefined
      ? sheets.find(({ isHidden }) => !isHidden)
      : (sheets.find(({ name }) => name === wanted) ??
        sheets.find(({ name }) => columnKey(name) === columnKey(wanted)));
  if (sheet) return sheet;
  const lack = wanted === undefined ? 'visible sheet' : `sheet ${quoted(wanted)}`;
  throw new RatebatchError(`${fileName} has no ${lack}. Name one of these with --sheet: ${listed(sheets)}.`, {
    option: 'sheet',
  });
}

async function hasData(archive: Archive, { part }: SheetPart): Promise<boolean> {
  let [isFound, elements] = [false, 0];
  const open = (element: string): void => {
    isFound ||= element === 'v' || element === 'is';
    elements++;
  };
  // Only its beginning is read, so its size does not matter.
  const isDone = (): boolean => isFound || elements > MAX_SEARCHED_ELEMENTS;
  if (archive.has(part)) await archive.read(part, Number.POSITIVE_INFINITY, { open, isDone });
  return isFound;
}

function listed(sheets: readonly SheetPart[]): string {
  const names = sheets
    .slice(0, MAX_LISTED_SHEETS)
    .map(({ name, isHidden }) => quoted(name) + (isHidden ? ' (hidden)' : ''));
  if (sheets.length > names.length) names.push(`and ${sheets.length - names.length} more`);
  return names.join(', ');
}
