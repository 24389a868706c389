import { Column } from '../../collections/column.js';
import { RatebatchError } from '../../errors.js';
import type { Fault } from '../../exchange.js';
import { missingColumns } from '../../input/missing-columns.js';
import { AMBIGUOUS, columnKey, type Row, type Shape } from '../../input/row.js';
import type { RowFile } from '../../input/row-file.js';
import { blanked, hasColumn, twoColumns, unguarded } from '../cells.js';
import type { Scope } from '../fill.js';
import { Fingerprinter } from '../fingerprint.js';
import { headerColumnsOf } from '../headers.js';
import type { RowOptions } from '../options.js';
import type { CheckedRow, PreparedRow } from '../prepared-row.js';
import type { FilledRequest } from '../request-template.js';
import { orFault, RowFault, unlessFault } from '../row-fault.js';
import { MEANINGFUL_COLUMNS } from '../row-settings.js';
import { idleRequest } from '../row-steps.js';
import type { RowTemplate } from '../row-template.js';
import type { RowContext, StepTemplate } from '../step-template.js';
import type { Claims } from './claims.js';
import { jobWarnings } from './job-warnings.js';
import { Suspects } from './suspects.js';
import { Warnings } from './warnings.js';

const ORIGINS_NAMED = 3;

/** A column that the run reads must be the only one of its name. */
export function checkHeader(shape: Shape, { steps, cells }: RowTemplate): void {
  const own = steps[0].request.readsColumns
    ? [...MEANINGFUL_COLUMNS, ...headerColumnsOf(shape).map(({ name }) => name)]
    : [];
  const twice = [...cells.map(({ name }) => name), ...own].find((name) => shape.indexOf(columnKey(name)) === AMBIGUOUS);
  if (twice !== undefined) throw new RatebatchError(`In the header, ${twoColumns(twice)}`);
}

/** The one pass over the whole file that comes before any request, and what it finds. */
export class Check {
  suspects: ReadonlyMap<number, Fault> = new Map();
  warnings: string[] = [];
  leftOutCount = 0;
  readonly #file: RowFile;
  readonly #template: RowTemplate;
  readonly #options: RowOptions;
  readonly #claims: Claims;
  readonly #warnings = new Warnings();
  readonly #suspects: Suspects | undefined;
  readonly #fingerprinter: Fingerprinter;
  /** For each row that is kept, how many before it are not. */
  readonly #leftOutBefore = new Column(Uint32Array);
  readonly #origins = new Map<string, string>();
  /** Of the row being checked. */
  #index = 0;
  #isLast = false;
  #likeliestFault: Fault | undefined;

  constructor(file: RowFile, template: RowTemplate, options: RowOptions, claims: Claims) {
    this.#file = file;
    this.#template = template;
    this.#options = options;
    this.#claims = claims;
    this.#suspects = options.asWritten ? undefined : new Suspects(template.steps, this.#warnings);
    this.#fingerprinter = new Fingerprinter(template.labels.idKeys);
  }

  /** Where a kept row stands among all the rows of the file, from 0. */
  fileIndexOf(index: number): number {
    return this.leftOutCount === 0 ? index : index + this.#leftOutBefore.get(index);
  }

