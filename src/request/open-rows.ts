import { RatebatchError } from '../errors.js';
import type { Input } from '../input/input.js';
import { columnKey, type Row } from '../input/row.js';
import type { RowFile } from '../input/row-file.js';
import { columnRef, hasColumn, RESULT_COLUMNS, unguarded } from './cells.js';
import { Check, checkHeader } from './check/check.js';
import { Claims } from './check/claims.js';
import { scopeOf } from './fill.js';
import { rowAsJson } from './masking.js';
import type { RowOptions } from './options.js';
import { overlay } from './overlay.js';
import type { PreparedRow, PreparedRows, RowStep, ShownRow } from './prepared-row.js';
import { remembering } from './remembering.js';
import { unlessFault } from './row-fault.js';
import { idleRequest, stepsOf } from './row-steps.js';
import { RowTemplate } from './row-template.js';
import type { StepTemplate } from './step-template.js';
import type { Env } from './template.js';
import type { InputFacts } from './template-reader.js';

/** NDJSON has no header, so this many rows stand for one. */
const ROWS_SEARCHED_FOR_KEY = 1000;

/** A problem with the options or the file as a whole is a `RatebatchError`, from here or from `check`. */
export async function openRows(input: Input, given: RowOptions, env: Env): Promise<PreparedRows> {
  const options = given.withoutCredentials ? overlay(given.standIns ?? {}, given) : given;
  let file: RowFile | undefined;
  const facts: InputFacts = {
    hasColumn: remembering((name) => inputHasColumn(input, name)),
    isWorkbook: () => file?.isWorkbook === true,
  };
  const template = new RowTemplate(options, env, facts);
  file = input.open([...new Set(template.cells.map(({ name }) => name))]);
  if (file.shape) checkHeader(file.shape, template);
  await template.reader.tables.load();
  return new FileRows(file, template, options);
}

function inputHasColumn(input: Input, name: string): boolean {
  const column = columnRef(name);
  try {
    const file = input.open([name]);
    if (file.shape) return file.shape.indexOf(column.key) !== -1;
    let count = 0;
    for (const row of file.rows())
      if (hasColumn(row, column) || ++count === ROWS_SEARCHED_FOR_KEY) return hasColumn(row, column);
    return false;
  } catch (error) {
    // No header has the name. Any other trouble with the file is met again when it is opened for good.
    if (error instanceof RatebatchError) return false;
    throw error;
  }
}

class FileRows implements PreparedRows {
  readonly table: RowFile;
  readonly steps: PreparedRows['steps'];
  readonly variables: PreparedRows['variables'];
  readonly envelope: PreparedRows['envelope'];
  readonly saveFolders: readonly string[];
  readonly #template: RowTemplate;
  readonly #claims: Claims;
  readonly #check: Check;
  /** For an earlier run's results: which of the table's columns the new results keep. */
  #isKept: readonly boolean[] | undefined;

  constructor(table: RowFile, template: RowTemplate, options: RowOptions) {
    this.table = table;
    this.steps = template.stepFacts;
    this.variables = template.variables;
    this.envelope = template.envelope;
    this.saveFolders = [...new Set(template.steps.flatMap(({ save }) => save?.folder ?? []))];
    this.#template = template;
    this.#claims = new Claims(template.steps);
    this.#check = new Check(table, template, options, this.#claims);
  }

  *check(): ReturnType<Check['rows']> {
    yield* this.#check.rows();
    const keys = this.table.columns.map(columnKey);
    if (keys.includes('_outcome')) this.#isKept = keys.map((key) => !RESULT_COLUMNS.includes(key));
  }

  suspects(): ReturnType<PreparedRows['suspects']> {
    return this.#check.suspects;
  }

  warnings(): string[] {
    return this.#check.warnings;
  }

  leftOutCount(): number {
    return this.#check.leftOutCount;
  }

  columns(): readonly string[] {
    return this.#kept(this.table.columns);
  }

  rowNumberAt(index: number): number {
    return this.#check.fileIndexOf(index) + 1;
  }

  preparedAt(index: number): PreparedRow {
    const template = this.#template;
    const scope = scopeOf(template.cleaned(this.#rowAt(index)), 'sent');
    if (!template.hasSteps) return template.steps[0].prepare(scope, template.soleContext);
    return (
      this.#firstStep(scope.row)?.prepare(scope, template.contextOf(scope.row)) ?? idleRequest(template, scope.row)
    );
  }

  stepsAt(index: number): readonly RowStep[] {
    return stepsOf(this.#template, this.#template.cleaned(this.#rowAt(index)), this.rowNumberAt(index), this.#claims);
  }

  shownAt(index: number): ShownRow {
    const { labels, hasSteps, steps } = this.#template;
    const read = unguarded(this.#rowAt(index));
    const row = this.#template.cleaned(read);
    const masked = labels.masks.masked(read);
    const scope = scopeOf(row, 'sent');
    const step = row.fault ? undefined : hasSteps ? this.#firstStep(row) : steps[0];
    const url = step && unlessFault(() => step.shownUrl(scope, labels));
    return {
      id: labels.id(row) ?? null,
      method: (step && unlessFault(() => step.request.methodOf(scope))) ?? null,
      url: url ?? null,
      inputJson: rowAsJson(masked),
      cells: this.#kept(this.table.inColumnOrder(row.shape, masked.cells)),
    };
  }

  excerpt(indexes: Iterable<number>): Iterable<string | Uint8Array> {
    const check = this.#check;
    function* inFile(): Generator<number> {
      for (const index of indexes) yield check.fileIndexOf(index);
    }
    return this.table.excerpt(inFile(), (row) => this.#template.labels.masks.masked(row));
  }

  #rowAt(index: number): Row {
    return this.table.rowAt(this.#check.fileIndexOf(index));
  }

  /** The first that may run. */
  #firstStep(row: Row): StepTemplate | undefined {
    return this.#template.steps.find((step) => unlessFault(() => step.isDue(scopeOf(row, 'sent'))) !== false);
  }

  #kept(cells: readonly string[]): readonly string[] {
    const isKept = this.#isKept;
    return isKept ? cells.filter((_, at) => isKept[at]) : cells;
  }
}
