// The one table of options. Flags, the job file, saved options, help, completion, the JSON Schema and the library's
// types all come from it. It imports nothing, so that --help stays quick.

/** What an option's value is. `values.ts` reads each kind, and help shows the word as the flag's argument. */
export type Kind =
  | 'text'
  | 'name'
  | 'template'
  | 'condition'
  | 'url'
  | 'command'
  | 'file'
  | 'folder'
  | 'json'
  | 'body'
  | 'header'
  | 'header-name'
  | 'name=value'
  | 'rows'
  | 'id'
  | 'n'
  | 'number'
  | 'duration'
  | 'size'
  | 'rate'
  | 'n/window'
  | 'share'
  | 'statuses'
  | 'jsonpath'
  | 'rule'
  | 'rule|empty'
  | 'source'
  | 'name=jsonpath'
  | 'name=path[*price]'
  | 'name=amount'
  | 'item=result'
  | 'n|p%'
  | 'hours'
  | 'i/n'
  | '[host:]port';

export interface Option {
  /** A kind, or the words to choose from. An option that takes nothing, and holds no tables, is a switch. */
  readonly takes?: Kind | readonly string[];
  readonly help: string;
  readonly short?: string;
  readonly repeats?: true;
  readonly required?: true;
  readonly fallback?: string;
  /** Zero is a value that it can have. */
  readonly zero?: true;
  /** The largest value, as it would be typed. */
  readonly most?: string;
  /** One of the dozen that most jobs need. */
  readonly common?: true;
  /** It describes one request or judges its reply, so a step may have its own. */
  readonly step?: true;
  /** It holds for one invocation, and is not saved for `resume`. */
  readonly once?: true;
  /** Only the job file and the library have it. */
  readonly noFlag?: true;
  /** Its value is not saved if it matches, since it may hold a credential. */
  readonly secret?: RegExp;
  /** It does nothing without one of these. */
  readonly needs?: readonly string[];
  /** The options that it cannot be used with, and why. */
  readonly clashes?: Readonly<Record<string, string>>;
  /** It holds a list of these tables. */
  readonly listOf?: OptionTable;
  /** It holds these tables, each under a name of the user's. */
  readonly mapOf?: OptionTable;
}

export type OptionTable = Readonly<Record<string, Option>>;

const POLLING = ['poll', 'pollUrl', 'until'] as const;
const BODY_NOT_KEPT = 'a saved body goes straight to its file, unread';
const ON_THIS_MACHINE = 'it works on this machine, and the requests leave from the workers';
const ONE_REQUEST = 'a worker sends single requests. Divide the batch with --shard instead';

// biome-ignore format: a table reads best with a line for each entry
const INPUT = {
  input: { takes: 'file', help: 'the file of rows, so that the job file is the whole command', noFlag: true, once: true },
  config: { takes: 'file', help: 'a job file: these options in YAML, with steps, hosts and routes' },
  dryRun: { help: 'check the file and show what would be sent', once: true, common: true },
  maxRows: { takes: 'n', zero: true, help: 'send only this many rows this time; 1 is a trial', once: true, common: true },
  where: { takes: 'condition', help: "take only these rows, like '{{Status}} == open'", repeats: true },
  skipInvalid: { help: 'record bad rows as invalid, and send the others' },
  allowEmpty: { help: 'a file with no rows is no error' },
  blank: { takes: 'text', help: 'a cell with this text is blank, like NULL or #N/A', repeats: true },
  asWritten: { help: 'send cells that look damaged as they are' },
  sheet: { takes: 'name', help: "the workbook's sheet (default: the first visible one)" },
  inputFormat: { takes: 'name', help: 'csv, tsv, ndjson, json, xlsx or urls (default: by content)' },
  delimiter: { takes: 'text', help: 'the sign between cells (default: by the header)' },
  encoding: { takes: 'name', help: "the input's encoding, like windows-1252 (default: UTF-8, or by the byte order mark)" },
} as const satisfies OptionTable;

