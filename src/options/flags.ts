import type { OPTIONS, OptionName, STEP_OPTIONS } from './table.js';

type TextOf<Option> = Option extends { listOf: infer Inner }
  ? readonly FlagsOf<Inner>[]
  : Option extends { mapOf: infer Inner }
    ? Readonly<Record<string, FlagsOf<Inner>>>
    : Option extends { repeats: true }
      ? readonly string[]
      : Option extends { takes: unknown }
        ? string
        : boolean;

/** The options of a table as flags would give them: text that has not been read yet. */
export type FlagsOf<Table> = { readonly [Name in keyof Table]?: TextOf<Table[Name]> };

interface Placed {
  /**
   * The folder that the paths in an option's templates are relative to: the job file's, or where it was typed. Under
   * `input`, the same for paths in the cells of rows that have no file.
   */
  readonly relativeTo?: Readonly<Partial<Record<OptionName, string>>>;
}

export type StepFlags = FlagsOf<typeof STEP_OPTIONS> & Placed & { readonly name: string };

/** The form in which options are layered and saved, whichever door they came in by. */
export type Flags = FlagsOf<Omit<typeof OPTIONS, 'steps'>> & Placed & { readonly steps?: readonly StepFlags[] };
