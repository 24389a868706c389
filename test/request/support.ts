import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { openInput } from '../../src/input/input.js';
import { openRows } from '../../src/request/open-rows.js';
import type { RowOptions } from '../../src/request/options.js';

export const API = 'https://api.test';

/** A folder with these files in it, which goes when the test ends. */
export function folderOf(files: Record<string, string | Uint8Array>) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'ratebatch-input-')));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function fileOf(content: string | Uint8Array, name = 'input') {
  return join(folderOf({ [name]: content }), name);
}

/** Opens and checks a file, and gives what came of each row. A suspect row counts as invalid. */
export async function read(content: string | Uint8Array, options: RowOptions = {}, env = {}) {
  const input = await openInput(fileOf(content), options);
  onTestFinished(() => input.close());
  const opened = await openRows(input, options, env);
  const rows = Array.from(opened.check(), (row) => ({ ...row, fingerprint: [...row.fingerprint] }));
  const faults = rows.map(({ fault }, index) => fault ?? opened.suspects().get(index));
  const requests = rows.map(({ prepared }) => prepared?.request);
  return {
    opened,
    rows,
    requests,
    prepared: rows[0]?.prepared,
    request: requests[0],
    paths: requests.map((request) => request?.path),
    bodies: requests.map((request) => request?.body),
    codes: faults.map((fault) => fault?.code),
    messages: faults.map((fault) => fault?.message),
    shown: rows.map((_, index) => opened.shownAt(index)),
    warnings: opened.warnings().join('\n'),
  };
}

export const post = (json: string) => ({ url: `${API}/x`, json });
export const quote = (cell: string) => `"${cell.replaceAll('"', '""')}"`;
export const ndjson = (...rows: object[]) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');
/** A table whose column `v` has these cells. */
export const column = (...cells: string[]) => `n,v\n${cells.map((cell) => `1,${quote(cell)}\n`).join('')}`;