// biome-ignore format: as above
const REQUESTS = {
  url: { takes: 'template', help: "each row's address, with {{column}} filled in", step: true, common: true },
  baseUrl: { takes: 'url', help: 'the address that is put before relative URLs', step: true },
  method: { takes: 'template', short: 'X', help: 'HTTP method (default: GET, or POST with a body)', step: true, common: true },
  header: { takes: 'header', short: 'H', help: "'Name: value'; {{env.NAME}} is filled in", repeats: true, step: true, common: true },
  user: { takes: 'template', short: 'u', help: 'USER:PASSWORD, for basic authentication', step: true },
  json: { takes: 'json', help: 'JSON body, or @FILE', step: true, common: true },
  form: { takes: 'name=value', help: 'field of a form body', repeats: true, step: true },
  multipart: { takes: 'name=value', short: 'F', help: 'multipart field, or NAME=@PATH[;type=T] for a file', repeats: true, step: true },
  uploadFile: { takes: 'template', short: 'T', help: 'send this file as the body (default method: PUT)', step: true },
  body: { takes: 'body', help: 'body as it is, or @FILE', step: true },
  var: { takes: 'name=value', help: 'gives {{var.NAME}}; saved and shown, so not for secrets', repeats: true },
  id: { takes: 'template', help: "the row's name in the results, and between runs", common: true },
  group: { takes: 'template', help: 'rows of a group go one at a time, and stop at a failure' },
} as const satisfies OptionTable;

// biome-ignore format: as above
const RESULTS = {
  out: { takes: 'folder', help: 'the run folder (default: NAME.ratebatch beside the file)', once: true, common: true },
  pick: { takes: 'name=jsonpath', help: 'add a column from each reply, or from header:NAME', repeats: true, step: true, common: true },
  accept: { takes: 'statuses', help: 'count these statuses as ok, like 404,409', repeats: true, step: true },
  failIf: { takes: 'rule', help: "fail a reply whose body matches, like '$.ok==false'", repeats: true, step: true },
  includeHeader: { takes: 'header-name', help: 'keep this header of each reply', repeats: true, step: true },
  // A reply has to fit in one string, several times over.
  maxBody: { takes: 'size', zero: true, most: '64MiB', fallback: '10MB', help: 'keep this much of each reply; for large ones, use --save', step: true },
  save: {
    takes: 'template', help: 'stream each ok body to this file', step: true,
    clashes: { paginate: BODY_NOT_KEPT, items: BODY_NOT_KEPT, cache: BODY_NOT_KEPT, dedupe: 'each row has a file of its own to fill' },
  },
  sum: { takes: 'name=path[*price]', help: "add up a number of every reply, like 'usd=$.usage.tokens * 0.00001'", repeats: true, step: true },
  stopAt: { takes: 'name=amount', help: 'begin no more rows once a --sum reaches this, like usd=25', repeats: true },
  print: { help: 'also write each result to standard output' },
  quiet: { short: 'q', help: 'show no progress and no summary' },
  metrics: { takes: '[host:]port', help: 'serve Prometheus metrics at /metrics' },
} as const satisfies OptionTable;

// biome-ignore format: as above
const PAGES = {
  paginate: { help: 'follow Link: rel="next", or --next', step: true },
  items: { takes: 'jsonpath', help: 'the list in each reply, written out as items.csv and items.ndjson', step: true },
  next: { takes: 'source', help: 'what comes next: a JSONPath, header:NAME, count:page or count:offset', needs: ['paginate'], step: true },
  nextParam: { takes: 'name', help: 'the query parameter that --next fills', needs: ['next'], step: true },
  nextField: { takes: 'name', help: 'the field of the JSON body that --next fills, like variables.after', needs: ['next'], step: true, clashes: { nextParam: 'a cursor goes to one place' } },
  lastIf: { takes: 'rule|empty', help: "the page is the last if this holds, like '$.has_more==false'", needs: ['paginate'], step: true },
  maxPages: { takes: 'n', help: 'most pages for each row (default: 1000)', needs: ['paginate'], step: true },
} as const satisfies OptionTable;

