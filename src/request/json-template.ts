import { RatebatchError } from '../errors.js';
import { isBlank } from '../input/row.js';
import { isCredentialName, MASK } from '../secrets/secrets.js';
import { isContainer, isJson, isTooDeep, jsonString, MAX_DEPTH, membersOf, textOfValue } from '../text/json-text.js';
import { fill, jsonOf, nameOf, type Scope, valueFor } from './fill.js';
import { RowFault } from './row-fault.js';
import {
  type CellPart,
  type EnvPart,
  hasCells,
  hasCredentials,
  type Template,
  type TemplateReader,
} from './template.js';

/** Gives a value's JSON text for a row, or undefined to leave it out. */
export type JsonTemplate = (scope: Scope) => string | undefined;

const FILTERS = ['number', 'bool', 'json', 'omit', 'null'];
const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;

export function readJson(text: string, reader: TemplateReader): JsonTemplate {
  const json = text.trim();
  if (isTooDeep(json)) throw new RatebatchError(`--json is nested over ${MAX_DEPTH} deep. Flatten it.`);
  if (!isJson(json)) throw new RatebatchError(`--json is not valid JSON. ${hintFor(json)}.`);
  return readValue(json, false, reader);
}

/** The parser's own message would quote the text, which may hold a credential. */
function hintFor(json: string): string {
  if (/[“”]/.test(json)) return 'Use straight quotes ("), not curly ones';
  if (!json.includes('"'))
    return "It has no double quotes: if the shell took them, put it in 'single quotes', or use --json @FILE";
  if (/(^|[:,[])\s*\{\{/.test(json))
    return 'A placeholder goes inside a string, with a filter for its type: "{{price|number}}"';
  return 'Check its quotes, commas and brackets';
}

function readValue(json: string, isCredential: boolean, reader: TemplateReader): JsonTemplate {
  if (isContainer(json)) return readContainer(json, isCredential, reader);
  if (json.startsWith('"')) return readString(json, isCredential, reader);
  if (!isCredential || !NUMBER.test(json)) return () => json;
  reader.markTyped([{ kind: 'text', source: json }]);
  return (scope) => (scope.view === 'sent' ? json : undefined);
}

function readContainer(json: string, isCredential: boolean, reader: TemplateReader): JsonTemplate {
  const [opening, closing] = json.startsWith('[') ? ['[', ']'] : ['{', '}'];
  const { names, values } = membersOf(json);
  const members = names.map((name, index) => ({
    label: opening === '[' ? [] : reader.read(`${JSON.stringify(name)}:`, '--json', ['omit']),
    value: readValue(
      values[index] ?? 'null',
      isCredential || isCredentialName(name.replace(/\{\{.*?\}\}/g, '')),
      reader,
    ),
  }));
  return (scope) => {
    let text = '';
    for (const member of members) {
      const value = member.value(scope);
      const label = value === undefined ? undefined : fill(member.label, scope, escapeForJson);
      if (label !== undefined) text += text === '' ? label + value : `,${label}${value}`;
    }
    return opening + text + closing;
  };
}

function readString(json: string, isCredential: boolean, reader: TemplateReader): JsonTemplate {
  // The text keeps its escapes, so `\u007b\u007b` sends two braces. Only a placeholder's name is unescaped.
  const content = json.slice(1, -1).replace(/\{\{[^{}]*\}\}/g, unescaped);
  const read = reader.read(content, '--json', FILTERS);
  const template: Template = isCredential ? reader.markTyped(read, unescaped) : read;
  const isOnlyCredential = isCredential && hasCredentials(template) && !hasCells(template);
  const placeholders = template.filter((part) => part.kind === 'cell' || part.kind === 'env');
  const whole = template.length === 1 ? placeholders[0] : undefined;
  const typed = placeholders.find((part) => part.type);
  if (typed && !whole) {
    throw new RatebatchError(
      `--json: ${typed.source} gives a typed value, so it must fill its whole string. Remove the filter or the text beside it.`,
    );
  }
  return (scope) => {
    if (scope.view !== 'sent' && isOnlyCredential) return undefined;
    if (scope.view !== 'sent' && whole?.kind === 'env') return `"${MASK}"`;
    if (whole) return wholeValue(whole, scope);
    const text = fill(template, scope, escapeForJson);
    if (text !== undefined) return `"${text}"`;
    return placeholders.some((part) => part.ifBlank === 'omit' && isBlank(valueFor(part, scope))) ? undefined : 'null';
  };
}

function unescaped(text: string): string {
  return isJson(`"${text}"`) ? textOfValue(`"${text}"`) : text;
}

function escapeForJson(value: string): string {
  return jsonString(value).slice(1, -1);
}

/** A placeholder that fills its whole string. */
function wholeValue(part: CellPart | EnvPart, scope: Scope): string | undefined {
  const value = valueFor(part, scope);
  const written = part.kind === 'cell' ? jsonOf(scope.row, part) : undefined;
  if (isBlank(value)) {
    if (part.ifBlank) return part.ifBlank === 'null' ? 'null' : undefined;
    if (written === 'null') return written;
    if (part.type)
      throw new RowFault(
        'bad-value',
        `${nameOf(part)} is blank, but |${part.type} needs a value. Fill it in, or add |omit or |null.`,
      );
    scope.warnings?.sawBlank(part);
  }
  if (part.type) return typedValue(value.trim(), part);
  return written === undefined || written.startsWith('"') ? jsonString(value) : written;
}

function typedValue(value: string, part: CellPart | EnvPart): string {
  const refuse = (why: string): RowFault => new RowFault('bad-value', `${nameOf(part)} ${why}.`);
  if (part.type === 'number') {
    if (NUMBER.test(value)) return value;
    // Only digits and signs are shown, which give no credential away.
    const shown =
      part.kind === 'cell' && /^[\d\s.,'+%$€£-]{1,24}$/.test(value)
        ? `holds "${value.replace(/\s/g, ' ')}", which is`
        : 'is';
    if (/^-?0\d+$/.test(value))
      throw refuse(`${shown} not a number: it would lose its leading zeros. Remove them, or drop |number to send text`);
    throw refuse(`${shown} not a plain number. Write it like 1234.50, with a point for decimals and nothing else`);
  }
  if (part.type === 'bool') {
    if (/^(?:true|t|yes|y|on|1)$/i.test(value)) return 'true';
    if (/^(?:false|f|no|n|off|0)$/i.test(value)) return 'false';
    throw refuse('is neither true nor false. Write true or false, yes or no, or 1 or 0');
  }
  if (isTooDeep(value)) throw new RowFault('too-deep', `${nameOf(part)} is nested over ${MAX_DEPTH} deep. Flatten it.`);
  if (!isJson(value)) throw refuse('is not valid JSON. Correct it, or drop |json to send it as text');
  return value;
}
