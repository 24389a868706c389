import { resolve, sep } from 'node:path';
import { RatebatchError } from '../../errors.js';
import { isBlank } from '../../input/row.js';
import { fill, isPending, NO_ROW, type Scope, scopeOf, valueFor } from '../fill.js';
import { blameOption, RowFault } from '../row-fault.js';
import { hasPicks, isPlaceholder, placeOf, type Template, varies } from '../template.js';
import type { TemplateReader } from '../template-reader.js';
import { isNameOnWindows, MAX_NAME_BYTES, type NameRules, nameRulesIn } from './file-names.js';
import type { LocalFile } from './local-files.js';

/** A path, parted at the last slash before its first cell or pick. */
interface PathTemplate {
  /** As typed: empty, or ending in a separator. */
  readonly folder: string;
  readonly name: Template;
  readonly where: string;
}

function readPath(text: string, flag: string, place: 'path' | 'text', reader: TemplateReader): PathTemplate {
  if (text.startsWith('~/')) {
    throw new RatebatchError(`${flag} does not expand "~". Write the folder out, or begin with {{env.HOME}}.`);
  }
  if (/(^|[/\\])$/.test(text)) throw new RatebatchError(`${flag} must end in a file's name, like 'files/{{id}}.pdf'.`);
  const template = reader.read(text, flag, place);
  const fixedCount = template.some(varies) ? template.findIndex(varies) : template.length;
  const start = blameOption(undefined, () => fill(template.slice(0, fixedCount), NO_ROW) ?? '');
  const cut = Math.max(start.lastIndexOf('/'), start.lastIndexOf(sep)) + 1;
  const name: Template = [{ kind: 'text', source: start.slice(cut) }, ...template.slice(fixedCount)];
  return { folder: start.slice(0, cut), name, where: placeOf(flag, template) };
}

function blankIn({ name }: PathTemplate, scope: Scope): string | undefined {
  return name
    .filter(isPlaceholder)
    .find((part) => varies(part) && !isPending(part, scope) && isBlank(valueFor(part, scope)))?.label;
}

/** Which file each row sends. */
export interface FileToSend {
  /** Whether a blank asks for it to be left out. */
  isOmitted(scope: Scope): boolean;
  fileOf(scope: Scope): LocalFile;
}

export function readFileToSend(text: string, flag: string, place: 'path' | 'text', reader: TemplateReader): FileToSend {
  const path = readPath(text, flag, place, reader);
  if (hasPicks(path.name)) {
    throw new RatebatchError(
      `${flag} cannot take its file from a pick, since each file must exist before the first request.`,
    );
  }
  const typedFolder = resolve(reader.folderOf(flag), path.folder);
  const nameOf = ({ row }: Scope): string | undefined => fill(path.name, scopeOf(row, 'sent'))?.trim();
  const fileOf = (scope: Scope): LocalFile => {
    const name = nameOf(scope) ?? '';
    if (!path.name.some(varies))
      return blameOption(undefined, () => reader.files.typed(resolve(typedFolder, name), flag));
    const blank = blankIn(path, scope);
    if (blank) throw new RowFault('bad-file', `${blank} is blank, and ${flag} names a file by it. Fill it in.`);
    return reader.files.inside(path.folder === '' ? reader.inputFolder : typedFolder, name, path.where);
  };
  return { isOmitted: (scope) => nameOf(scope) === undefined, fileOf };
}

/** Where `--save` puts each row's reply. */
export class SavePaths {
  /** Absolute, and ending in a separator. */
  readonly folder: string;
  readonly hasPicks: boolean;
  readonly #path: PathTemplate;
  readonly #rules: NameRules;

  constructor(text: string, reader: TemplateReader, rulesIn = nameRulesIn) {
    this.#path = readPath(text, '--save', 'path', reader);
    const folder = resolve(reader.folderOf('--save'), this.#path.folder);
    this.folder = folder.endsWith(sep) ? folder : folder + sep;
    this.hasPicks = hasPicks(this.#path.name);
    this.#rules = rulesIn(folder);
  }

  fill(scope: Scope): string {
    const refuse = (why: string): RowFault => new RowFault('bad-save-path', `${this.#path.where} ${why}.`);
    const blank = blankIn(this.#path, scope);
    if (blank) throw new RowFault('bad-save-path', `${blank} is blank, and --save names the file by it. Fill it in.`);
    const name = fill(this.#path.name, scope) ?? '';
    // Backslashes count everywhere, so that a path is inside the folder or not on every system alike.
    const segments = name.split(/[/\\]/);
    const path = resolve(this.folder, name);
    if (segments.some((segment) => /^\s*\.{0,2}\s*$/.test(segment)) || !path.startsWith(this.folder)) {
      throw refuse(
        'gives a path with an empty, "." or ".." part, which could lead out of its folder. Correct the cell',
      );
    }
    if (/\p{Cc}/u.test(name)) throw refuse('gives a path with a line break or a control character. Remove it');
    if (segments.some((segment) => Buffer.byteLength(segment) > MAX_NAME_BYTES)) {
      throw refuse(`gives a name over ${MAX_NAME_BYTES} bytes. Shorten it, or add |name`);
    }
    if (this.#rules.isWindows && !segments.every(isNameOnWindows)) {
      throw refuse('gives a name that a drive of Windows cannot hold, as with ":", "?" or CON. Add |name');
    }
    return path;
  }

  /** Equal for paths that name one file. */
  keyOf(path: string): string {
    return this.#rules.ignoresCase ? path.normalize('NFC').toLowerCase() : path;
  }
}
