import { readdirSync, statSync } from 'node:fs';
import { platform } from 'node:os';
import { dirname, join } from 'node:path';
import { codeOf } from '../../errors.js';
import { percentDecoded } from '../url/address.js';

export const MAX_NAME_BYTES = 255;
const FORBIDDEN_ON_WINDOWS = /[<>:"/\\|?*\p{Cc}]/gu;
const DEVICE_ON_WINDOWS = /^(?:con|prn|aux|nul|(?:com|lpt)[\d¹²³]) *(?:\.|$)/i;
/** Leaves room for what a template types around the name. */
const SAFE_NAME_BYTES = 200;

/** The last segment of a URL or a path, made fit to be a file's name on any system. Empty if it has none. */
export function safeFileName(urlOrPath: string): string {
  const text = urlOrPath.trim();
  const isUrl = /^(?:[a-z][a-z\d+.-]+:)?\/\/|^\/[^?]*\?/i.test(text);
  const segment = (isUrl ? text.replace(/[?#].*/s, '') : text).split(/[/\\]/).findLast(Boolean) ?? '';
  // A host is the last segment of a URL without a path, and its login is no part of it.
  const decoded = isUrl
    ? percentDecoded(text.includes(`//${segment}`) ? segment.replace(/.*@/, '') : segment)
    : segment;
  const name = shortened(decoded.replace(FORBIDDEN_ON_WINDOWS, '_').trimStart()).replace(/[.\s]+$/, '');
  return DEVICE_ON_WINDOWS.test(name) ? `_${name}` : name;
}

/** Cut before its extension. */
function shortened(name: string): string {
  if (Buffer.byteLength(name) <= SAFE_NAME_BYTES) return name;
  const [extension = ''] = /(?:\.[a-z\d]{1,8}){1,2}$/i.exec(name) ?? [];
  const { read } = new TextEncoder().encodeInto(name, new Uint8Array(SAFE_NAME_BYTES - extension.length));
  return name.slice(0, read) + extension;
}

export function isNameOnWindows(name: string): boolean {
  return name.search(FORBIDDEN_ON_WINDOWS) < 0 && !DEVICE_ON_WINDOWS.test(name) && !/[. ]$/.test(name);
}

/** How a file system treats names. */
export interface NameRules {
  readonly ignoresCase: boolean;
  readonly isWindows: boolean;
}

/** A mount on Linux that ignores case is nearly always a drive or a share of Windows. */
export function nameRulesIn(folder: string): NameRules {
  const ignoresCase = findsOtherCase(folder) ?? platform() !== 'linux';
  return { ignoresCase, isWindows: platform() === 'win32' || (platform() === 'linux' && ignoresCase) };
}

/** Asks for a name in the folder, or in the nearest one above it that has any, in another case. It writes nothing. */
function findsOtherCase(folder: string): boolean | undefined {
  try {
    const names = readdirSync(folder);
    const name = names.find((each) => /^[ -~]*[a-z][ -~]*$/.test(each))?.toUpperCase();
    if (name) return !names.includes(name) && statSync(join(folder, name), { throwIfNoEntry: false }) !== undefined;
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') return undefined;
  }
  return dirname(folder) === folder ? undefined : findsOtherCase(dirname(folder));
}
