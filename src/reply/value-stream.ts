import { isJson } from '../text/json-text.js';
import { JsonDocument } from './json-document.js';

const EVENT_STREAM = /^\s*(?:data|event|id|retry)?:/;
/** How OpenAI, and the APIs that copy it, end a stream. It is no value. */
const END_OF_STREAM = '[DONE]';

export function beginsLikeJson(text: string): boolean {
  return /^\s*[[{]/.test(text);
}

export function isEventStream(text: string): boolean {
  return EVENT_STREAM.test(text) && /^data:/m.test(text);
}

/** The list of the values in server-sent events or JSON lines. Nothing if the text is neither, or a value is broken. */
export function valuesIn(text: string): JsonDocument | undefined {
  const values = isEventStream(text) ? eventValues(text) : beginsLikeJson(text) ? lineValues(text) : undefined;
  return values?.every(isJson) ? new JsonDocument(`[${values.join(',')}]`) : undefined;
}

function lineValues(text: string): string[] {
  return text.split('\n').filter((line) => line.trim() !== '');
}

/** https://html.spec.whatwg.org/multipage/server-sent-events.html#event-stream-interpretation */
function eventValues(text: string): string[] {
  const events = text.replace(/\r\n?/g, '\n').split('\n\n');
  return events.flatMap((event) => {
    const lines = event.split('\n').filter((line) => line.startsWith('data:'));
    const data = lines.map((line) => line.replace(/^data: ?/, '')).join('\n');
    if (data.trim() === '' || data.trim() === END_OF_STREAM) return [];
    // Text may well begin with a bracket, but hardly with `{"`.
    return /^\s*\{\s*"/.test(data) || isJson(data) ? data : JSON.stringify(data);
  });
}
