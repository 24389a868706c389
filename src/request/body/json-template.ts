import { RatebatchError } from '../../errors.js';
import { type Secrecy, secrecyOfField } from '../../secrets/credentials.js';
import { MASK } from '../../secrets/mask.js';
import { isContainer, isJson, isTooDeep, jsonString, MAX_DEPTH, membersOf } from '../../text/json-text.js';
import { fill, isBlankValue, isPending, type Scope, standInFor, unfiltered, valueFor, writtenJson } from '../fill.js';
import { JSON_NUMBER } from '../filters/values.js';
import { RowFault } from '../row-fault.js';
import { isPlaceholder, type Placeholder, type Template } from '../template.js';
import { jsonUnescaped, type TemplateReader } from '../template-reader.js';
import { isOnlyCredential, markWholeField } from '../url/fields.js';

/** Left out, as undefined is, and so is an object or a list that has nothing else left. */
const PRUNED = null;
const IF_BLANK = { omit: undefined, prune: PRUNED, null: 'null' };

/** Gives a value's JSON text for a row. */
type ValueTemplate = (scope: Scope) => string | undefined | typeof PRUNED;

/** Gives the JSON text for a row, or undefined if all of it is left out. */
export function readJson(text: string, flag: string, reader: TemplateReader): (scope: Scope) => string | undefined {
  const json = text.trim();
  if (isTooDeep(json)) throw new RatebatchError(`${flag} is nested over ${MAX_DEPTH} deep. Flatten it.`);
  if (!isJson(json)) throw new RatebatchError(`${flag} is not valid JSON. ${hintFor(json, flag)}.`);
  const root = new JsonReader(flag, reader).value(json, 'data');
  const emptied = isContainer(json) ? json.charAt(0) + json.slice(-1) : undefined;
  return (scope) => root(scope) ?? emptied;
}

/** The parser's own message would quote the text, which may hold a credential. */
function hintFor(json: string, flag: string): string {
  if (/[“”]/.test(json)) return 'Use straight quotes ("), not curly ones';
  if (!json.includes('"'))
    return `It has no double quotes: if the shell took them, put it in 'single quotes', or use ${flag} @FILE`;
  if (/(^|[:,[])\s*\{\{/.test(json))
    return 'A placeholder goes inside a string, with a filter for its type: "{{price|number}}"';
  if (/\\[:|}]/.test(json)) return 'Inside a JSON string, the backslash of a filter is doubled: "{{tags|split:\\\\|}}"';
  return 'Check its quotes, commas and brackets';
}

class JsonReader {
  readonly #flag: string;
  readonly #reader: TemplateReader;

  constructor(flag: string, reader: TemplateReader) {
    this.#flag = flag;
    this.#reader = reader;
  }

  /** `secrecy` is that of the names above it. */
  value(json: string, secrecy: Secrecy): ValueTemplate {
    if (isContainer(json)) return this.#container(json, secrecy);
    if (json.startsWith('"')) return this.#string(json, secrecy);
    if (!JSON_NUMBER.test(json)) return () => json;
    this.#reader.markTyped([{ kind: 'text', source: json }], secrecy);
    return secrecy === 'credential' ? (scope) => (scope.view === 'sent' ? json : undefined) : () => json;
  }

  #container(json: string, secrecy: Secrecy): ValueTemplate {
    const [opening, closing] = json.startsWith('[') ? ['[', ']'] : ['{', '}'];
    const { names, values } = membersOf(json);
    const members = names.map((name, index) => {
      const label = opening === '[' ? [] : this.#reader.read(`${JSON.stringify(name)}:`, this.#flag, 'json-name');
      const own = secrecyOfField(name.replace(/\{\{.*?\}\}/g, ''));
      return {
        label,
        fixedLabel: label.every((part) => part.kind === 'text') ? label.map((part) => part.source).join('') : undefined,
        value: this.value(values[index] ?? 'null', own === 'data' || secrecy === 'credential' ? secrecy : own),
      };
    });
    return (scope) => {
      let text = '';
      let isPruned = false;
      for (const member of members) {
        const value = member.value(scope);
        if (typeof value !== 'string') {
          isPruned ||= value === PRUNED;
          continue;
        }
        const label = member.fixedLabel ?? fill(member.label, scope, escapeForJson);
        if (label !== undefined) text += text === '' ? label + value : `,${label}${value}`;
      }
      return isPruned && text === '' ? PRUNED : opening + text + closing;
    };
  }

  #string(json: string, secrecy: Secrecy): ValueTemplate {
    const template = this.#reader.markTyped(
      this.#reader.read(json.slice(1, -1), this.#flag, 'json'),
      secrecy,
      jsonUnescaped,
    );
    markWholeField(template);
    const placeholders = template.filter(isPlaceholder);
    const whole = template.length === 1 ? placeholders[0] : undefined;
    const typed = placeholders.find((part) => part.type);
    if (typed && !whole) {
      throw new RatebatchError(
        `${this.#flag}: ${typed.source} gives a typed value, so it must fill its whole string. Remove the filter or the text beside it.`,
      );
    }
    const value: ValueTemplate = whole ? (scope) => wholeValue(whole, scope) : (scope) => textValue(template, scope);
    return isOnlyCredential(template, secrecy) ? (scope) => (scope.view === 'sent' ? value(scope) : undefined) : value;
  }
}

export function escapeForJson(value: string): string {
  return jsonString(value).slice(1, -1);
}

function textValue(template: Template, scope: Scope): ReturnType<ValueTemplate> {
  const text = fill(template, scope, escapeForJson);
  if (text !== undefined) return `"${text}"`;
  const asked = template
    .filter(isPlaceholder)
    .filter((part) => !isPending(part, scope) && isBlankValue(valueFor(part, scope), part))
    .map((part) => part.ifBlank);
  return IF_BLANK[asked.includes('prune') ? 'prune' : asked.includes('omit') ? 'omit' : 'null'];
}

/** A placeholder that fills its whole string. */
function wholeValue(part: Placeholder, scope: Scope): ReturnType<ValueTemplate> {
  if (isPending(part, scope)) return jsonString(scope.view === 'identity' ? MASK : part.label);
  if (standInFor(part, scope.view) !== undefined) return `"${MASK}"`;
  const value = valueFor(part, scope);
  const isAsWritten = !part.transform || (part.keepsType && !part.isList && value === unfiltered(part, scope));
  const written = isAsWritten ? writtenJson(part, scope) : undefined;
  if (isBlankValue(value, part)) {
    if (part.ifBlank) return IF_BLANK[part.ifBlank];
    if (writtenJson(part, scope) === 'null' && !part.isList) return 'null';
    if (part.type) {
      throw new RowFault(
        'bad-value',
        `${part.label} is blank, but ${part.source} needs a value. Fill it in, or add |omit or |null.`,
      );
    }
    if (part.kind === 'cell' && !part.isList) scope.warnings?.sawBlank(part);
  }
  if (part.isList) return value;
  if (part.type) return part.type(value.trim(), part.label);
  return written === undefined || written.startsWith('"') ? jsonString(value) : written;
}
