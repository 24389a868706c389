import { createHash } from 'node:crypto';
import { extname } from 'node:path';
import { RatebatchError } from '../../errors.js';
import type { Upload } from '../../exchange.js';
import { secrecyOfField } from '../../secrets/credentials.js';
import { counted } from '../../text/units.js';
import type { LocalFile } from '../files/local-files.js';
import { readFileToSend } from '../files/paths.js';
import { fill, type Scope, scopeOf } from '../fill.js';
import { checked } from '../headers.js';
import type { RequestOptions } from '../options.js';
import { cutAt, outline, type Template } from '../template.js';
import type { TemplateReader } from '../template-reader.js';
import { isOnlyCredential, markWholeField, readFieldValue } from '../url/fields.js';

/** A row's streamed body. */
export interface FilledUpload {
  readonly upload: Upload;
  /** For a multipart body. */
  readonly boundary: string | undefined;
  /** For a whole file. */
  readonly fileName: string | undefined;
}

export interface UploadTemplate {
  readonly defaultMethod: string;
  readonly contentType: string | undefined;
  fill(scope: Scope): FilledUpload;
  /** What stands for the body in a fingerprint, with each file's content as its digest. */
  identity(scope: Scope): string;
}

export function readUpload(
  { multipart, uploadFile }: RequestOptions,
  reader: TemplateReader,
): UploadTemplate | undefined {
  if (multipart?.length) return multipartOf(multipart.map((text) => readFormPart(text, reader)));
  if (uploadFile === undefined) return undefined;
  const { fileOf } = readFileToSend(uploadFile, '--upload-file', 'path', reader);
  return {
    defaultMethod: 'PUT',
    contentType: undefined,
    fill(scope) {
      const file = fileOf(scope);
      return { upload: uploadOf([file], file.digest, describe(file)), boundary: undefined, fileName: file.name };
    },
    identity: (scope) => fileOf(scope).digest,
  };
}

function uploadOf(pieces: readonly (Buffer | LocalFile)[], digest: string, description: string): Upload {
  return {
    lengthBytes: pieces.reduce((sum, piece) => sum + (Buffer.isBuffer(piece) ? piece.length : piece.sizeBytes), 0),
    digest,
    description,
    async *open() {
      for (const piece of pieces) {
        if (Buffer.isBuffer(piece)) yield piece;
        else yield* piece.stream();
      }
    },
  };
}

function describe(file: LocalFile): string {
  return `@${file.name} (${counted(file.sizeBytes, 'byte')})`;
}

/** One part of a multipart body, for one row. */
interface FormPart {
  readonly name: string;
  /** Its header lines. */
  readonly head: string;
  readonly content: string | LocalFile;
}

/** Gives undefined for a part that is left out. */
type FormPartTemplate = (scope: Scope) => FormPart | undefined;

/** As curl has it: `NAME=VALUE` or `NAME=@PATH`, and then `;type=TYPE` and, for a file, `;filename=NAME`. */
function readFormPart(text: string, reader: TemplateReader): FormPartTemplate {
  const flag = '--multipart';
  const [nameText, rest] = cutAt(text, '=');
  if (rest === undefined || nameText === '') {
    throw new RatebatchError(`${flag} takes NAME=VALUE or NAME=@PATH, once for each field.`);
  }
  const isFile = rest.startsWith('@');
  const { value, parameters } = cutParameters(
    rest,
    isFile ? /;\s*(type|filename)=/gi : /;\s*(type)=(?=\0|[\w.+-]+\/)/gi,
  );
  const read = (given: string | undefined): Template | undefined =>
    given === undefined ? undefined : reader.read(given, flag);
  const [name, type, fileName] = [reader.read(nameText, flag), read(parameters.type), read(parameters.filename)];
  const contentOf = isFile ? readOptionalFile(value.slice(1), reader) : readText(value, nameText, reader);

  return (scope) => {
    const [filledName, content] = [fill(name, scope), contentOf(scope)];
    if (filledName === undefined || content === undefined) return undefined;
    const file = typeof content === 'string' ? undefined : content;
    const sentName = file && ((fileName && fill(fileName, scope)) || file.name);
    const sentType = (type && fill(type, scope)?.trim()) || (file && typeOf(file.name));
    let head = `Content-Disposition: form-data; name=${quotedName(filledName)}`;
    if (sentName) head += `; filename=${quotedName(sentName)}`;
    if (sentType) head += `\r\nContent-Type: ${checked('content-type', sentType, `${flag} ;type=`)}`;
    return { name: filledName, head, content };
  };
}

