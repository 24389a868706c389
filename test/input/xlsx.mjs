// Builds .xlsx files for tests and benchmarks. No spreadsheet program saved them: this code writes their XML.
import { crc32, deflateRawSync } from 'node:zlib';

const MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"';
const RELATED = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
const PROLOGUE = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n';

/** A zip archive. Each part is its content, or `{ packed, size, checksum }` to say other than the truth. */
export function zip(parts) {
  const [bodies, directory] = [[], []];
  let offset = 0;
  for (const [path, content] of Object.entries(parts)) {
    const { packed, size, checksum = 0 } = content.packed ? content : deflated(content);
    const name = Buffer.from(path);
    const shared = words(
      [2, 20],
      [2, 0],
      [2, 8],
      [4, 0],
      [4, checksum],
      [4, packed.length],
      [4, size],
      [2, name.length],
      [2, 0],
    );
    directory.push(words([4, 0x02014b50], [2, 20]), shared, Buffer.alloc(10), words([4, offset]), name);
    bodies.push(words([4, 0x04034b50]), shared, name, packed);
    offset += 30 + name.length + packed.length;
  }
  const [listing, count] = [Buffer.concat(directory), Object.keys(parts).length];
  const end = words([4, 0x06054b50], [4, 0], [2, count], [2, count], [4, listing.length], [4, offset], [2, 0]);
  return Buffer.concat([...bodies, listing, end]);
}

export function deflated(content) {
  const bytes = Buffer.from(content);
  return { packed: deflateRawSync(bytes), size: bytes.length, checksum: crc32(bytes) };
}

function words(...fields) {
  return Buffer.concat(
    fields.map(([length, value]) => {
      const bytes = Buffer.alloc(length);
      bytes.writeUIntLE(value, 0, length);
      return bytes;
    }),
  );
}

/**
 * The parts of a workbook. A sheet is `{ name, state, rows }`, with `rows` as XML. `strings` are the insides of shared
 * texts. `formats` are codes or built-in numbers, and a cell with `s="1"` has the first.
 */
export function workbookParts({ sheets, strings = [], formats = [], properties = '' }) {
  const relationships = (targets) =>
    `${PROLOGUE}<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">${targets
      .map(([type, target], at) => `<Relationship Id="rId${at + 1}" Type="${RELATED}/${type}" Target="${target}"/>`)
      .join('')}</Relationships>`;
  const idOf = (format, at) => (typeof format === 'number' ? format : 164 + at);
  const codes = formats.map((code, at) =>
    typeof code === 'number' ? '' : `<numFmt numFmtId="${idOf(code, at)}" formatCode="${xml(code)}"/>`,
  );
  const tabs = sheets.map(
    ({ name = 'Sheet1', state = 'visible' }, at) =>
      `<sheet name="${xml(name)}" sheetId="${at + 1}" state="${state}" r:id="rId${at + 1}"/>`,
  );
  const sheetParts = sheets.map(({ rows }, at) => [
    `xl/worksheets/sheet${at + 1}.xml`,
    `${PROLOGUE}<worksheet ${MAIN}><sheetData>${rows}</sheetData></worksheet>`,
  ]);
  return {
    '_rels/.rels': relationships([['officeDocument', 'xl/workbook.xml']]),
    'xl/workbook.xml': `${PROLOGUE}<workbook ${MAIN} xmlns:r="${RELATED}">${properties}<sheets>${tabs.join('')}</sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': relationships([
      ...sheets.map((_, at) => ['worksheet', `worksheets/sheet${at + 1}.xml`]),
      ['styles', 'styles.xml'],
      ['sharedStrings', 'sharedStrings.xml'],
    ]),
    ...Object.fromEntries(sheetParts),
    'xl/styles.xml': `${PROLOGUE}<styleSheet ${MAIN}><numFmts>${codes.join('')}</numFmts><cellStyleXfs><xf numFmtId="14"/></cellStyleXfs><cellXfs><xf numFmtId="0"/>${formats
      .map((format, at) => `<xf numFmtId="${idOf(format, at)}"/>`)
      .join('')}</cellXfs></styleSheet>`,
    'xl/sharedStrings.xml': `${PROLOGUE}<sst ${MAIN}>${strings.map((inside) => `<si>${inside}</si>`).join('')}</sst>`,
  };
}

export const workbook = (options) => zip(workbookParts(options));
export const xml = (text) => text.replace(/[&<>"]/g, (sign) => `&#${sign.charCodeAt(0)};`);
export const textCell = (text) => `<c t="inlineStr"><is><t>${xml(text)}</t></is></c>`;
/** Each row is a list of texts, or of cells as XML. */
export const rowsOf = (...rows) =>
  rows
    .map((cells) => `<row>${cells.map((cell) => (cell.startsWith('<c') ? cell : textCell(cell))).join('')}</row>`)
    .join('');
