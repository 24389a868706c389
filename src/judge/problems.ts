import type { Fault } from '../exchange.js';
import type { BodyError } from '../reply/body-error.js';
import { JsonDocument } from '../reply/json-document.js';
import type { BodyFormat, ReplyBody } from '../reply/reply-body.js';
import { jsonWords, wordsOf } from '../reply/server-words.js';
import type { Problem } from '../retry/effect.js';

/** The formats that will not do where JSON is needed, as a message names them. */
export const UNREADABLE: Partial<Record<BodyFormat, string>> = {
  html: 'HTML',
  xml: 'XML',
  broken: 'broken JSON',
  binary: 'not text in its charset',
};

interface ProblemFacts {
  readonly status: number;
  readonly body: ReplyBody;
  readonly error: BodyError | undefined;
  readonly secrets: readonly string[];
}

export function problemFault(problem: Problem, { status, body, error, secrets }: ProblemFacts): Fault {
  const words = errorWords(body, error, secrets);
  const messages: Record<Problem, string> = {
    'error-in-body': `${status}, but the body says that it failed: ${words}`,
    'limit-in-body': `${status} with part of an answer, and a limit error: ${words}`,
    'login-page': 'a login page came in place of the answer. Check the credentials',
    'unreadable-reply': `${status}, but JSON is needed and the reply is ${UNREADABLE[body.format] ?? 'cut'}${words && `: ${words}`}`,
    'reply-too-long': 'the reply is too long, and was cut. Raise --max-body, or stream it to a file with --save',
    'partly-done': `${status}, but the reply lists results, so some rows may have gone through: ${words}`,
  };
  return { code: problem, message: messages[problem] };
}

/** What a body says of its error, or else all that it says. */
export function errorWords(body: ReplyBody, error: BodyError | undefined, secrets: readonly string[]): string {
  if (!error || body.format === 'xml') return wordsOf(body, secrets);
  return jsonWords(new JsonDocument(JSON.stringify(error.account)), secrets);
}
