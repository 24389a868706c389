import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { openRows } from '../../src/request/open-rows.js';
import type { RowOptions } from '../../src/request/options.js';

export const API = 'https://api.test';

export function fileOf(content: string | Uint8Array, name = 'input') {
  const folder = mkdtempSync(join(tmpdir(), 'ratebatch-input-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

/** Opens and checks a file, and gives what came of each row. */
export function read(content: string | Uint8Array, options: RowOptions = {}, env = {}) {
  const jobs = openRows(fileOf(content), options, env);
  onTestFinished(() => jobs.table.close());
  const rows = Array.from(jobs.check(), (row) => ({ ...row, job: row.prepared, fingerprint: [...row.fingerprint] }));
  const requests = rows.map(({ job }) => job?.request);
  return {
    jobs,
    rows,
    requests,
    job: rows[0].job,
    request: requests[0],
    paths: requests.map((request) => request?.path),
    bodies: requests.map((request) => request?.body),
    codes: rows.map(({ fault }) => fault?.code),
    messages: rows.map(({ fault }) => fault?.message),
    shown: rows.map((_, index) => jobs.shownAt(index)),
    warnings: jobs.warnings().join('\n'),
  };
}

export const post = (json: string) => ({ url: `${API}/x`, json });
export const quote = (cell: string) => `"${cell.replaceAll('"', '""')}"`;
export const ndjson = (...rows: object[]) => rows.map((row) => `${JSON.stringify(row)}\n`).join('');