// biome-ignore format: as above
const PACING = {
  concurrency: { takes: 'n', short: 'c', most: '10000', fallback: '16', help: 'most requests in flight', common: true },
  qps: { takes: 'number', help: 'requests a second to each host' },
  burst: { takes: 'n', fallback: '1', help: 'requests that --qps lets go together' },
  limit: { takes: 'rate', help: 'a limit that you know, like 100/10s', repeats: true, common: true },
  tokenLimit: { takes: 'rate', help: 'most tokens in any window, like 200k/min', repeats: true },
  cost: { takes: 'template', help: 'what a row weighs in --limit (default: 1)', step: true },
  tokens: { takes: 'template', help: "a row's tokens (default: estimated from its body)", step: true },
  quotaKey: { takes: 'template', help: 'rows with one key share one quota', step: true },
  reserve: { takes: 'n|p%', help: 'advertised quota to leave for your other programs' },
  pace: { takes: ['steady', 'burst'], fallback: 'steady', help: 'spread a quota over its window, or spend it and wait' },
  onlyBetween: { takes: 'hours', help: 'send only in these local hours, like 22:00-06:00' },
  throttleIf: { takes: 'rule', help: 'take a reply whose body matches for a throttle', repeats: true, step: true },
} as const satisfies OptionTable;

// biome-ignore format: as above
const RETRIES = {
  maxAttempts: { takes: 'n', fallback: '6', help: 'tries for each request', step: true },
  retryOn: { takes: 'statuses', help: 'statuses that mean nothing was done, like 502', repeats: true, step: true },
  doubtOn: { takes: 'statuses', help: 'statuses after which a write may have been done', repeats: true, step: true },
  timeout: { takes: 'duration', fallback: '60s', help: 'time allowed for each try', step: true },
  connectTimeout: { takes: 'duration', fallback: '10s', help: 'time allowed for making a connection' },
  jitter: { takes: ['full', 'equal', 'decorrelated'], fallback: 'full', help: 'how the waits between tries are spread' },
  backoffBase: { takes: 'duration', fallback: '1s', help: 'first wait, when the server names none' },
  backoffCap: { takes: 'duration', fallback: '30s', help: 'longest wait, when the server names none' },
  maxWait: { takes: 'duration', zero: true, fallback: '65m', help: 'stop, rather than wait longer for a quota' },
  maxOutage: { takes: 'duration', zero: true, fallback: '10m', help: 'stop when a host has been down this long' },
  maxFailures: { takes: 'n', help: 'stop after this many failed or unknown rows' },
  retryNow: { help: 'ignore waits that an earlier run was given', once: true },
} as const satisfies OptionTable;

// biome-ignore format: as above
const WRITES = {
  effect: { takes: ['read', 'set', 'create'], help: 'the request changes nothing, is harmless twice, or must happen once (default: by the method)', step: true, common: true },
  idempotent: { help: 'the API honours idempotency keys, so a write in doubt can be repeated', step: true },
  idempotencyKey: { takes: 'template', help: "the row's own key, which also declares it idempotent", step: true },
  idempotencyHeader: { takes: 'header-name', fallback: 'Idempotency-Key', help: 'the header that carries the key', step: true },
  keyLifetime: { takes: 'duration', zero: true, fallback: '24h', help: 'how long the API remembers a key', step: true },
  verifyUrl: { takes: 'template', help: 'settle a write in doubt by asking here', needs: ['verifyFound'], step: true },
  verifyJson: { takes: 'json', help: 'ask --verify-url by a POST with this body', needs: ['verifyUrl'], step: true },
  verifyFound: { takes: 'template', help: 'JSONPath of what --verify-url finds if the write happened', needs: ['verifyUrl'], step: true },
  verifyAfter: { takes: 'duration', zero: true, help: 'a write that is not found after this long was not done', needs: ['verifyUrl'], step: true },
  resendUnknown: { help: 'send rows again that may have gone through', once: true },
  acceptChanges: { help: 'go on, though a finished row may have been edited', once: true },
  keepOk: { help: 'after a change of template, leave ok and unknown rows as they are', once: true, clashes: { shard: 'rows are dealt to shards by their request, so a new template moves them' } },
  fresh: { help: 'set the old run folder aside, and send every row anew', once: true },
} as const satisfies OptionTable;

// biome-ignore format: as above
const POLLS = {
  poll: { help: 'follow a 202 until its job has ended', step: true },
  pollUrl: { takes: 'template', help: 'poll this address, which may use {{picks.NAME}} of the first reply', step: true },
  until: { takes: 'rule', help: "poll until this holds, like '$.state==done'", step: true },
  pollEvery: { takes: 'duration', fallback: '1s', help: 'first wait between polls', needs: POLLING, step: true },
  pollTimeout: { takes: 'duration', fallback: '1h', help: 'leave the row pending after this long', needs: POLLING, step: true },
  maxOpen: { takes: 'n', help: 'most rows begun and not ended (default: 100, or --concurrency if more)', needs: ['steps', ...POLLING] },
} as const satisfies OptionTable;

