import type { OPTIONS } from './table.js';

type OneOf<Takes> = Takes extends readonly (infer Choice)[]
  ? Choice
  : Takes extends 'json'
    ? string | number | bigint | boolean | null | object
    : Takes extends
          | 'n'
          | 'rows'
          | 'id'
          | 'number'
          | 'duration'
          | 'size'
          | 'statuses'
          | 'n|p%'
          | '[host:]port'
          | 'template'
      ? string | number
      : string;

type Pairs<Takes> = Takes extends 'header' | `name=${string}`
  ? Readonly<Record<string, string | number | boolean>>
  : never;

type NaturalOf<Option> = Option extends { listOf: infer Inner }
  ? readonly NaturalOptions<Inner>[]
  : Option extends { mapOf: infer Inner }
    ? Readonly<Record<string, NaturalOptions<Inner>>>
    : Option extends { takes: infer Takes }
      ? Option extends { repeats: true }
        ? OneOf<Takes> | readonly OneOf<Takes>[] | Pairs<Takes>
        : OneOf<Takes>
      : boolean;

/** The options of a table as a program gives them. A duration's number is milliseconds, and a size's is bytes. */
export type NaturalOptions<Table> = { readonly [Name in keyof Table]?: NaturalOf<Table[Name]> | undefined };

export type Options = NaturalOptions<typeof OPTIONS>;
