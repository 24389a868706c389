// It imports nothing, since the command asks it about every unknown flag.

export interface CurlOption {
  readonly short?: string;
  readonly takesValue?: true;
  /** It changes nothing that the server is asked for, so a pasted command may have it and the job does without. */
  readonly isHarmless?: true;
  /** It changes the request in a way that a job cannot. */
  readonly isRefused?: true;
  /** What to do here instead. */
  readonly ours?: string;
}

const BY_DEFAULT = 'that is the default here';
const BODY = 'use --json, --form NAME=VALUE or --body';
const VERBOSE = 'use --dry-run to see the requests, and --max-rows 1 to see a reply';
const SAVE = "use --save 'files/{{url|name}}' for the bodies, or --out FOLDER for the results";

// biome-ignore format: a table reads best with a line for each entry
export const CURL_OPTIONS: Readonly<Record<string, CurlOption>> = {
  url: { takesValue: true },
  'url-query': { takesValue: true, ours: 'put the parameter in --url' },
  request: { short: 'X', takesValue: true, ours: 'use -X or --method' },
  head: { short: 'I', ours: 'use -X HEAD' },
  get: { short: 'G', ours: 'put the parameters in --url' },
  header: { short: 'H', takesValue: true },
  'user-agent': { short: 'A', takesValue: true, ours: "use -H 'User-Agent: ...'" },
  referer: { short: 'e', takesValue: true, ours: "use -H 'Referer: ...'" },
  cookie: { short: 'b', takesValue: true, ours: "use -H 'Cookie: {{env.COOKIE}}'" },
  range: { short: 'r', takesValue: true, ours: "use -H 'Range: bytes=...'" },
  'oauth2-bearer': { takesValue: true, ours: "use -H 'Authorization: Bearer {{env.TOKEN}}'" },
  user: { short: 'u', takesValue: true },
  json: { takesValue: true },
  data: { short: 'd', takesValue: true, ours: BODY },
  'data-ascii': { takesValue: true, ours: BODY },
  'data-raw': { takesValue: true, ours: BODY },
  'data-binary': { takesValue: true, ours: 'use --body, or -T FILE' },
  'data-urlencode': { takesValue: true, ours: 'use --form NAME=VALUE' },
  form: { short: 'F', takesValue: true },
  'form-string': { takesValue: true, ours: 'use -F NAME=VALUE' },
  'upload-file': { short: 'T', takesValue: true },
  cacert: { takesValue: true },
  cert: { short: 'E', takesValue: true, ours: 'use --cert' },
  key: { takesValue: true },
  'max-time': { short: 'm', takesValue: true, ours: 'use --timeout' },
  'connect-timeout': { takesValue: true },
  output: { short: 'o', takesValue: true, ours: SAVE },
  insecure: { short: 'k', ours: 'certificates are always checked. Trust your own with --cacert FILE' },

  'remote-name': { short: 'O', isHarmless: true, ours: SAVE },
  'remote-header-name': { short: 'J', isHarmless: true, ours: SAVE },
  'create-dirs': { isHarmless: true, ours: BY_DEFAULT },
  location: { short: 'L', isHarmless: true, ours: BY_DEFAULT },
  'max-redirs': { takesValue: true, isHarmless: true, ours: 'up to 20 redirects are followed' },
  compressed: { isHarmless: true, ours: BY_DEFAULT },
  basic: { isHarmless: true, ours: BY_DEFAULT },
  globoff: { short: 'g', isHarmless: true, ours: BY_DEFAULT },
  fail: { short: 'f', isHarmless: true, ours: BY_DEFAULT },
  'fail-with-body': { isHarmless: true, ours: BY_DEFAULT },
  silent: { short: 's', isHarmless: true, ours: 'use -q or --quiet' },
  'no-progress-meter': { isHarmless: true, ours: 'use -q or --quiet' },
  'progress-bar': { short: '#', isHarmless: true, ours: BY_DEFAULT },
  'show-error': { short: 'S', isHarmless: true, ours: BY_DEFAULT },
  verbose: { short: 'v', isHarmless: true, ours: VERBOSE },
  include: { short: 'i', isHarmless: true, ours: 'use --include-header NAME' },
  'show-headers': { isHarmless: true, ours: 'use --include-header NAME' },
  'dump-header': { short: 'D', takesValue: true, isHarmless: true, ours: 'use --include-header NAME' },
  'write-out': { short: 'w', takesValue: true, isHarmless: true, ours: 'use --pick, or --print' },
  'no-buffer': { short: 'N', isHarmless: true, ours: 'use --print' },
  'cookie-jar': { short: 'c', takesValue: true, isHarmless: true, ours: 'cookies are kept only within a row' },
  retry: { takesValue: true, isHarmless: true, ours: 'retries are the default here; see --max-attempts' },
  'retry-delay': { takesValue: true, isHarmless: true, ours: 'use --backoff-base' },
  'retry-max-time': { takesValue: true, isHarmless: true, ours: 'use --max-wait' },
  'retry-all-errors': { isHarmless: true, ours: 'use --retry-on STATUSES' },
  'retry-connrefused': { isHarmless: true, ours: BY_DEFAULT },
  parallel: { short: 'Z', isHarmless: true, ours: 'that is the default here; see --concurrency' },
  'parallel-max': { takesValue: true, isHarmless: true, ours: 'use --concurrency' },
  rate: { takesValue: true, isHarmless: true, ours: 'use --limit, like 100/min' },
  'limit-rate': { takesValue: true, isHarmless: true, ours: 'use --limit or --qps, which count requests' },
  'http1.1': { isHarmless: true, ours: BY_DEFAULT },
  http2: { isHarmless: true, ours: 'requests go by HTTP/1.1' },
  'tlsv1.2': { isHarmless: true, ours: BY_DEFAULT },
  ipv4: { short: '4', isHarmless: true },

  proxy: { short: 'x', takesValue: true, isRefused: true, ours: 'set HTTPS_PROXY or HTTP_PROXY' },
  netrc: { short: 'n', isRefused: true, ours: "use -u 'USER:{{env.PASSWORD}}'" },
  config: { short: 'K', takesValue: true, isRefused: true, ours: 'use a job file' },
  digest: { isRefused: true },
  ntlm: { isRefused: true },
  negotiate: { isRefused: true },
  'aws-sigv4': { takesValue: true, isRefused: true },
  resolve: { takesValue: true, isRefused: true },
  'unix-socket': { takesValue: true, isRefused: true },
};

/** The long name of `-d` or `--data`, if it is one of these. */
export function curlOptionName(flag: string): string | undefined {
  return Object.keys(CURL_OPTIONS).find((name) => flag === `--${name}` || flag === `-${CURL_OPTIONS[name]?.short}`);
}

/** What to tell someone who typed one of curl's flags. Short ones may be joined, like `-sSL`. */
export function curlHint(flag: string): string | undefined {
  const typed = flag.startsWith('--') ? (flag.split('=')[0] ?? '') : flag.slice(0, 2);
  const option = CURL_OPTIONS[curlOptionName(typed) ?? ''];
  if (!option) return undefined;
  const way = option.ours ? `: ${option.ours}` : ', and has no counterpart here';
  return `${typed} is curl's${way}.\nTo start from a whole curl command: ratebatch init FILE --curl 'curl ...'`;
}
