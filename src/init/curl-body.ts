import { cutAt, PLACEHOLDER } from '../request/template.js';
import { isJson, isTooDeep } from '../text/json-text.js';
import { type JobRequest, mapLiterals } from './job-request.js';
import { curlError } from './shell-words.js';

const FORM_TYPE = 'application/x-www-form-urlencoded';

export interface DataArgument {
  /** The option's long name. */
  readonly name: string;
  readonly value: string;
}

type Place = (path: string) => string;

/** The body that `-d` and its like give, as `json` or `form` wherever it is one, so that cells are escaped. */
export function curlBody(data: readonly DataArgument[], headers: readonly string[], place: Place): JobRequest {
  const typeHeader = headers.find((header) => /^content-type:/i.test(header));
  const hasJsonOption = data.some(({ name }) => name === 'json');
  const type = typeHeader?.replace(/^[^:]*: /, '').toLowerCase() ?? (hasJsonOption ? 'application/json' : undefined);
  const isJsonType = /[/+]json\b/.test(type ?? '');
  /** The headers, without a type that the body's option gives by itself. */
  const unless = (implied: string): string[] => headers.filter((header) => header !== typeHeader || type !== implied);
  const withType = type === undefined ? [...headers, `Content-Type: ${FORM_TYPE}`] : headers;

  const file = data.find(readsFile);
  if (file) {
    const path = file.value.slice(1);
    if (path === '-' || data.length > 1)
      throw curlError("reads its body from standard input, or joins a file to more. Give it as -d '...'");
    const isTemplate = !path.includes('{{') && (isJsonType || (type === undefined && path.endsWith('.json')));
    if (isTemplate) return { json: `@${place(path)}`, header: unless('application/json') };
    if (file.name === 'data-binary' || isJsonType) {
      return {
        uploadFile: place(path),
        header: type && !typeHeader ? [...headers, `Content-Type: ${type}`] : withType,
      };
    }
    throw curlError(
      'has -d @FILE, which drops the line breaks of the file. Use --data-binary @FILE, or put the text in its place',
    );
  }

  const text = data.map((each) => encoded(each, place)).join(hasJsonOption ? '' : '&');
  const json = withPlaceholdersQuoted(text.trim());
  if ((isJsonType || /^\s*(\[|\{(?!\{))/.test(text)) && !isTooDeep(json) && isJson(json)) {
    return { json, header: unless('application/json') };
  }
  if (isJsonType && text !== '')
    throw curlError('has a body that is not valid JSON. Check its quotes and commas, and remove any "..." or comment');
  const form = type === undefined || type.startsWith(FORM_TYPE) ? formFields(text) : undefined;
  if (form) return { form, header: unless(FORM_TYPE) };
  if (text.startsWith('@'))
    throw curlError('has a body that begins with @, which a job would take for a file. Put it in one');
  const isXml = /[/+]xml\b/.test(type ?? '') || /^\s*</.test(text);
  const body = isXml
    ? text.replace(PLACEHOLDER, (found) => (/\|\s*xml\b/.test(found) ? found : `${found.slice(0, -2)}|xml}}`))
    : text;
  return { body, header: withType };
}

/** What `-G` and `--url-query` add to the query. */
export function queryOf(data: readonly DataArgument[], place: Place): string {
  if (data.some(readsFile)) throw curlError('reads its query from a file. Put it in the URL');
  return data.map((each) => encoded(each, place)).join('&');
}

/** One `-F` as the job's `multipart` takes it. */
export function multipartField({ name: option, value: field }: DataArgument, place: Place): string {
  const [name, value] = cutAt(field, '=');
  if (value === undefined) throw curlError('has a -F that is not NAME=VALUE');
  // Postman puts each value and path in quotes of its own.
  const [, sign = '', inQuotes, bare = '', extras = ''] =
    /^([@<]?)(?:"((?:\\.|[^"\\])*)"|(.*?))(; *(?:type|filename|headers|encoder)=.*)?$/s.exec(value) ?? [];
  const content = inQuotes?.replace(/\\(["\\])/g, '$1') ?? bare;
  const isText = option === 'form-string';
  const known = sign === '@' ? /^(; *(type|filename)=[^;]*)*$/ : /^(; *type=[^;]*)?$/;
  const fits = isText
    ? sign !== '@' && extras === ''
    : known.test(extras) && (sign ? content !== '-' : !content.startsWith('@'));
  if (!fits) {
    throw curlError('has a -F that a job cannot send. It takes NAME=VALUE and NAME=@PATH, with ;type= and ;filename=');
  }
  if (isText) return field;
  const sent = sign === '@' ? `@${place(content)}` : sign === '<' ? fileContent(content, place) : content;
  return `${name}=${sent}${extras.replace(/; */g, ';')}`;
}

function readsFile({ name, value }: DataArgument): boolean {
  return value.startsWith('@') && name !== 'data-raw';
}

/** An argument as curl would put it on the wire, but for its placeholders. */
function encoded({ name: option, value: typed }: DataArgument, place: Place): string {
  if (option !== 'data-urlencode' && option !== 'url-query') return typed;
  if (option === 'url-query' && typed.startsWith('+')) return typed.slice(1);
  const [name, value] = cutAt(typed, '=');
  const [fileField, path] = cutAt(typed, '@');
  if (value === undefined && path !== undefined) return `${fileField}=${fileContent(path, place)}`;
  const content = mapLiterals(value ?? name, (literal) => encodeURIComponent(Buffer.from(literal).toString()));
  return value === undefined || name === '' ? content : `${name}=${content}`;
}

function fileContent(path: string, place: Place): string {
  return /^\{\{[^{}]*\}\}$/.test(path) ? path.replace(/\}\}$/, '|file}}') : `{{file:${place(path)}}}`;
}

/** `{"qty": {{Qty}}}` is how people write a number's place, and a job's JSON must be valid as it stands. */
function withPlaceholdersQuoted(json: string): string {
  return json.replace(/"(?:\\.|[^"\\])*"|\{\{([^{}"]*)\}\}/gs, (found, inner: string | undefined) =>
    inner === undefined
      ? found
      : JSON.stringify(`{{${inner}${/\|\s*(number|bool|json|split)\b/.test(inner) ? '' : '|json'}}}`),
  );
}

/** Undefined if the text would not come out the same as fields. */
function formFields(text: string): string[] | undefined {
  const fields: string[] = [];
  for (const pair of text.split(/&(?![^{}]*\}\})/).filter(Boolean)) {
    const [name, value] = cutAt(pair, '=');
    if (!name || value === undefined || /[<\n]/.test(name) || /%3d/i.test(name)) return undefined;
    const field = mapLiterals(pair, (literal) => new URLSearchParams(`=${literal}`).get('') ?? '');
    const isSpoilt = (sign: string): boolean => field.split(sign).length !== pair.split(sign).length;
    if (isSpoilt('\ufffd') || isSpoilt('{{')) return undefined;
    fields.push(field);
  }
  return fields.length > 0 ? fields : undefined;
}
