import OpenAI from 'openai';
import { pacedFetch } from '../../dist/index.js';
import { startSandbox } from '../../dist/sandbox/server.js';
import { printTable } from './measure.mjs';

const CALLS = 200;
const LIMIT = { count: 40, windowMs: 2000 };
const LATENCY_MS = 50;
/** How long the server makes the last call wait, and then its latency. */
const IDEAL_MS = {
  bucket: ((CALLS - LIMIT.count) * LIMIT.windowMs) / LIMIT.count + LATENCY_MS,
  fixed: (CALLS / LIMIT.count - 1) * LIMIT.windowMs + LATENCY_MS,
};
const CLIENTS = {
  '`pacedFetch`': () => ({ fetch: pacedFetch(), maxRetries: 0 }),
  "The SDK's default 2 retries": () => ({}),
  "The SDK's retries, raised to 100": () => ({ maxRetries: 100 }),
};

async function streamedAnswer(client, question) {
  const messages = [{ role: 'user', content: question }];
  let text = '';
  for await (const chunk of await client.chat.completions.create({ model: 'demo', messages, stream: true })) {
    text += chunk.choices[0]?.delta.content ?? '';
  }
  if (text !== `You said: ${question}`) throw new Error(`"${question}" got "${text}"`);
}

/** The `openai` package streams from the server of `ratebatch serve --dialect openai`. */
export async function sdk() {
  const rows = [];
  for (const [algorithm, idealMs] of Object.entries(IDEAL_MS)) {
    for (const [name, options] of Object.entries(CLIENTS)) {
      const api = await startSandbox({ dialect: 'openai', algorithm, limits: [LIMIT], latencyMs: LATENCY_MS });
      const client = new OpenAI({ baseURL: `${api.url}/v1`, apiKey: 'rehearsal-key', ...options() });
      const startMs = performance.now();
      const calls = await Promise.allSettled(
        Array.from({ length: CALLS }, (_, at) => streamedAnswer(client, `question ${at}`)),
      );
      const tookMs = performance.now() - startMs;
      const { accepted, refused } = api.stats();
      await api.close();
      const failures = calls.filter(({ status }) => status === 'rejected').map(({ reason }) => reason);
      const stray = failures.find(({ status }) => status !== 429);
      if (stray) throw stray;
      const percent = (share) => `${(100 * share).toFixed(1)}%`;
      const speed = failures.length > 0 ? '' : percent(idealMs / tookMs);
      rows.push([algorithm, name, CALLS - failures.length, speed, percent(refused / (accepted + refused))]);
    }
  }
  printTable(
    `${CALLS} streamed chat completions at once`,
    ['Limiter', 'Client', 'Answered', 'Of the ideal speed', 'Refused'],
    rows,
  );
}
