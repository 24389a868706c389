import { existsSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { saveFault } from '../http/faults.js';
import type { Answer } from '../journal/records.js';
import { isWanted, type JudgeOptions, judge, wholeReply } from '../judge/judge.js';
import { scrub } from '../secrets/secrets.js';
import { digest } from './keys.js';
import type { Fetch, Hop, Script } from './task.js';

/** Streams the body to a file beside `path`, which gets its name only once it is whole and the row is `ok`. */
export function* download(
  hop: Hop,
  entries: readonly number[],
  path: string,
  fetch: Fetch,
  options: JudgeOptions,
): Script<Answer> {
  // The same name each time, so that what a kill leaves behind is taken over by the next try.
  const partPath = join(dirname(path), `.${digest(path).slice(0, 16)}.part`);
  // A 304 has no body, and must not empty a file from an earlier run.
  const wanted = (status: number): boolean => isWanted(status, options) && status !== 304;
  const exchange = yield* fetch({ ...hop, download: { path: partPath, wanted } });
  const { method } = hop.request;
  const whole = wholeReply(exchange, options);
  const answer = judge(entries, method, exchange, whole, options);
  if (answer.outcome !== 'ok' || !whole || !wanted(whole.status)) {
    removePart(partPath);
    return answer;
  }
  const { status, headers, finalUrl } = whole;
  const { secrets } = exchange.request;
  try {
    renameSync(partPath, path);
    return { ...answer, reply: { status, headers, finalUrl, savedTo: scrub(path, secrets) } };
  } catch (error) {
    removePart(partPath);
    const { code, message } = saveFault(error);
    const unsaved = { ...exchange, fault: { code, message: scrub(message, secrets) }, doubtful: hop.keyTag !== 0 };
    return judge(entries, method, unsaved, { status }, options);
  }
}

function removePart(path: string): void {
  // `force` forgives a missing file, but not a folder that is a file or is closed to us.
  if (existsSync(path)) rmSync(path, { force: true });
}
