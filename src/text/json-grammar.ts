// Most bodies are only sent or stored, for which they must be known to be JSON. `JSON.parse` spends three quarters of its
// time on building values that nobody will look at. A pattern for the grammar of https://www.json.org builds nothing.

const SPACE = String.raw`[ \t\n\r]*`;
const STRING = String.raw`"[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\x00-\x1f]*)*"`;
const SCALAR = String.raw`${STRING}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null`;
/** A pattern cannot count brackets, so each level is written out, which doubles its length. */
const LEVELS = 5;

let grammar: RegExp | undefined;

/** True only of valid JSON. False says nothing: the text may just be nested too deep, or have too many values. */
export function isSurelyJson(text: string): boolean {
  grammar ??= new RegExp(`^${SPACE}${jsonValue(LEVELS)}${SPACE}$`);
  try {
    return grammar.test(text);
  } catch (error) {
    if (error instanceof RangeError) return false;
    throw error;
  }
}

function jsonValue(levels: number): string {
  if (levels === 0) return `(?:${SCALAR})`;
  const inner = jsonValue(levels - 1);
  const member = `${STRING}${SPACE}:${SPACE}${inner}`;
  return `(?:${SCALAR}|${containerOf('\\[', inner, '\\]')}|${containerOf('\\{', member, '\\}')})`;
}

/** Any number of `part`, with a comma after each but the last. */
function containerOf(opening: string, part: string, closing: string): string {
  return `${opening}${SPACE}(?:${part}${SPACE}(?:,${SPACE}(?!${closing})|(?=${closing})))*${closing}`;
}
