import { resolve, sep } from 'node:path';
import { RatebatchError } from '../errors.js';
import { isBlank } from '../input/row.js';
import { fill, NO_ROW, nameOf, placeOf, type Scope, valueFor } from './fill.js';
import { RowFault } from './row-fault.js';
import type { Template, TemplateReader } from './template.js';

export interface SaveTemplate {
  /** Absolute, and ending in a separator. */
  readonly folder: string;
  /** The path inside the folder. */
  readonly name: Template;
  readonly where: string;
}

const MAX_NAME_BYTES = 255;

/** The template's folder is what stands before the last slash ahead of its first cell. */
export function readSave(text: string, cwd: string, reader: TemplateReader): SaveTemplate {
  if (text.startsWith('~/'))
    throw new RatebatchError('--save does not expand "~". Write the folder out, or begin with {{env.HOME}}.');
  const template = reader.read(text, '--save', ['raw']);
  const firstCell = template.findIndex((part) => part.kind === 'cell');
  const fixedCount = firstCell < 0 ? template.length : firstCell;
  const start = fill(template.slice(0, fixedCount), NO_ROW) ?? '';
  const cut = Math.max(start.lastIndexOf('/'), start.lastIndexOf(sep)) + 1;
  const folder = resolve(cwd, start.slice(0, cut));
  const name: Template = [{ kind: 'text', source: start.slice(cut) }, ...template.slice(fixedCount)];
  if (/(^|[/\\])$/.test(text))
    throw new RatebatchError("--save must end in a file's name, like 'downloads/{{id}}.pdf'.");
  return { folder: folder.endsWith(sep) ? folder : folder + sep, name, where: placeOf('--save', template) };
}

export function fillSavePath(save: SaveTemplate, scope: Scope): string {
  const refuse = (why: string): RowFault => new RowFault('bad-save-path', `${save.where} ${why}.`);
  for (const part of save.name) {
    if (part.kind === 'cell' && isBlank(valueFor(part, scope))) {
      throw new RowFault('bad-save-path', `${nameOf(part)} is blank, and --save names the file by it. Fill it in.`);
    }
  }
  const name = fill(save.name, scope) ?? '';
  // Backslashes count everywhere, so that a file is valid or not on every system alike.
  const segments = name.split(/[/\\]/);
  const path = resolve(save.folder, name);
  if (segments.some((segment) => /^\s*\.{0,2}\s*$/.test(segment)) || !path.startsWith(save.folder)) {
    throw refuse('gives a path with an empty, "." or ".." part, which could lead out of its folder. Correct the cell');
  }
  if (/\p{Cc}/u.test(name)) throw refuse('gives a path with a line break or a control character. Remove it');
  if (segments.some((segment) => Buffer.byteLength(segment) > MAX_NAME_BYTES)) {
    throw refuse(`gives a name over ${MAX_NAME_BYTES} bytes. Shorten it`);
  }
  return path;
}

/** Equal for paths that name one file. The usual file systems of macOS and Windows ignore case. */
export function fileKey(path: string): string {
  return process.platform === 'linux' ? path : path.normalize('NFC').toLowerCase();
}
