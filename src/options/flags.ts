interface Flag {
  /** As commander takes it. One with no `<value>` is a switch. */
  readonly syntax: string;
  readonly help: string;
  readonly repeats?: true;
  readonly fallback?: string;
  /** It holds for one invocation, and is not saved for `resume`. */
  readonly once?: true;
  /** It names a file, always or after an `@`. */
  readonly path?: 'always' | '@';
}

/** The flags of `run` and `resume`, by heading. Help, the config file's schema and the saved options all come from it. */
export const FLAG_GROUPS = {
  Input: {
    inputFormat: { syntax: '--input-format <name>', help: 'csv, tsv, ndjson or urls (default: by content)' },
    delimiter: { syntax: '--delimiter <char>', help: 'between cells (default: by the header)' },
    encoding: { syntax: '--encoding <name>', help: 'such as windows-1252 (default: UTF-8, or by the byte order mark)' },
    baseUrl: { syntax: '--base-url <url>', help: 'put before relative URLs' },
    skipInvalid: { syntax: '--skip-invalid', help: 'record bad rows as invalid, and send the others' },
    maxRows: { syntax: '--max-rows <n>', help: 'send only this many rows this time', once: true },
    dryRun: { syntax: '--dry-run', help: 'check the file and show what would be sent', once: true },
    config: {
      syntax: '--config <file>',
      help: 'YAML file of these options, and of hosts: and routes:',
      path: 'always',
    },
  },
  'Requests ({{column}} and {{env.NAME}} are filled in)': {
    url: { syntax: '--url <template>', help: 'make a request of each row of any table' },
    method: { syntax: '-X, --method <template>', help: '(default: GET, or POST with a body)' },
    header: { syntax: '-H, --header <template>', help: "'Name: value'", repeats: true },
    user: { syntax: '-u, --user <user:pass>', help: 'basic authentication' },
    json: { syntax: '--json <template>', help: 'JSON body, or @FILE', path: '@' },
    form: { syntax: '--form <name=value>', help: 'field of a form body', repeats: true },
    body: { syntax: '--body <template>', help: 'body as it is, or @FILE', path: '@' },
    id: { syntax: '--id <template>', help: "the row's name in the results, and between runs" },
    group: { syntax: '--group <template>', help: 'rows of a group go one at a time, and stop at a failure' },
  },
  Results: {
    out: {
      syntax: '--out <folder>',
      help: 'the run folder (default: NAME.ratebatch beside the file)',
      once: true,
      path: 'always',
    },
    pick: { syntax: '--pick <name=jsonpath>', help: 'add a column from each reply', repeats: true },
    accept: { syntax: '--accept <statuses>', help: 'count these statuses as ok, like 404,409', repeats: true },
    failIf: { syntax: '--fail-if <rule>', help: "fail a reply whose body matches, like '$.ok==false'", repeats: true },
    includeHeader: { syntax: '--include-header <name>', help: 'keep this header of each reply', repeats: true },
    maxBody: { syntax: '--max-body <size>', help: 'keep this much of each reply; 0 keeps none', fallback: '10MB' },
    save: { syntax: '--save <template>', help: 'stream each ok body to this file' },
    print: { syntax: '--print', help: 'also write each result to standard output' },
    quiet: { syntax: '-q, --quiet', help: 'show no progress and no summary' },
    metrics: { syntax: '--metrics <[host:]port>', help: 'serve Prometheus metrics at /metrics' },
  },
  'Pacing (limits are read from replies or learned; these are ceilings on top)': {
    concurrency: { syntax: '-c, --concurrency <n>', help: 'most requests in flight', fallback: '16' },
    qps: { syntax: '--qps <n>', help: 'requests a second to each host' },
    burst: { syntax: '--burst <n>', help: 'requests that --qps lets go together', fallback: '1' },
    limit: { syntax: '--limit <rate>', help: 'most cost in any window, like 100/10s', repeats: true },
    tokenLimit: { syntax: '--token-limit <rate>', help: 'most tokens in any window, like 200k/min', repeats: true },
    cost: { syntax: '--cost <template>', help: 'what a row weighs in --limit (default: 1)' },
    tokens: { syntax: '--tokens <template>', help: "a row's tokens (default: estimated from its body)" },
    quotaKey: { syntax: '--quota-key <template>', help: 'rows with one key share one quota' },
    reserve: { syntax: '--reserve <n|p%>', help: 'advertised quota to leave for your other programs' },
    pace: {
      syntax: '--pace <steady|burst>',
      help: 'spread a quota over its window, or spend it and wait',
      fallback: 'steady',
    },
    onlyBetween: { syntax: '--only-between <hours>', help: 'send only in these local hours, like 22:00-06:00' },
    throttleIf: {
      syntax: '--throttle-if <rule>',
      help: 'take a reply whose body matches for a throttle',
      repeats: true,
    },
  },
  Retries: {
    maxAttempts: { syntax: '--max-attempts <n>', help: 'tries for each row', fallback: '6' },
    retryOn: { syntax: '--retry-on <statuses>', help: 'statuses that mean nothing was done, like 502', repeats: true },
    timeout: { syntax: '--timeout <duration>', help: 'for each try', fallback: '60s' },
    connectTimeout: { syntax: '--connect-timeout <duration>', help: 'for each connection', fallback: '10s' },
    jitter: { syntax: '--jitter <kind>', help: 'full, equal or decorrelated', fallback: 'full' },
    backoffBase: {
      syntax: '--backoff-base <duration>',
      help: 'first wait, when the server names none',
      fallback: '1s',
    },
    backoffCap: { syntax: '--backoff-cap <duration>', help: 'longest such wait', fallback: '30s' },
    maxWait: { syntax: '--max-wait <duration>', help: 'stop, rather than wait longer for a quota', fallback: '65m' },
    maxOutage: { syntax: '--max-outage <duration>', help: 'stop when a host has been down this long', fallback: '10m' },
    maxFailures: { syntax: '--max-failures <n>', help: 'stop after this many failed or unknown rows' },
    retryNow: { syntax: '--retry-now', help: 'ignore waits that an earlier run was given', once: true },
  },
  'Never twice': {
    idempotent: {
      syntax: '--idempotent',
      help: 'the API honours idempotency keys, so doubtful changes can be repeated',
    },
    idempotencyKey: {
      syntax: '--idempotency-key <template>',
      help: "the row's own key, which also declares it idempotent",
    },
    idempotencyHeader: {
      syntax: '--idempotency-header <name>',
      help: 'where the key goes',
      fallback: 'Idempotency-Key',
    },
    keyLifetime: { syntax: '--key-lifetime <duration>', help: 'how long the API remembers a key', fallback: '24h' },
    resendUnknown: { syntax: '--resend-unknown', help: 'send rows again that may have gone through', once: true },
    acceptChanges: {
      syntax: '--accept-changes',
      help: 'go on, though a finished row may have been edited',
      once: true,
    },
    fresh: { syntax: '--fresh', help: 'set the old run folder aside, and send every row anew', once: true },
  },
  'Spending less': {
    dedupe: { syntax: '--dedupe', help: 'equal GET and HEAD rows share one request' },
    cache: { syntax: '--cache <folder>', help: 'reuse GET replies across runs', path: 'always' },
    cacheTtl: { syntax: '--cache-ttl <duration>', help: "how long one stays fresh (default: by the reply's headers)" },
    batch: { syntax: '--batch <n>', help: 'pack up to this many bodies into a request' },
    batchBody: { syntax: '--batch-body <json>', help: 'JSON with the bodies at "{{items}}" (default: a bare list)' },
    batchResults: { syntax: '--batch-results <jsonpath>', help: "each row's element of the reply" },
    paginate: { syntax: '--paginate', help: 'follow Link: rel="next", or --next' },
    next: { syntax: '--next <jsonpath>', help: "where the body has the next page's URL" },
    nextParam: { syntax: '--next-param <name>', help: '--next finds a cursor for this query parameter' },
    maxPages: { syntax: '--max-pages <n>', help: 'pages for each row (default: 1000)' },
  },
  'Connections (HTTP_PROXY, HTTPS_PROXY and NO_PROXY are honoured)': {
    authCommand: { syntax: '--auth-command <command>', help: 'prints a bearer token; run again after 401s' },
    cacert: { syntax: '--cacert <file>', help: 'trust these PEM certificates', path: 'always' },
    cert: { syntax: '--cert <file>', help: 'client certificate, in PEM', path: 'always' },
    key: { syntax: '--key <file>', help: 'its private key, if that is not in the same file', path: 'always' },
  },
  'More than one machine': {
    shard: { syntax: '--shard <i/n>', help: 'send the Ith of N parts, into a folder of its own' },
    redis: { syntax: '--redis <url>', help: 'share quotas and pauses with other processes' },
    budget: { syntax: '--budget <name>', help: 'with those that give this name (default: same host and credential)' },
    onRedisError: { syntax: '--on-redis-error <continue|stop>', help: 'when Redis goes away', fallback: 'continue' },
    distribute: { syntax: '--distribute', help: 'hand the rows to "ratebatch worker" processes' },
  },
} as const satisfies Record<string, Record<string, Flag>>;

type Groups = typeof FLAG_GROUPS;
type ValueOf<Spec> = Spec extends { readonly repeats: true }
  ? readonly string[]
  : Spec extends { readonly syntax: `${string}<${string}` }
    ? string
    : boolean;
type GroupFlags = {
  [Heading in keyof Groups]: {
    [Name in keyof Groups[Heading]]: [Name, ValueOf<Groups[Heading][Name]>];
  }[keyof Groups[Heading]];
};

/** Flags as they were typed, before any is read. */
export type Flags = { readonly [Pair in GroupFlags[keyof Groups] as Pair[0]]?: Pair[1] };
export type FlagName = keyof Flags;

export const FLAGS = new Map(
  Object.values(FLAG_GROUPS).flatMap((group) => Object.entries(group) as [FlagName, Flag][]),
);

/** `max-rows` for `maxRows`. */
export function dashed(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

export function isSwitch({ syntax }: Flag): boolean {
  return !syntax.includes('<');
}
