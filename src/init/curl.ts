import { cutAt } from '../request/template.js';
import { curlBody, type DataArgument, multipartField, queryOf } from './curl-body.js';
import { CURL_OPTIONS, curlOptionName } from './curl-options.js';
import { hasColumn, type JobRequest } from './job-request.js';
import { curlError, shellWords } from './shell-words.js';

/** Headers that belong to one connection or one body, and are made anew for each request. */
const OWN_HEADERS = /^(content-length|connection|keep-alive|transfer-encoding|te|expect|accept-encoding)$/i;
const HEADER_OPTIONS: Readonly<Record<string, string>> = {
  'user-agent': 'User-Agent: ',
  referer: 'Referer: ',
  cookie: 'Cookie: ',
  range: 'Range: bytes=',
  'oauth2-bearer': 'Authorization: Bearer ',
  header: '',
};

/** An option by its long name. A URL that stands alone is `url`. */
type Argument = DataArgument;

export interface CurlRequest {
  readonly request: JobRequest;
  /** What was left out, and why. */
  readonly notes: readonly string[];
}

/** The request that a curl command would send. `place` turns a path of the command's into one of the job's. */
export function readCurl(command: string, place: (path: string) => string = String): CurlRequest {
  const given = argumentsOf(shellWords(command));
  const all = (...names: string[]): Argument[] => given.filter(({ name }) => names.includes(name));
  const last = (name: string): string | undefined => all(name).at(-1)?.value;
  const pathOf = (name: string): string | undefined => {
    const path = last(name);
    if (path === '-' || path === '.') throw curlError(`reads --${name} from standard input. Name a file`);
    return path === undefined ? undefined : place(path);
  };
  const notes: string[] = [];

  const data = all('data', 'data-ascii', 'data-raw', 'data-binary', 'data-urlencode', 'json');
  const multipart = all('form', 'form-string').map((field) => multipartField(field, place));
  const isGet = last('get') !== undefined;
  const upload = pathOf('upload-file');
  if ([data.length > 0 && !isGet, multipart.length > 0, upload].filter(Boolean).length > 1) {
    throw curlError('gives its body in two ways. Keep one of -d, -F and -T');
  }
  const headers = headersOf(given, multipart.length > 0, notes);
  const { header = headers, ...body } = isGet || data.length === 0 ? {} : curlBody(data, headers, place);
  const query = queryOf([...(isGet ? data : []), ...all('url-query')], place);
  const output = last('output') ?? '';
  if (last('insecure') !== undefined) notes.push(`-k is left out: ${CURL_OPTIONS.insecure?.ours}.`);
  if (/.:(?![\\/])/.test(last('cert') ?? '')) throw curlError('gives --cert a password. Use a PEM key that has none');

  const impliedMethod = upload ? 'PUT' : multipart.length > 0 || Object.keys(body).length > 0 ? 'POST' : 'GET';
  const request: JobRequest = {
    method: last('request') ?? (last('head') === undefined ? impliedMethod : 'HEAD'),
    url: urlOf(all('url'), query),
    header,
    user: last('user'),
    multipart,
    uploadFile: upload,
    ...body,
    // One name for every row would be of no use.
    save: hasColumn(output) ? place(output) : undefined,
    timeout: seconds(last('max-time')),
    connectTimeout: seconds(last('connect-timeout')),
    cacert: pathOf('cacert'),
    cert: pathOf('cert'),
    key: pathOf('key'),
  };
  return { request, notes };
}

function argumentsOf([program = '', ...words]: string[]): Argument[] {
  if (!/(^|\/)curl(\.exe)?$/.test(program))
    throw curlError('must begin with "curl". Put all of it in quotes, or in a file: --curl @FILE');
  const found: Argument[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (!/^-./.test(word)) {
      found.push({ name: 'url', value: word });
      continue;
    }
    const isLong = word.startsWith('--');
    const [flag, joined] = isLong ? cutAt(word, '=') : [word.slice(0, 2), word.slice(2) || undefined];
    const name = curlOptionName(flag) ?? '';
    const option = CURL_OPTIONS[name];
    if (!option || option.isRefused) {
      const shown = /^[\w.:-]{2,40}$/.test(flag) ? flag : 'an option';
      throw curlError(
        `has ${shown}, which a job cannot do the same way. Remove it${option?.ours ? `, and ${option.ours}` : ' if the request works without'}`,
      );
    }
    const value = option.takesValue ? (joined ?? words.shift()) : '';
    if (value === undefined) throw curlError(`ends with ${flag}, which needs a value`);
    // Short switches may be joined, like -sSL.
    if (!option.takesValue && !isLong && joined) words.unshift(`-${joined}`);
    if (!option.isHarmless) found.push({ name, value });
  }
  return found;
}

function urlOf(urls: readonly Argument[], query: string): string {
  if (urls.length === 0) throw curlError('has no URL');
  if (urls.length > 1)
    throw curlError('has more than one URL, or a value with spaces that is not in quotes. A job takes one request');
  const [typed] = cutAt(urls[0]?.value ?? '', '#');
  const url = /^([a-z][\w+.-]*:\/\/|\{\{)/i.test(typed) ? typed : `http://${typed}`;
  if (!/^(https?:\/\/|\{\{)/i.test(url)) throw curlError('has a URL that is not http or https');
  const [path, ownQuery] = cutAt(url, '?');
  const wholeQuery = [ownQuery, query].filter(Boolean).join('&');
  return path + (wholeQuery && `?${wholeQuery}`);
}

function headersOf(given: readonly Argument[], isMultipart: boolean, notes: string[]): string[] {
  const headers = new Map<string, string>();
  for (const { name: option, value: typed } of given.filter(({ name }) => Object.hasOwn(HEADER_OPTIONS, name))) {
    if (option === 'cookie' && !/=|\{\{/.test(typed))
      throw curlError("reads cookies from a file. Give them as -b 'NAME=VALUE'");
    const [name, value] = cutAt(HEADER_OPTIONS[option] + typed, ':').map((part) => part?.trim());
    if (!name || value === undefined) throw curlError("has a header that is not written 'Name: value'");
    const key = name.toLowerCase();
    if (value === '' || OWN_HEADERS.test(name) || (isMultipart && key === 'content-type')) continue;
    if (/idempoten/.test(key) && !hasColumn(value)) {
      const other = key === 'idempotency-key' ? '' : ` and "idempotency-header: ${name}"`;
      notes.push(
        `${name} is left out, since each row needs a key of its own. To rely on keys, set "idempotent: true"${other}.`,
      );
      continue;
    }
    const earlier = headers.get(key);
    if (earlier === undefined) headers.set(key, `${name}: ${value}`);
    else if (earlier !== `${name}: ${value}`) headers.set(key, `${earlier}${key === 'cookie' ? ';' : ','} ${value}`);
  }
  const hasJsonOption = given.some(({ name }) => name === 'json');
  if (hasJsonOption && !headers.has('accept')) headers.set('accept', 'Accept: application/json');
  return [...headers.values()];
}

/** For curl, 0 is no limit. */
function seconds(value: string | undefined): string | undefined {
  return value === undefined || Number(value) === 0 ? undefined : `${value}s`;
}