// biome-ignore format: as above
const RECURRING = {
  rerun: { help: 'start anew if the last run finished, and otherwise go on with it', once: true, clashes: { fresh: 'that starts anew even over an unfinished batch. Keep one' } },
  keep: { takes: 'n', zero: true, help: 'delete all but this many of the folders that --rerun set aside', needs: ['rerun'], once: true },
  sync: {
    help: 'send only the rows that changed since the last export; needs --id', needs: ['id'],
    clashes: { rerun: 'starting anew forgets what was sent. --sync alone is safe every night', steps: 'it compares one request for each row' },
  },
  maxTime: { takes: 'duration', help: 'stop cleanly after this long', once: true },
} as const satisfies OptionTable;

// biome-ignore format: as above
const SPENDING = {
  dedupe: { help: 'equal reads share one request', clashes: { steps: 'give the step a cache instead' } },
  cache: { takes: 'folder', help: 'reuse the replies to reads across runs', step: true },
  cacheTtl: { takes: 'duration', zero: true, help: "how long a cached reply stays fresh (default: by the reply's headers)", needs: ['cache'], step: true },
  batch: {
    takes: 'n', help: 'pack up to this many bodies into a request',
    clashes: {
      paginate: "a pack's reply answers many rows, and a list belongs to one",
      items: "a pack's reply answers many rows, and a list belongs to one. Use --batch-results",
      save: "a pack's reply answers many rows, and a file belongs to one",
      dedupe: 'packs are of changes, which are never merged',
      cache: 'packs are of changes, which are never cached',
      group: 'a group goes one row at a time',
      idempotencyKey: 'a pack has one key for all its rows. Use --idempotent',
      form: 'only JSON bodies can be packed',
      multipart: 'only JSON bodies can be packed',
      uploadFile: 'only JSON bodies can be packed',
      steps: 'each row takes its own way through the steps',
      verifyUrl: 'a query finds one row, and a pack has many',
    },
  },
  batchBody: { takes: 'json', help: 'JSON with the bodies at "{{items}}" (default: a bare list)', needs: ['batch'] },
  batchResults: { takes: 'jsonpath', help: "each row's element of the reply", needs: ['batch'] },
  batchMatch: { takes: 'item=result', help: "pair results with rows by these two JSONPaths, like '$.sku=$.sku'", needs: ['batch'] },
} as const satisfies OptionTable;

// biome-ignore format: as above
const CONNECTIONS = {
  authCommand: { takes: 'command', help: 'prints a bearer token; run again after 401s', secret: /./s },
  cacert: { takes: 'file', help: 'trust these PEM certificates' },
  cert: { takes: 'file', help: 'client certificate, in PEM' },
  key: { takes: 'file', help: 'its private key, if that is not in the same file', needs: ['cert'] },
} as const satisfies OptionTable;

// biome-ignore format: as above
const FLEET = {
  shard: { takes: 'i/n', help: 'send the Ith of N parts, into a folder of its own' },
  redis: { takes: 'url', help: 'share quotas and pauses with other processes', secret: /[@?]/ },
  budget: { takes: 'name', help: 'share with the processes that give this name (default: same host and credential)', needs: ['redis'] },
  onRedisError: { takes: ['continue', 'stop'], fallback: 'continue', help: 'what to do when Redis goes away', needs: ['redis'] },
  distribute: {
    help: 'hand the rows to "ratebatch worker" processes', needs: ['redis'],
    clashes: {
      shard: 'they are two ways to divide a batch',
      save: ON_THIS_MACHINE, cache: ON_THIS_MACHINE, authCommand: ON_THIS_MACHINE,
      multipart: ON_THIS_MACHINE, uploadFile: ON_THIS_MACHINE,
      cacert: `${ON_THIS_MACHINE}. Give it to them`, cert: `${ON_THIS_MACHINE}. Give it to them`,
      steps: ONE_REQUEST, poll: ONE_REQUEST, pollUrl: ONE_REQUEST, until: ONE_REQUEST, verifyUrl: ONE_REQUEST, maxOpen: ONE_REQUEST,
    },
  },
} as const satisfies OptionTable;

