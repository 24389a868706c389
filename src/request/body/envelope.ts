import { RatebatchError } from '../../errors.js';
import { secretsOf } from '../../secrets/credentials.js';
import { isJson } from '../../text/json-text.js';
import { fill, NO_ROW } from '../fill.js';
import type { Envelope } from '../prepared-row.js';
import { blameOption } from '../row-fault.js';
import { isPlaceholder, varies } from '../template.js';
import type { TemplateReader } from '../template-reader.js';
import { escapeForJson, readJson } from './json-template.js';

const FLAG = '--batch-body';
const ITEMS = /"\{\{\s*items\s*\}\}"/;

/** Reads `--batch-body`, with readers of its own: its credentials are no part of any row. `marker` learns of them. */
export function readEnvelope(given: string | undefined, marker: TemplateReader, filler: TemplateReader): Envelope {
  const source = marker.textOrFile(given ?? '"{{items}}"', FLAG);
  const [before = '', after, ...more] = source.split(ITEMS);
  if (!isJson(source) || after === undefined || more.length > 0) {
    throw new RatebatchError(`${FLAG}: it must be JSON that holds "{{items}}" once, like {"inputs":"{{items}}"}.`);
  }
  readJson(`${before}[]${after}`, FLAG, marker);
  for (const part of marker.placeholders) {
    if (varies(part))
      throw new RatebatchError(
        `${FLAG}: ${part.source} has no meaning here, since it is for many rows. Move it to --json.`,
      );
    if (part.type || part.ifBlank || part.isList)
      throw new RatebatchError(`${FLAG}: ${part.source} can only give text here.`);
  }
  // It is filled as text, spaces and all, so that a pack in doubt goes again byte for byte.
  const halves = [before, after].map((half) => filler.read(half, FLAG, 'json'));
  const [opening = '', closing = ''] = halves.map((half) =>
    blameOption('batchBody', () => fill(half, NO_ROW, escapeForJson)),
  );
  const constants = halves
    .flat()
    .filter(isPlaceholder)
    .flatMap((part) => (part.kind === 'constant' ? [part.value] : []));
  return {
    source: [source, ...constants].join('\n'),
    before: opening,
    after: closing,
    secrets: secretsOf(marker.credentials('masked')),
  };
}
