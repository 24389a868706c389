/** The options that shape one request, as the user typed them. */
export interface RequestOptions {
  readonly baseUrl?: string;
  readonly url?: string;
  readonly method?: string;
  readonly effect?: string;
  readonly header?: readonly string[];
  readonly user?: string;
  /** A template, or `@` and the path of one. So are `body` and `verifyJson`. */
  readonly json?: string;
  readonly form?: readonly string[];
  readonly body?: string;
  readonly multipart?: readonly string[];
  readonly uploadFile?: string;
  readonly idempotent?: boolean;
  readonly idempotencyKey?: string;
  readonly idempotencyHeader?: string;
  readonly cost?: string;
  readonly tokens?: string;
  readonly quotaKey?: string;
  readonly save?: string;
  /** Each is `NAME=PATH`. Only the names matter here. */
  readonly pick?: readonly string[];
  readonly pollUrl?: string;
  readonly verifyUrl?: string;
  readonly verifyJson?: string;
  readonly verifyFound?: string;
  /** By an option's name, the folder that the paths typed into it are relative to. */
  readonly relativeTo?: Readonly<Partial<Record<string, string>>>;
}

/** What a step says itself, without what it inherits. */
export interface OwnStepOptions extends RequestOptions {
  readonly name: string;
  readonly if?: string;
  readonly unless?: string;
}

/** The options that turn rows into requests. With `steps`, those of one request are the steps' defaults. */
export interface RowOptions extends RequestOptions {
  readonly steps?: readonly OwnStepOptions[];
  readonly id?: string;
  readonly group?: string;
  /** Each is `NAME=VALUE`. */
  readonly var?: readonly string[];
  readonly where?: readonly string[];
  readonly blank?: readonly string[];
  readonly asWritten?: boolean;
  readonly batchBody?: string;
  /** What a typed path is relative to, where `relativeTo` does not say. */
  readonly cwd?: string;
  /** What a path from a cell is relative to. By default `cwd`. */
  readonly inputFolder?: string;
  /** What speaks against saving to this absolute path, if anything. It follows `--save` in the message. */
  readonly saveObjection?: (path: string) => string | undefined;
  /** Only looked at to warn of its token going to several origins. */
  readonly authCommand?: string;
  /** For showing rows, never for sending them: unset variables are no error, and `standIns` apply. */
  readonly withoutCredentials?: boolean;
  /** In saved options: the withheld flags, with their credentials masked. */
  readonly standIns?: RowOptions;
}
