import { existsSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { saveFault } from '../http/faults.js';
import type { Answer } from '../journal/records.js';
import { isWanted, judge } from '../judge/judge.js';
import type { ReplyOptions } from '../judge/policy.js';
import { picksOf } from '../judge/stored-reply.js';
import { bodyOf } from '../reply/reply-body.js';
import { mask } from '../secrets/mask.js';
import { digest } from '../text/digest.js';
import type { Fetch, Hop, Script } from './task.js';

/** Servers often name an archive's own compression as its `Content-Encoding`. */
const COMPRESSED_NAME = /\.t?gz$/i;

/**
 * Streams the body to a file beside `path`, which gets its name only once it is whole and the row is `ok`. If `fetch`
 * polls, each reply takes the place of the one before.
 */
export function* download(hop: Hop, path: string, fetch: Fetch, options: ReplyOptions): Script<Answer> {
  // The same name each time, so that what a kill leaves behind is taken over by the next try.
  const partPath = join(dirname(path), `.${digest(path).slice(0, 16)}.part`);
  // A 304 has no body, and must not empty a file from an earlier run.
  const wanted = (status: number): boolean => isWanted(status, options) && status !== 304;
  const exchange = yield* fetch({ ...hop, download: { path: partPath, wanted, asServed: COMPRESSED_NAME.test(path) } });
  const answer = judge(hop, exchange, options);
  if (answer.outcome !== 'ok' || !answer.reply || !exchange.reply || !wanted(answer.reply.status)) {
    removePart(partPath);
    return answer;
  }
  const { status, headers, location, finalUrl } = answer.reply;
  const { secrets } = exchange.request;
  try {
    renameSync(partPath, path);
  } catch (error) {
    removePart(partPath);
    const { code, message } = saveFault(error);
    const outcome = hop.request.effect === 'create' ? 'unknown' : 'failed';
    return { entries: hop.entries, outcome, error: { code, message: mask(message, secrets) }, reply: { status } };
  }
  const picks = picksOf(bodyOf(exchange.reply), secrets, options);
  return { ...answer, reply: { status, headers, location, finalUrl, picks, savedTo: mask(path, secrets) } };
}

function removePart(path: string): void {
  // `force` forgives a missing file, but not a folder that is a file or is closed to us.
  if (existsSync(path)) rmSync(path, { force: true });
}