// biome-ignore format: as above
const FLAT = { ...INPUT, ...REQUESTS, ...RESULTS, ...PAGES, ...PACING, ...RETRIES, ...WRITES, ...POLLS, ...RECURRING, ...SPENDING, ...CONNECTIONS, ...FLEET };

type Flat = typeof FLAT;

/** The options that describe one request and judge its reply. They serve the top level and each step. */
export const REQUEST_OPTIONS = Object.fromEntries(Object.entries(FLAT).filter(([, option]) => 'step' in option)) as {
  readonly [Name in keyof Flat as Flat[Name] extends { step: true } ? Name : never]: Flat[Name];
};

export const STEP_OPTIONS = {
  name: { takes: 'name', help: 'what later steps and the results call it', required: true },
  if: { takes: 'condition', help: 'pass the step over unless this holds' },
  unless: { takes: 'condition', help: 'pass the step over if this holds' },
  ...REQUEST_OPTIONS,
} as const satisfies OptionTable;

export const HOST_OPTIONS = {
  qps: PACING.qps,
  burst: PACING.burst,
  limit: PACING.limit,
  tokenLimit: PACING.tokenLimit,
  concurrency: { takes: 'n', help: 'most requests in flight to this host' },
} as const satisfies OptionTable;

export const ROUTE_OPTIONS = {
  cost: { takes: 'number', zero: true, help: 'what such a request weighs in --limit' },
  concurrency: { takes: 'n', help: 'most such requests in flight' },
} as const satisfies OptionTable;

export const SETTLE_OPTIONS = {
  done: { takes: 'rows', help: 'these went through: make them ok', repeats: true },
  notDone: { takes: 'rows', help: 'these did not: the next resume sends them', repeats: true },
  doneId: { takes: 'id', help: 'like --done, for the row with this id', repeats: true },
  notDoneId: { takes: 'id', help: 'like --not-done, for the row with this id', repeats: true },
} as const satisfies OptionTable;

const NESTED = {
  steps: { listOf: STEP_OPTIONS, help: 'the requests of each row, in order', noFlag: true },
  hosts: { mapOf: HOST_OPTIONS, help: 'limits for single hosts, like api.example.com', noFlag: true },
  routes: { mapOf: ROUTE_OPTIONS, help: 'cost and concurrency by path, like POST /users/:id', noFlag: true },
} as const satisfies OptionTable;

export const OPTIONS = { ...FLAT, ...NESTED };

export type OptionName = keyof typeof OPTIONS;

/** What `ratebatch help TOPIC` takes. Every option is in one. */
export const TOPICS: Readonly<Record<string, { readonly title: string; readonly options: OptionTable }>> = {
  input: { title: 'Input', options: INPUT },
  requests: { title: 'Requests ({{column}} and {{env.NAME}} are filled in)', options: REQUESTS },
  results: { title: 'Results', options: RESULTS },
  pages: { title: 'Lists and their pages', options: PAGES },
  pacing: {
    title: 'Pacing (limits are read from replies or learned; these are ceilings on top)',
    options: { ...PACING, hosts: NESTED.hosts, routes: NESTED.routes },
  },
  retries: { title: 'Retries', options: RETRIES },
  writes: { title: 'Never twice', options: WRITES },
  steps: { title: 'Steps and polling', options: { steps: NESTED.steps, ...POLLS } },
  recurring: { title: 'Runs that recur', options: RECURRING },
  spending: { title: 'Spending less', options: SPENDING },
  connections: { title: 'Connections (HTTP_PROXY, HTTPS_PROXY and NO_PROXY are honoured)', options: CONNECTIONS },
  fleet: { title: 'More than one machine', options: FLEET },
};

/** `max-rows` for `maxRows`. */
export function dashed(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

export function isSwitch({ takes, listOf, mapOf }: Option): boolean {
  return !takes && !listOf && !mapOf;
}

/** As help shows it and commander takes it: `-c, --concurrency <n>`. */
export function syntaxOf(name: string, { short, takes }: Option): string {
  return `${short ? `-${short}, ` : ''}--${dashed(name)}${takes ? ` <${[takes].flat().join('|')}>` : ''}`;
}
