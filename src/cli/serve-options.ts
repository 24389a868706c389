import type { FlagsOf } from '../options/flags.js';
import type { OptionTable } from '../options/table.js';
import { DIALECT_NAMES } from '../sandbox/dialects.js';
import { ALGORITHM_NAMES, FAIL_MODES } from '../sandbox/options.js';

// biome-ignore format: a table reads best with a line for each entry
export const SERVE_OPTIONS = {
  port: { takes: 'n', zero: true, most: '65535', help: 'port to listen on (default: a free one)' },
  host: { takes: 'name', help: 'address to listen on (default: 127.0.0.1)' },
  limit: { takes: 'n/window', help: 'limit for each API key, or each IP address without one, like 100/min', repeats: true },
  algorithm: { takes: ALGORITHM_NAMES, help: 'how requests are counted (default: fixed)' },
  dialect: { takes: DIALECT_NAMES, help: 'whose headers to send (default: ietf)' },
  latency: { takes: 'duration', zero: true, help: 'delay before each reply, like 200ms' },
  failRate: { takes: 'share', zero: true, help: 'share of requests that get a 500 and do nothing, like 0.05 or 5%' },
  dropRate: { takes: 'share', zero: true, help: 'share of requests that take effect, then lose their connection' },
  redis: { takes: 'url', help: 'keep the counters in Redis' },
  fail: { takes: FAIL_MODES, help: 'let requests through, or answer 503, while Redis is down (default: open)' },
} as const satisfies OptionTable;

export type ServeFlags = FlagsOf<typeof SERVE_OPTIONS> & { readonly config?: string };
