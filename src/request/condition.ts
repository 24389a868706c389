import { RatebatchError } from '../errors.js';
import { fill, type Scope } from './fill.js';
import { FALSE_WORD } from './filters/values.js';
import { HOLE, hasPicks, outline, type Template } from './template.js';
import type { TemplateReader } from './template-reader.js';

/** Undefined while it waits for picks. */
export type Condition = (scope: Scope) => boolean | undefined;

const OPERATOR = /(?:^| )([=!]=)(?: |$)/g;
const FORMS = 'Write it like {{a}}, {{a}} == text or {{a}} != text, with spaces around the sign';

/** A template, or two that are compared as text. The operator is found before filling, so no cell can bring one. */
export function readCondition(typed: string, flag: string, reader: TemplateReader): Condition {
  const text = typed.trim();
  const shape = outline(text);
  const [operator, another] = shape.matchAll(OPERATOR);
  const refuse = (why: string): RatebatchError =>
    new RatebatchError(`${flag} ${why}. ${FORMS}.`, { option: flag.replace('--', '') });
  // Each of these would hold for every row, or for none, without a word.
  if (another || / (?:&&|\|\|) | (?:and|or) \0/i.test(shape)) throw refuse('can make only one comparison');
  if (!operator && /[=<>]|^(?:!|not )/.test(shape)) throw refuse('has a sign that it does not know');
  if (!shape.includes(HOLE) && !/^(?:true|false)$/i.test(text)) throw refuse('has no placeholder');

  const sides = operator ? [text.slice(0, operator.index), text.slice(operator.index + operator[0].length)] : [text];
  const [left = [], right] = sides.map((side) => reader.read(side.trim().replace(/^(["'])(.*)\1$/s, '$2'), flag));
  const needsPicks = hasPicks([...left, ...(right ?? [])]);
  const textOf = (side: Template, scope: Scope): string => fill(side, scope)?.trim() ?? '';
  return (given) => {
    if (needsPicks && !given.picks) return undefined;
    const scope = given.warnings ? { ...given, warnings: undefined } : given;
    return right
      ? (textOf(left, scope) === textOf(right, scope)) === (operator?.[1] === '==')
      : holds(textOf(left, scope));
  };
}

function holds(text: string): boolean {
  return !/^(?:|null|\[\s*\])$/.test(text) && !FALSE_WORD.test(text);
}
