import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { constants, deflateRawSync } from 'node:zlib';
import { workbook, workbookParts, zip } from '../input/xlsx.mjs';
import { BIN, measureNode, printTable, whole } from './measure.mjs';

const ROWS = 500_000;
const COLUMNS = ['id', 'email', 'zip', 'joined', 'balance'];
const FLAGS = [
  '--dry-run',
  '--url',
  'https://api.test/{{id}}',
  '--json',
  JSON.stringify(COLUMNS.map((name) => `{{${name}}}`)),
];
const SHEET = 'xl/worksheets/sheet1.xml';

function contacts() {
  const strings = COLUMNS.map((name) => `<t>${name}</t>`);
  const rows = [`<row r="1">${COLUMNS.map((_, at) => `<c r="${'ABCDE'[at]}1" t="s"><v>${at}</v></c>`).join('')}</row>`];
  for (let r = 2; r <= ROWS + 1; r++) {
    const email = strings.push(`<t>zoë.${r}@example.com</t>`) - 1;
    rows.push(
      `<row r="${r}"><c r="A${r}"><v>${r}</v></c><c r="B${r}" t="s"><v>${email}</v></c><c r="C${r}" s="1"><v>${r % 99_999}</v></c>` +
        `<c r="D${r}" s="2"><v>${40_000 + (r % 5000)}</v></c><c r="E${r}"><v>${(r / 100).toPrecision(17)}</v></c></row>`,
    );
  }
  return workbook({ sheets: [{ rows: rows.join('') }], strings, formats: ['00000', 14] });
}

/** A sheet that unpacks to 4 GB, and says that it has `size` bytes. */
function bomb(size) {
  const block = (text) => deflateRawSync(text, { finishFlush: constants.Z_FULL_FLUSH });
  const packed = Buffer.concat([block('<worksheet>'), ...Array(400).fill(block('<row/>    '.repeat(1e6)))]);
  return zip({ ...workbookParts({ sheets: [{ rows: '' }] }), [SHEET]: { packed, size } });
}

/** Checking a large workbook, and refusing ones that cannot be read. */
export async function workbooks(folder) {
  const large = contacts();
  const repeated = `<row>${'<c t="s"><v>0</v></c>'.repeat(400)}</row>`.repeat(1500);
  const cases = [
    [`${whole(ROWS)} rows of five columns, with \`--dry-run\``, 0, large],
    ['The same, cut off', 2, large.subarray(0, large.length / 2)],
    ['A sheet that unpacks to 4 GB', 2, bomb(4e9)],
    ['The same, claiming to be 16 MB', 2, bomb(16e6)],
    [
      'One long text in 600,000 cells',
      2,
      workbook({ sheets: [{ rows: repeated }], strings: [`<t>${'x'.repeat(32_000)}</t>`] }),
    ],
  ];
  const path = join(folder, 'book.xlsx');
  const rows = [];
  for (const [title, exitCode, bytes] of cases) {
    writeFileSync(path, bytes);
    const { seconds, peakMB } = await measureNode([BIN, 'run', path, ...FLAGS], exitCode);
    rows.push([title, exitCode, seconds.toFixed(1), whole(peakMB)]);
  }
  printTable('Workbooks', ['Case', 'Exit code', 'Seconds', 'Peak MB'], rows);
}
