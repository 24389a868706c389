import { withoutQuery } from '../lanes/route-pattern.js';
import { parsedJson } from '../text/json-text.js';
import type { SandboxAnswer } from './options.js';

const CHARACTERS_PER_TOKEN = 4;

/** As a caller may send it: any member may be missing, or of another type. */
interface ChatRequest {
  readonly model?: unknown;
  readonly messages?: unknown;
  readonly stream?: unknown;
  readonly stream_options?: { readonly include_usage?: unknown } | null;
}

const BAD_REQUEST: SandboxAnswer = {
  status: 400,
  body: {
    error: { type: 'invalid_request_error', message: 'A chat completion needs a model and a list of messages.' },
  },
};

export function isChatCompletion(method: string, path: string): boolean {
  return method === 'POST' && withoutQuery(path).endsWith('/chat/completions');
}

/** Answers in OpenAI's shape, whole or as server-sent events. The text repeats the last message, so it can be checked. */
export function chatCompletion(body: string, number: number, wallMs: number): SandboxAnswer {
  const request: ChatRequest = parsedJson(body) ?? {};
  const texts = Array.isArray(request.messages) ? request.messages.map((message) => textOf(message?.content)) : [];
  if (typeof request.model !== 'string' || texts.length === 0) return BAD_REQUEST;
  const content = `You said: ${texts.at(-1)}`;
  const prompt = tokensIn(texts.join(''));
  const completion = tokensIn(content);
  const usage = { prompt_tokens: prompt, completion_tokens: completion, total_tokens: prompt + completion };
  const head = { id: `chatcmpl-${number}`, created: Math.floor(wallMs / 1000), model: request.model };
  if (!request.stream) {
    const choices = [{ index: 0, message: { role: 'assistant', content }, finish_reason: 'stop' }];
    return { status: 200, body: { ...head, object: 'chat.completion', choices, usage } };
  }
  const chunk = (delta: object, reason: string | null = null): object => ({
    choices: [{ index: 0, delta, finish_reason: reason }],
  });
  const events = [
    chunk({ role: 'assistant', content: '' }),
    ...content.split(/(?= )/).map((word) => chunk({ content: word })),
    chunk({}, 'stop'),
    ...(request.stream_options?.include_usage ? [{ choices: [], usage }] : []),
  ].map((event) => JSON.stringify({ ...head, object: 'chat.completion.chunk', ...event }));
  const stream = [...events, '[DONE]'].map((data) => `data: ${data}\n\n`).join('');
  return { status: 200, headers: { 'Content-Type': 'text/event-stream' }, body: stream };
}

/** A message's content is text, or a list of parts. */
function textOf(content: unknown): string {
  if (Array.isArray(content)) return content.map((part) => textOf(part?.text)).join('');
  return typeof content === 'string' ? content : '';
}

function tokensIn(text: string): number {
  return Math.ceil(text.length / CHARACTERS_PER_TOKEN);
}
