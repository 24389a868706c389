import { RatebatchError } from '../errors.js';
import { isNearMiss, missingColumns, quoted } from '../input/missing-columns.js';
import { AMBIGUOUS, columnKey, type Shape } from '../input/row.js';
import type { RowFile } from '../input/row-file.js';
import { jsonOf, type Scope, twoColumns, viewOf } from './fill.js';
import { Fingerprinter, plainRow } from './fingerprint.js';
import { FirstSeen } from './first-seen.js';
import { headerColumnsOf } from './headers.js';
import type { CheckedRow, PreparedRow } from './prepared-row.js';
import { MEANINGFUL_COLUMNS, type RequestTemplate } from './request-template.js';
import type { RowBuilder } from './row-builder.js';
import { attempt, RowFault } from './row-fault.js';
import { fileKey } from './save-path.js';
import { Warnings } from './warnings.js';

/** A column that the run reads must be the only one of its name. */
export function checkHeader(shape: Shape, plan: RequestTemplate): void {
  const own = plan.readsColumns ? [...MEANINGFUL_COLUMNS, ...headerColumnsOf(shape).map(({ name }) => name)] : [];
  const twice = [...plan.cells.map(({ name }) => name), ...own].find(
    (name) => shape.indexOf(columnKey(name)) === AMBIGUOUS,
  );
  if (twice !== undefined) throw new RatebatchError(`In the header, ${twoColumns(twice)}`);
}

/** One pass over the file. What it returns at its end are the warnings. */
export function* checkRows(file: RowFile, plan: RequestTemplate, builder: RowBuilder): Generator<CheckedRow, string[]> {
  const warnings = new Warnings();
  const fingerprinter = new Fingerprinter();
  const claims = new Claims();
  // NDJSON has no header, so a misspelt key shows only once no row has had it.
  let unseen = file.shape ? [] : plan.cells;
  const origins = new Map<string, string>();

  for (const row of file.rows()) {
    const number = ++warnings.row;
    if (unseen.length > 0) unseen = unseen.filter((column) => attempt(() => jsonOf(row, column)) === undefined);
    const scope: Scope = { row, view: 'sent', warnings };
    const draft = attempt(() => builder.draft(scope));
    const job = draft instanceof RowFault ? draft : attempt(() => claims.make(builder.job(scope, draft), number));

    const plain = plainRow(row);
    const cells = builder.masks.cellsWithoutCredentials(plain);
    const plainDraft =
      plain === row || draft instanceof RowFault ? draft : attempt(() => builder.draft(viewOf(plain, 'sent')));
    const request = plainDraft instanceof RowFault ? ['invalid', ...cells] : builder.identity(plain, plainDraft);
    const id = job instanceof RowFault || plain !== row ? builder.id(plain) : job.id;
    const fingerprint = fingerprinter.of(request, id, row.shape.keys, cells, job instanceof RowFault ? undefined : job);

    const identity = { fingerprint, formerFingerprint: undefined, idDigest: 0, requestDigest: 1, id };
    if (job instanceof RowFault) {
      yield { ...identity, group: builder.group(row), fault: { code: job.code, message: job.message } };
      continue;
    }
    if (origins.size < 3) origins.set(job.request.origin, job.request.shownOrigin);
    yield { ...identity, group: job.group, prepared: job, steps: undefined };
  }

  if (unseen.length > 0 && file.columns.length > 0) {
    throw new RatebatchError(missingColumns([...new Set(unseen.map(({ name }) => name))], file.columns));
  }
  return [
    ...file.warnings(),
    ...planWarnings(plan, file.columns, [...origins.values()], warnings.row),
    ...warnings.list(),
  ];
}

/** What no two rows may share. */
class Claims {
  readonly #keys = new FirstSeen();
  readonly #paths = new FirstSeen();

  make(job: PreparedRow, row: number): PreparedRow {
    const sameKey = job.ownKey !== undefined && this.#keys.claim(`${job.request.origin} ${job.ownKey}`, row);
    if (sameKey) {
      throw new RowFault(
        'duplicate-key',
        `it has the same idempotency key as row ${sameKey}, so the server would drop one of them. Give each row its own.`,
      );
    }
    const samePath = job.savePath !== undefined && this.#paths.claim(fileKey(job.savePath), row);
    if (samePath) {
      throw new RowFault(
        'duplicate-save-path',
        `--save gives it the same path as row ${samePath}. Add a column that tells them apart.`,
      );
    }
    return job;
  }
}

function planWarnings(
  plan: RequestTemplate,
  columns: readonly string[],
  origins: readonly string[],
  rowCount: number,
): string[] {
  const found: string[] = [];
  if (plan.sendsCredentials && origins.length > 1) {
    found.push(`Credentials from the flags will go to several origins, among them ${origins.join(', ')}.`);
  }
  if (plan.cells.length === 0 && rowCount > 1) {
    found.push('No flag uses a column, so every row sends the same request. A column is written {{name}}.');
  }
  if (!plan.readsColumns) return found;
  const used = new Set(plan.cells.map(({ key }) => key));
  const keys = columns.map(columnKey);
  for (const [index, key] of keys.entries()) {
    if (used.has(key) || MEANINGFUL_COLUMNS.includes(key) || key.startsWith('header.')) continue;
    const meant = /^headers?[:_.-]./.test(key)
      ? 'header.NAME'
      : ['method', 'body', 'headers', 'idempotency_key'].find((name) => !keys.includes(name) && isNearMiss(key, name));
    if (meant)
      found.push(
        `Column ${quoted(columns[index] ?? '')} is only carried to the results. To have it sent, name it "${meant}".`,
      );
  }
  return found;
}
