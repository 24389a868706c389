import type { Fault, Request } from '../exchange.js';
import type { Table } from '../input/table.js';

/** One request of a valid row, with what the run needs to know about it. */
export interface PreparedRow {
  /** Without any idempotency key. */
  readonly request: Request;
  readonly id: string | undefined;
  /** From the column, the flag, or a header under the idempotency header's name. */
  readonly ownKey: string | undefined;
  /** The API honours this request's key: `--idempotent` applies to it, or the key is its own. */
  readonly idempotent: boolean;
  /** It goes to an origin that the top-level credentials, `--auth-command` among them, are not for. */
  readonly foreign: boolean;
  readonly group: string | undefined;
  readonly cost: number | undefined;
  /** The row's own figure, or else an estimate from the body. */
  readonly tokens: number;
  readonly quotaKey: string | undefined;
  /** The `model` field of a JSON body, or empty. */
  readonly model: string;
  /** A short digest that tells credentials apart and gives none away. Empty without any. */
  readonly credential: string;
  /** An absolute path inside the `--save` template's folder. */
  readonly savePath: string | undefined;
}

/** What recognises a row between runs. An invalid row has it too. Digests are whole numbers of 53 bits, never 0. */
export interface RowIdentity {
  /** The array may be reused for the next row. */
  readonly fingerprint: Uint32Array;
  /** Where format 1 read the row's cells otherwise: the fingerprint that it would have stored. */
  readonly formerFingerprint: Uint32Array | undefined;
  /** Of the id exactly as it is written, or 0 with no id. */
  readonly idDigest: number;
  /** What the first words would be with no id. */
  readonly requestDigest: number;
  /** Word 3 over only the cells that the id does not use, or 0 with no id. */
  readonly otherCellsWord: number;
}

export type CheckedRow = RowIdentity & { readonly id: string | undefined; readonly group: string | undefined } & (
    | {
        /** As `preparedAt` gives it. */
        readonly prepared: PreparedRow;
        /** With steps: each one's request, with picks as placeholders. Undefined where the cells alone pass it over. */
        readonly steps: readonly (PreparedRow | undefined)[] | undefined;
        readonly fault?: undefined;
      }
    | { readonly prepared?: undefined; readonly steps?: undefined; readonly fault: Fault }
  );

/** A row with its credentials masked. */
export interface ShownRow {
  readonly id: string | null;
  /** Null, like `url`, where an invalid row gives none. */
  readonly method: string | null;
  readonly url: string | null;
  /** The row as a JSON object on one line, digit for digit. */
  readonly inputJson: string;
  /** One for each of `PreparedRows.columns`. */
  readonly cells: readonly string[];
}

/**
 * The JSON text of a pick, or undefined for a blank. It is asked only for the picks that are used. For `{{picks.NAME}}`,
 * `step` is the name of the step itself, which is empty in a job without steps.
 */
export type Picks = (step: string, pick: string) => string | undefined;

/** What asks the API whether a write happened. */
export interface VerifyQuery {
  readonly prepared: PreparedRow;
  /** The JSONPath, with the placeholders in its strings filled in. */
  readonly found: string;
}

/**
 * One step of one row. A job without steps has one. Where `picks` are not given, they stay placeholders, and the
 * request is only fit to be shown.
 */
export interface RowStep {
  /** Whether its `if` and `unless` let it run. Undefined if that depends on picks that were not given. */
  isDue(picks?: Picks): boolean | undefined | Fault;
  prepare(picks?: Picks): PreparedRow | Fault;
  /** A GET of `location`, which is absolute, or else of `--poll-url`. */
  poll(picks?: Picks, location?: string): PreparedRow | Fault;
  /** Only with `--verify-url`. */
  verify(picks?: Picks): VerifyQuery | Fault;
  /** Of its template as this row's cells fill it. Picks and credentials play no part, nor do conditions and keys. */
  digest(): number;
}

export interface StepFacts {
  /** Empty in a job without steps. */
  readonly name: string;
  /** Its picks that some template uses in a credential's place. */
  readonly credentialPicks: readonly string[];
  /** The steps whose picks it uses. */
  readonly usedSteps: readonly string[];
}

/** An environment variable that the templates read. */
export interface Variable {
  readonly name: string;
  /** Without any origin that it gives, since another origin makes other rows. */
  readonly value: string;
  /** Every use of it is in a credential's place. */
  readonly isCredential: boolean;
}

/** What goes around the bodies of a pack. */
export interface Envelope {
  /** As typed, with the values of any `--var` but not those of the environment. */
  readonly source: string;
  readonly before: string;
  readonly after: string;
  readonly secrets: readonly string[];
}

/** An input file seen through the request options. An index counts from 0, over the rows that `--where` keeps. */
export interface PreparedRows {
  /** Its own indexes count every row of the file. */
  readonly table: Table;
  readonly steps: readonly StepFacts[];
  readonly variables: readonly Variable[];
  readonly envelope: Envelope;
  /** The folders that `--save` writes into. */
  readonly saveFolders: readonly string[];
  /** Every row in order. Run it to its end, once, before anything below. */
  check(): Iterable<CheckedRow>;
  /** The rows that `check` gave as valid, but whose cells would do damage in a write. */
  suspects(): ReadonlyMap<number, Fault>;
  warnings(): string[];
  /** How many rows `--where` left out. */
  leftOutCount(): number;
  /** The table's columns, less those of an earlier run's results that the new results replace. */
  columns(): readonly string[];
  /** The row's number in the file, from 1. */
  rowNumberAt(index: number): number;
  /** Only for a valid row. With steps it is the first that may run, with picks as placeholders. */
  preparedAt(index: number): PreparedRow;
  /** Only for a valid row. One for each of `steps`. */
  stepsAt(index: number): readonly RowStep[];
  shownAt(index: number): ShownRow;
  /** A file of the input's format that holds just these rows, with their credentials masked, in pieces. */
  excerpt(indexes: Iterable<number>): Iterable<string | Uint8Array>;
}

/** Whether a step could not be filled in. */
export function isFault(result: Fault | PreparedRow | VerifyQuery | boolean | undefined): result is Fault {
  return typeof result === 'object' && 'code' in result;
}
