import type { Reply } from '../../src/exchange.js';

export function replyOf(body: string | Uint8Array | object, headers: Record<string, string> = {}, status = 200): Reply {
  const bytes = typeof body === 'string' || body instanceof Uint8Array ? body : JSON.stringify(body);
  return { status, headers, body: Buffer.from(bytes), truncated: false };
}
