import { BODY_OPTIONS, givenBodyOptions } from './body/body.js';
import { headerNameOf } from './headers.js';
import type { RowOptions } from './options.js';

/** One set of options over another: headers by name, and any body for any other. */
export function overlay<T extends RowOptions>(under: T, over: Partial<T>): T {
  const replaced: string[] = ['standIns', ...(givenBodyOptions(over).length > 0 ? BODY_OPTIONS : [])];
  if (givesHeader({ header: over.header }, 'authorization')) replaced.push('user');
  const kept = Object.entries(under).filter(([name]) => !replaced.includes(name));
  // A repeatable flag that was not given arrives as an empty list.
  const given = Object.entries(over).filter(
    ([, value]) => value !== undefined && !(Array.isArray(value) && value.length === 0),
  );
  const headers = under.header?.filter((text) => !givesHeader(over, headerNameOf(text)));
  return {
    ...Object.fromEntries([...kept, ...given]),
    ...(headers && { header: [...headers, ...(over.header ?? [])] }),
  } as T;
}

/** `name` is in lower case. A login and a token from a command say the same as an Authorization header. */
export function givesHeader({ header, user, authCommand }: RowOptions, name: string): boolean {
  if (name === 'authorization' && (user ?? authCommand) !== undefined) return true;
  return header?.some((text) => headerNameOf(text) === name) ?? false;
}
