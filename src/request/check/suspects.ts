import type { Fault } from '../../exchange.js';
import { quoted } from '../../input/missing-columns.js';
import { isBlank, type Row } from '../../input/row.js';
import { MASK } from '../../secrets/mask.js';
import { type ColumnRef, cellOf, isFromResults, jsonOf } from '../cells.js';
import { scopeOf, valueFor } from '../fill.js';
import { HEADERS_COLUMN, headerColumnsOf, isCredentialHeader } from '../headers.js';
import { perShape } from '../remembering.js';
import { BODY_COLUMN } from '../request-template.js';
import { unlessFault } from '../row-fault.js';
import type { StepTemplate } from '../step-template.js';
import type { CellPart } from '../template.js';
import { FORM_SECRETS, QUERY_SECRETS } from '../url/query-secrets.js';
import type { Warnings } from './warnings.js';

/** A cell that a request uses: by a placeholder, or as a column of a file of requests. */
type Use = ColumnRef & Partial<CellPart>;

interface SuspectCell {
  /** It follows the column's name. */
  readonly cause: string;
  readonly fix: string;
}

/** Spares nearly every ordinary cell a closer look. */
const MAY_MATTER = /^\s*(?:-?\d[\d.]*[.,eE]|-?[.,]\d|[#\\']|Err:|(?:NULL|null)?\s*$)|\*\*\*|\[cut: |\dE\+\d/;
/** With a sign or a fraction, since `2E15` and `1e234567` are as likely a seat and a hash. */
const WITH_EXPONENT = /^-?\d(?:[.,]\d+E|E(?=[+-]))([+-]?\d{1,3})$/i;
const ROUNDED_AMONG_TEXT = /(?<![\w.])\d(?:[.,]\d+)?E\+(?:1[1-9]|[2-9]\d)(?!\w)/;
/** Spreadsheets write shorter whole numbers out in full. */
const FIRST_ROUNDED_EXPONENT = 11;
/** `1.234,5` and `1,234.5`, but not `101.0`, `1,234,567` or `555.123.4567`. */
const WITH_FRACTION = /^-?(?:[\d.]*,|[\d,]*\.)0*[1-9]\d*$/;
const WITH_DECIMAL_COMMA = /^-?[\d.]*,\d+$/;
const THOUSANDS_OR_FRACTION = /^-?[1-9]\d{0,2}\.\d{3}$/;
/** As Excel, Google Sheets and LibreOffice write them, in the languages that most exports come in. */
const ERROR_VALUE = new RegExp(
  '^(?:#(?:N/[ABD]|NV|GETTING_DATA|¿?(?:NAME|NOM|NOME|NOMBRE|NAAM)\\?|¡?(?:DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|FIELD|' +
    'BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR|BEZUG|WERT|ZAHL|VALEUR|NOMBRE|VALOR|VALORE|RIF|VERW|WAARDE)!)|Err:5\\d\\d)$',
);
const TOTAL = new RegExp(
  '^(?:(?:grand |sub-?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|zwischensumme|total (?:général|general|geral)|' +
    'totale|totaal|totalt|somme|razem|celkem|итого|всего|合計|合计|总计)\\s*[:：]?$',
  'i',
);

const AS_TEXT = 'Export the column as text';
const ROUNDED: SuspectCell = {
  cause: 'holds a number like 1.23457E+15, which a spreadsheet has rounded',
  fix: AS_TEXT,
};
const THOUSANDS: SuspectCell = {
  cause: 'holds a number like 1.200, which would go as 1.2, though other cells there have a decimal comma',
  fix: 'Put |decimal-comma before |number',
};
const WIPES: SuspectCell = {
  cause: 'is blank, and a PATCH would send it as "", wiping the field',
  fix: 'Add |omit to leave the field alone, |null, or |default:TEXT',
};
const GUARDED: SuspectCell = {
  cause: "begins with a ' that only keeps a spreadsheet from reading a formula",
  fix: "Take it off, as with |replace:'+:+",
};
const MASKED: SuspectCell = { cause: `holds ${MASK}, where a credential was masked`, fix: 'Use the original file' };
const CUT: SuspectCell = { cause: 'was cut to fit a spreadsheet', fix: 'Use the original file, or results.ndjson' };
const TOTAL_ROW: SuspectCell = {
  cause: 'calls this last row the total of the sheet',
  fix: 'Delete the row, or pass --skip-invalid',
};

/** Cells that are suspect or not by what the rest of their column holds. */
interface Candidates {
  /** By the cells seen so far. */
  isSuspect: boolean;
  /** The indexes of their rows. */
  readonly writes: number[];
  readonly reads: number[];
}

interface NumberColumn {
  readonly name: string;
  readonly rounded: Candidates;
  readonly thousands: Candidates;
}

/** Finds the cells that would do damage in a write. In a read they are warnings. */
export class Suspects {
  readonly #warnings: Warnings;
  readonly #faults = new Map<number, Fault>();
  readonly #usesOf: ReadonlyMap<StepTemplate, ReturnType<typeof usesOf>>;
  readonly #columns = new Map<string, NumberColumn>();

  constructor(steps: readonly StepTemplate[], warnings: Warnings) {
    this.#warnings = warnings;
    this.#usesOf = new Map(steps.map((step) => [step, usesOf(step)]));
  }

  /**
   * Looks at what one step uses of a row. For a write it gives the likeliest fault, which explains a row that is
   * invalid anyway better than what came of the cell.
   */
  inspect(
    index: number,
    row: Row,
    step: StepTemplate,
    method: string,
    isWrite: boolean,
    isLast: boolean,
  ): Fault | undefined {
    const totalAt = isLast ? row.cells.findIndex((cell) => !isBlank(cell)) : -1;
    let likeliest: Fault | undefined;
    if (totalAt >= 0 && TOTAL.test(row.cells[totalAt]?.trim() ?? '')) {
      likeliest = this.#report(index, row.shape.names[totalAt] ?? '', TOTAL_ROW, isWrite);
    }
    for (const use of this.#usesOf.get(step)?.(row.shape) ?? []) {
      const text = textOf(use, row);
      if (text === undefined || !MAY_MATTER.test(text)) continue;
      const finding = findingIn(text.trim(), use, row, method);
      const fault = finding
        ? this.#report(index, use.name, finding, isWrite)
        : this.#weigh(index, text.trim(), use, isWrite);
      likeliest ??= fault;
    }
    return likeliest;
  }

  /** For a number among other text, as in a URL, and for an id: neither is sure to do damage. */
  warnIfRounded(column: string, text: string): void {
    if (text.includes('E+') && ROUNDED_AMONG_TEXT.test(text)) this.#warnings.add(column, ROUNDED.cause, ROUNDED.fix);
  }

  /** For a row that is invalid anyway. */
  forget(index: number): void {
    this.#faults.delete(index);
    for (const { rounded, thousands } of this.#columns.values()) {
      for (const { writes } of [rounded, thousands]) while (writes.at(-1) === index) writes.pop();
    }
  }

  /** For once every row has been seen. Gives the faults by index, in order. */
  settle(rowNumberAt: (index: number) => number): ReadonlyMap<number, Fault> {
    for (const { name, rounded, thousands } of this.#columns.values()) {
      for (const [candidates, finding] of [
        [rounded, ROUNDED],
        [thousands, THOUSANDS],
      ] as const) {
        if (!candidates.isSuspect) continue;
        const fault = faultOf(name, finding);
        for (const index of candidates.writes) if (!this.#faults.has(index)) this.#faults.set(index, fault);
        for (const index of candidates.reads) this.#warnings.add(name, finding.cause, finding.fix, rowNumberAt(index));
      }
    }
    return new Map([...this.#faults].sort(([one], [other]) => one - other));
  }

  #report(index: number, column: string, finding: SuspectCell, isWrite: boolean): Fault | undefined {
    if (!isWrite) return void this.#warnings.add(column, finding.cause, finding.fix);
    const fault = this.#faults.get(index) ?? faultOf(column, finding);
    this.#faults.set(index, fault);
    return fault;
  }

  #addColumn({ name, key }: Use): NumberColumn {
    const column = {
      name,
      rounded: { isSuspect: true, writes: [], reads: [] },
      thousands: { isSuspect: false, writes: [], reads: [] },
    };
    this.#columns.set(key, column);
    return column;
  }

  /** Notes what a number says of its column, and whether its column must say what it is. */
  #weigh(index: number, text: string, use: Use, isWrite: boolean): Fault | undefined {
    const { rounded, thousands } = this.#columns.get(use.key) ?? this.#addColumn(use);
    const exponent = WITH_EXPONENT.exec(text)?.[1];
    if (Number(exponent) >= FIRST_ROUNDED_EXPONENT) {
      if (!rounded.isSuspect) return undefined;
      (isWrite ? rounded.writes : rounded.reads).push(index);
      return isWrite ? faultOf(use.name, ROUNDED) : undefined;
    }
    if (exponent === undefined) this.warnIfRounded(use.name, text);
    rounded.isSuspect &&= exponent === undefined && !WITH_FRACTION.test(text);
    const isReadAsFraction = use.filterNames?.includes('number') && !use.filterNames.includes('decimal-comma');
    if (!isReadAsFraction) return undefined;
    thousands.isSuspect ||= WITH_DECIMAL_COMMA.test(text);
    if (THOUSANDS_OR_FRACTION.test(text)) (isWrite ? thousands.writes : thousands.reads).push(index);
    return undefined;
  }
}

function faultOf(column: string, { cause, fix }: SuspectCell): Fault {
  return {
    code: 'suspect-value',
    message: `column ${quoted(column)} ${cause}. ${fix}. If it is meant, pass --as-written.`,
  };
}

function usesOf({ request, requestParts, key }: StepTemplate): (shape: Row['shape']) => readonly Use[] {
  const parts = [...requestParts, ...key.parts].filter((part) => part.kind === 'cell');
  if (!request.readsColumns) return () => parts;
  return perShape((shape): Use[] => [
    ...parts,
    ...[BODY_COLUMN, { name: 'idempotency_key', key: 'idempotency_key' }].filter(
      (each) => shape.indexOf(each.key) >= 0,
    ),
    ...(shape.indexOf(HEADERS_COLUMN.key) >= 0 ? [{ ...HEADERS_COLUMN, inCredentialPlace: true }] : []),
    ...headerColumnsOf(shape).map((each) => ({
      ...each,
      inCredentialPlace: isCredentialHeader(each.header, request.keyHeader),
    })),
  ]);
}

/** The cell, or what a filter that can mend it has made of it. Undefined where it makes the row invalid by itself. */
function textOf(use: Use, row: Row): string | undefined {
  const index = row.shape.indexOf(use.key);
  if (index >= 0 && !use.mends && !row.cellFaults) return row.cells[index];
  const isFiltered = isPart(use) && use.mends;
  return unlessFault(() => (isFiltered ? valueFor(use, scopeOf(row, 'sent')) : cellOf(row, use)));
}

function isPart(use: Use): use is CellPart {
  return use.kind === 'cell';
}

/** What is wrong with a cell whatever the others hold. */
function findingIn(text: string, use: Use, row: Row, method: string): SuspectCell | undefined {
  if (text === '') return method === 'PATCH' && isPart(use) && sendsEmptyText(use, row) ? WIPES : undefined;
  // `--blank` reaches no value that is nested in another.
  const isOwnCell = row.shape.indexOf(use.key) >= 0;
  const standsForNothing =
    !row.json && /^(?:NULL|null|\\N)$/.test(text) && !(text === 'null' && use.filterNames?.includes('json'));
  if (standsForNothing || (isOwnCell && ERROR_VALUE.test(text))) {
    const what = standsForNothing ? "a database's word for nothing" : "a spreadsheet's error";
    return { cause: `holds ${text}, ${what}`, fix: `Correct it, or pass --blank '${text}' to take it for a blank` };
  }
  if (/^'[=+\-@]/.test(text)) return GUARDED;
  if (isFromResults(row.shape) && /\[cut: [^\]]*\]$/.test(text)) return CUT;
  return text.includes(MASK) && (use.inCredentialPlace || isFromResults(row.shape) || hasMaskedCredential(text))
    ? MASKED
    : undefined;
}

function sendsEmptyText(part: CellPart, row: Row): boolean {
  if (!part.isWholeField || part.ifBlank || part.type || part.isList) return false;
  // A default that is empty is how the user asks for just this.
  return part.defaultText === undefined && jsonOf(row, part) !== 'null';
}

/** In a URL or a form that stands whole in a cell. */
function hasMaskedCredential(text: string): boolean {
  const fields = [...QUERY_SECRETS.find(text), ...FORM_SECRETS.find(text)];
  return /:\/\/[^/?#\s]*\*\*\*@/.test(text) || fields.some(({ value }) => value === MASK);
}
