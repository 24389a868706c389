const QUOTED = String.raw`"((?:[^"\\]|\\.)*)"`;
const LINK = new RegExp(`<([^<>]*)>((?:${QUOTED}|[^",<])*)`, 'g');
const LINK_PARAMETER = new RegExp(String.raw`;\s*([\w*-]+)\s*=\s*(?:${QUOTED}|([^;\s]*))`, 'g');

/** RFC 8288: a link is `<target>` and then its parameters, whose quoted values may hold anything. */
export function nextLink(header = ''): string | undefined {
  for (const [, target, parameters = ''] of header.matchAll(LINK)) {
    const pairs = Array.from(parameters.toLowerCase().matchAll(LINK_PARAMETER));
    // Of two parameters with one name, the first counts.
    const { rel = '', anchor, results } = Object.fromEntries(pairs.reverse().map(([, name, a, b]) => [name, a ?? b]));
    // An anchor makes it a link of some other resource. Sentry links on for ever, and says when there is nothing there.
    if (rel.split(/\s+/).includes('next') && !anchor && results !== 'false') return target;
  }
  return undefined;
}
