import { z } from 'zod';
import { withoutQuery } from '../lanes/route-pattern.js';
import { parsedJson } from '../text/json-text.js';
import type { Answer } from './options.js';

const CHARACTERS_PER_TOKEN = 4;

const textParts = z
  .array(z.object({ text: z.string().default('') }))
  .transform((parts) => parts.map(({ text }) => text).join(''));
const requestSchema = z.object({
  model: z.string(),
  messages: z.array(z.object({ content: z.union([z.string(), textParts]).nullish() })).min(1),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
});

const BAD_REQUEST: Answer = {
  status: 400,
  body: {
    error: { type: 'invalid_request_error', message: 'A chat completion needs a model and a list of messages.' },
  },
};

export function isChatCompletion(method: string, path: string): boolean {
  return method === 'POST' && withoutQuery(path).endsWith('/chat/completions');
}

/** Answers in OpenAI's shape, whole or as server-sent events. The text repeats the last message, so it can be checked. */
export function chatCompletion(body: string, number: number, wallMs: number): Answer {
  const request = requestSchema.safeParse(parsedJson(body)).data;
  if (!request) return BAD_REQUEST;
  const content = `You said: ${request.messages.at(-1)?.content ?? ''}`;
  const prompt = tokensIn(request.messages.map((message) => message.content ?? '').join(''));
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

function tokensIn(text: string): number {
  return Math.ceil(text.length / CHARACTERS_PER_TOKEN);
}
