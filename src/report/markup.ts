/** HTML that we wrote ourselves. Anything else that is put into a page is escaped. */
export class Markup {
  constructor(readonly source: string) {}
}

type Part = Markup | string | number | false | undefined | readonly Part[];

const ENTITIES: Readonly<Record<string, string>> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

/** A template whose values stay text, in an element or a double-quoted attribute. */
export function html(strings: TemplateStringsArray, ...parts: readonly Part[]): Markup {
  return new Markup(strings.map((literal, at) => literal.replace(/\n\s+/g, '\n') + sourceOf(parts[at])).join(''));
}

function sourceOf(part: Part): string {
  if (part === false || part === undefined) return '';
  if (part instanceof Markup) return part.source;
  if (typeof part === 'object') return part.map(sourceOf).join('');
  if (typeof part === 'number') return String(Number(part.toFixed(2)));
  return part.replace(/[&<>"]/g, (character) => ENTITIES[character] ?? '');
}
