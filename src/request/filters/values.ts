import { isJson, isTooDeep, MAX_DEPTH } from '../../text/json-text.js';
import { holding, RowFault } from '../row-fault.js';

export const JSON_NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
export const FALSE_WORD = /^(?:false|f|no|n|off|0)$/i;
const TRUE_WORD = /^(?:true|t|yes|y|on|1)$/i;
/** Thousands are set apart by one sign throughout: a point, a space of any width, or an apostrophe. */
const WITH_DECIMAL_COMMA = /^([+-]?)(\d*|[1-9]\d{0,2}([.\s'’])\d{3}(?:\3\d{3})*)(?:,(\d+))?(e[+-]?\d+)?$/i;

export function asNumber(text: string, label: string): string {
  if (JSON_NUMBER.test(text)) return text;
  if (/^-?0\d+$/.test(text)) {
    throw notANumber(
      text,
      label,
      'a number: it would lose its leading zeros. Remove them, or drop |number to send text',
    );
  }
  const other = /,\d+$/.test(text) ? ', or put |decimal-comma before |number if the comma marks decimals' : '';
  throw notANumber(
    text,
    label,
    `a plain number. Write it like 1234.50, with a point for decimals and nothing else${other}`,
  );
}

export function asBool(text: string, label: string): string {
  if (TRUE_WORD.test(text)) return 'true';
  if (FALSE_WORD.test(text)) return 'false';
  throw new RowFault('bad-value', `${label} is neither true nor false. Write true or false, yes or no, or 1 or 0.`);
}

export function asJson(text: string, label: string): string {
  if (isTooDeep(text)) throw new RowFault('too-deep', `${label} is nested over ${MAX_DEPTH} deep. Flatten it.`);
  if (isJson(text)) return text;
  throw new RowFault('bad-value', `${label} is not valid JSON. Correct it, or drop |json to send it as text.`);
}

/** `1.234,50` as `1234.50`. A point that sets no thousands apart, as in `12.5`, fits no such number. */
export function withDecimalPoint(text: string, label: string): string {
  const [, sign, whole, , fraction, exponent = ''] = WITH_DECIMAL_COMMA.exec(text.trim().replace('−', '-')) ?? [];
  if (!whole && !fraction) throw notANumber(text, label, 'a number with a decimal comma. Write it like 1.234,50');
  return `${sign === '-' ? sign : ''}${whole?.replace(/\D/g, '') || '0'}${fraction ? `.${fraction}` : ''}${exponent}`;
}

function notANumber(text: string, label: string, what: string): RowFault {
  return new RowFault('bad-value', `${holding(label, text)} is not ${what}.`);
}
