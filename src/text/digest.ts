import { hash } from 'node:crypto';

// Idempotency keys and cache entries are named by these, so neither may change.

export function digest(text: string): string {
  return hash('sha256', text, 'hex');
}

/** A UUID that depends only on the seed. It is marked version 4, since some servers accept no other. */
export function uuidOf(seed: string): string {
  const hex = digest(seed);
  const variant = '89ab'[Number.parseInt(hex.charAt(16), 16) & 3];
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-${variant}${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}