function cutParameters(text: string, pattern: RegExp): { value: string; parameters: Partial<Record<string, string>> } {
  const marks = [...outline(text).matchAll(pattern)];
  const unquoted = (piece: string): string => piece.replace(/^(@?)"(.*)"$/s, '$1$2');
  const entries = marks.map(({ 0: mark, 1: name = '', index }, at) => [
    name.toLowerCase(),
    unquoted(text.slice(index + mark.length, marks[at + 1]?.index)),
  ]);
  const value = text.slice(0, marks[0]?.index);
  return { value: value.startsWith('@') ? unquoted(value) : value, parameters: Object.fromEntries(entries) };
}

function readOptionalFile(text: string, reader: TemplateReader): (scope: Scope) => LocalFile | undefined {
  const { isOmitted, fileOf } = readFileToSend(text, '--multipart', 'text', reader);
  return (scope) => (isOmitted(scope) ? undefined : fileOf(scope));
}

function readText(text: string, name: string, reader: TemplateReader): (scope: Scope) => string | undefined {
  const secrecy = secrecyOfField(outline(name));
  const value = readFieldValue(text, secrecy, '--multipart', reader);
  markWholeField(value);
  const isOutOfIdentity = isOnlyCredential(value, secrecy);
  return (scope) => (isOutOfIdentity && scope.view === 'identity' ? undefined : fill(value, scope));
}

/** As browsers escape it: https://html.spec.whatwg.org/#multipart-form-data */
function quotedName(name: string): string {
  return `"${name.replace(/["\r\n]/g, encodeURIComponent)}"`;
}

function multipartOf(templates: readonly FormPartTemplate[]): UploadTemplate {
  const partsOf = (scope: Scope): FormPart[] => templates.flatMap((template) => template(scope) ?? []);
  const textOf = (parts: readonly FormPart[]): string =>
    JSON.stringify(parts.map(({ head, content }) => [head, typeof content === 'string' ? content : [content.digest]]));
  return {
    defaultMethod: 'POST',
    contentType: 'multipart/form-data',
    fill(scope) {
      const parts = partsOf(scope);
      // A boundary that comes of the content is the same on each attempt, and cannot be planted in that content.
      const digest = createHash('sha256').update(textOf(parts)).digest('hex');
      const boundary = `ratebatch-${digest.slice(0, 32)}`;
      const pieces = parts.flatMap(({ head, content }) => [
        Buffer.from(`--${boundary}\r\n${head}\r\n\r\n`),
        typeof content === 'string' ? Buffer.from(content) : content,
        Buffer.from('\r\n'),
      ]);
      const lines = parts.map(
        ({ name, content }) => `${name}=${typeof content === 'string' ? content : describe(content)}`,
      );
      const upload = uploadOf([...pieces, Buffer.from(`--${boundary}--\r\n`)], digest, lines.join('\n'));
      return { upload, boundary, fileName: undefined };
    },
    identity: ({ row }) => textOf(partsOf(scopeOf(row, 'identity'))),
  };
}

/** A part's type is in its row's identity, so a change here would make finished rows look edited. */
const TYPES: Readonly<Record<string, string>> = {
  csv: 'text/csv',
  docx: 'application/vnd.openxmlformats-officedocument.wordprocessingml.document',
  gif: 'image/gif',
  gz: 'application/gzip',
  heic: 'image/heic',
  htm: 'text/html',
  html: 'text/html',
  jpeg: 'image/jpeg',
  jpg: 'image/jpeg',
  json: 'application/json',
  m4a: 'audio/mp4',
  md: 'text/markdown',
  mov: 'video/quicktime',
  mp3: 'audio/mpeg',
  mp4: 'video/mp4',
  pdf: 'application/pdf',
  png: 'image/png',
  svg: 'image/svg+xml',
  tif: 'image/tiff',
  tiff: 'image/tiff',
  txt: 'text/plain',
  wav: 'audio/wav',
  webm: 'video/webm',
  webp: 'image/webp',
  xlsx: 'application/vnd.openxmlformats-officedocument.spreadsheetml.sheet',
  xml: 'application/xml',
  zip: 'application/zip',
};

function typeOf(fileName: string): string {
  const extension = extname(fileName).slice(1).toLowerCase();
  return (Object.hasOwn(TYPES, extension) && TYPES[extension]) || 'application/octet-stream';
}
