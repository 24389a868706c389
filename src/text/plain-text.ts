/** Someone else's text on one line, with nothing in it that a terminal would obey. */
export function plainText(text: string, maxLength = 300): string {
  const line = text
    .slice(0, maxLength * 8)
    .replace(/[\s\p{Cc}\u202a-\u202e\u2066-\u2069]+/gu, ' ')
    .trim();
  return line.length > maxLength ? `${line.slice(0, maxLength - 1).replace(/[\ud800-\udbff]$/, '')}…` : line;
}