  *rows(): Generator<CheckedRow> {
    const [file, template] = [this.#file, this.#template];
    // NDJSON has no header, so a misspelt key shows only once no row has had it.
    let unseen = file.shape ? [] : template.cells;
    let hasWholeRow = false;
    const rows = file.rows();
    for (let next = rows.next(); !next.done; ) {
      const read = unguarded(next.value);
      next = rows.next();
      this.#isLast = next.done === true;
      this.#warnings.row += 1;
      hasWholeRow ||= !read.fault;
      if (unseen.length > 0) unseen = unseen.filter((column) => !hasColumn(read, column));
      const row = blanked(read, template.reader.blanks);
      if (template.keeps(row)) {
        if (this.leftOutCount > 0) this.#leftOutBefore.set(this.#index, this.leftOutCount);
        yield this.#checked(read, row);
        this.#index += 1;
      } else this.leftOutCount += 1;
    }

    if (unseen.length > 0 && hasWholeRow) {
      const missing = [...new Set(unseen.map(({ name }) => name))];
      throw new RatebatchError(missingColumns(missing, file.columns), { column: missing[0] });
    }
    this.suspects = this.#suspects?.settle((index) => this.fileIndexOf(index) + 1) ?? this.suspects;
    const facts = { columns: file.columns, origins: [...this.#origins.values()], rowCount: this.#index };
    this.warnings = [...file.warnings(), ...jobWarnings(template, this.#options, facts), ...this.#warnings.list()];
  }

  /** `read` is the row before `--blank`. */
  #checked(read: Row, row: Row): CheckedRow {
    const template = this.#template;
    const scope: Scope = { row, view: 'sent', picks: undefined, warnings: this.#warnings };
    this.#likeliestFault = undefined;
    const sent = template.hasSteps ? undefined : orFault(() => template.steps[0].request.fill(scope));
    const steps = sent ? undefined : this.#checkSteps(scope);
    const prepared = sent ? this.#checkRequest(scope, sent) : this.#firstOf(steps ?? [], row);

    const isValid = !(prepared instanceof RowFault);
    const ingredients = template.ingredients(read, sent instanceof RowFault ? null : sent);
    const { fingerprint, idDigest, requestDigest, otherCellsWord } = this.#fingerprinter.of(
      ingredients,
      isValid ? prepared : undefined,
    );
    const formerFingerprint =
      read.formerCells && this.#formerFingerprint({ ...read, cells: read.formerCells }, isValid ? prepared : undefined);
    if (isValid) {
      const { id, group } = prepared;
      if (id !== undefined) this.#suspects?.warnIfRounded('--id', id);
      const each = steps instanceof RowFault ? undefined : steps;
      return {
        fingerprint,
        formerFingerprint,
        idDigest,
        requestDigest,
        otherCellsWord,
        id,
        group,
        prepared,
        steps: each,
      };
    }
    this.#suspects?.forget(this.#index);
    const [id, group] = [template.labels.id(row), template.labels.group(row)];
    const fault = this.#likeliestFault ?? prepared.toFault();
    return { fingerprint, formerFingerprint, idDigest, requestDigest, otherCellsWord, id, group, fault };
  }

  #checkRequest(scope: Scope, sent: FilledRequest | RowFault): PreparedRow | RowFault {
    const { steps, soleContext } = this.#template;
    this.#inspect(steps[0], scope, sent instanceof RowFault ? undefined : sent.method);
    if (sent instanceof RowFault) return sent;
    return orFault(() => {
      this.#template.checkWhere(scope);
      return this.#prepare(steps[0], 0, scope, soleContext, sent);
    });
  }

  /** A step that the cells alone pass over is not checked. */
  #checkSteps(scope: Scope): (PreparedRow | undefined)[] | RowFault {
    const { fault } = scope.row;
    let first = fault ? new RowFault(fault.code, fault.message) : orFault(() => this.#template.checkWhere(scope));
    if (first) return first;
    const context = this.#template.contextOf(scope.row);
    const all = this.#template.steps.map((step, index) => {
      const prepared = orFault(() => {
        if (step.isDue(scope) === false) return undefined;
        this.#inspect(step, scope);
        return this.#prepare(step, index, scope, context, undefined);
      });
      if (!(prepared instanceof RowFault)) return prepared;
      first ??= new RowFault(prepared.code, `in step "${step.name}", ${prepared.message}`);
      return undefined;
    });
    return first ?? all;
  }

  #firstOf(steps: readonly (PreparedRow | undefined)[] | RowFault, row: Row): PreparedRow | RowFault {
    return steps instanceof RowFault ? steps : (steps.find(Boolean) ?? idleRequest(this.#template, row));
  }

  #prepare(
    step: StepTemplate,
    index: number,
    scope: Scope,
    context: RowContext,
    sent: FilledRequest | undefined,
  ): PreparedRow {
    const prepared = step.prepare(scope, context, sent);
    // A write that could not then be polled would be left in doubt.
    step.poll?.target.address(scope);
    this.#claims.make(prepared, this.#warnings.row, index);
    const { origin, shownOrigin } = prepared.request;
    if (this.#origins.size < ORIGINS_NAMED && !prepared.foreign && !this.#origins.has(origin))
      this.#origins.set(origin, shownOrigin);
    return prepared;
  }

  #inspect(step: StepTemplate, scope: Scope, knownMethod?: string): void {
    if (!this.#suspects || scope.row.fault) return;
    const { request } = step;
    const method = knownMethod ?? unlessFault(() => request.methodOf(scope)) ?? 'POST';
    const isWrite = unlessFault(() => request.effectOf(method)) !== 'read';
    const fault = this.#suspects.inspect(this.#index, scope.row, step, method, isWrite, this.#isLast);
    this.#likeliestFault ??= fault;
  }

  #formerFingerprint(row: Row, prepared: PreparedRow | undefined): Uint32Array {
    return new Fingerprinter(this.#template.labels.idKeys).of(this.#template.ingredients(row), prepared).fingerprint;
  }
}
