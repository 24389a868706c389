import type { Fault, Request } from '../exchange.js';
import type { Table } from '../input/table.js';

/** The flags that shape requests, as the user typed them. */
export interface RequestOptions {
  readonly inputFormat?: string;
  readonly delimiter?: string;
  readonly encoding?: string;
  readonly baseUrl?: string;
  readonly url?: string;
  readonly method?: string;
  readonly header?: readonly string[];
  readonly user?: string;
  /** A template, or `@` and the absolute path of one. So is `body`. */
  readonly json?: string;
  readonly form?: readonly string[];
  readonly body?: string;
  readonly id?: string;
  readonly idempotencyKey?: string;
  readonly idempotencyHeader?: string;
  readonly group?: string;
  readonly cost?: string;
  readonly tokens?: string;
  readonly quotaKey?: string;
  readonly save?: string;
  /** What `save` is relative to. By default the working directory. */
  readonly cwd?: string;
  /** Only looked at to warn of its token going to several origins. */
  readonly authCommand?: string;
  /** For showing rows, never for sending them: unset variables are no error, and `standIns` apply. */
  readonly withoutCredentials?: boolean;
  /** In saved options: the withheld flags, with their credentials masked. */
  readonly standIns?: RequestOptions;
}

/** What one valid row asks for. */
export interface PreparedRow {
  /** Without any idempotency key. */
  readonly request: Request;
  readonly id: string | undefined;
  /** From the column, the flag, or a header under the idempotency header's name. */
  readonly ownKey: string | undefined;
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

/** The 32-bit words in a fingerprint, which `fingerprint.ts` describes. */
export const FINGERPRINT_WORDS = 7;

export type CheckedRow = {
  /** What recognises the row between runs. An invalid row has one too. The array may be reused for the next row. */
  readonly fingerprint: Uint32Array;
  readonly group: string | undefined;
} & ({ readonly job: PreparedRow; readonly fault?: undefined } | { readonly job?: undefined; readonly fault: Fault });

/** A row with its credentials masked. */
export interface ShownRow {
  readonly id: string | null;
  /** Null, like `url`, where an invalid row gives none. */
  readonly method: string | null;
  readonly url: string | null;
  /** The row as a JSON object on one line, digit for digit. */
  readonly inputJson: string;
  /** One for each of the table's columns. */
  readonly cells: readonly string[];
}

/** An input file seen through the request flags. Rows are counted from 0. */
export interface PreparedRows {
  readonly table: Table;
  /** Every row in order. Run it to its end, once, before anything below. */
  check(): Iterable<CheckedRow>;
  warnings(): string[];
  /** Only for a row that `check` found valid. */
  preparedAt(index: number): PreparedRow;
  shownAt(index: number): ShownRow;
}
