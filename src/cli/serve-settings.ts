import { z } from 'zod';
import { RatebatchError } from '../errors.js';
import { oneOrMany, parsedText, readConfigFile } from '../options/config-file.js';
import { DIALECT_NAMES } from '../sandbox/dialects.js';
import { ALGORITHM_NAMES, FAIL_MODES, type SandboxOptions } from '../sandbox/options.js';
import { parseDurationMs, parseRate, type Rate } from '../text/units.js';

/** As commander gives them: text as typed, under camel-case names. */
export type ServeFlags = Readonly<Record<string, string | string[]>> & { readonly config?: string };

const LONGEST_WINDOW_MS = 366 * 86_400_000;

function parseLimit(text: string): Rate {
  const rate = parseRate(text);
  if (!Number.isSafeInteger(rate.count)) {
    throw new RatebatchError(`"${text}" is not a whole number of requests. Use a longer window, like 1/2s for 0.5/s.`);
  }
  if (rate.windowMs > LONGEST_WINDOW_MS)
    throw new RatebatchError(`"${text}" has a window of over a year. Use a shorter one.`);
  return rate;
}

function parseShare(text: string): number {
  const [, digits, percent] = /^(\d+\.?\d*|\.\d+)(%?)$/.exec(text) ?? [];
  const share = Number(digits) / (percent ? 100 : 1);
  if (share <= 1) return share;
  throw new RatebatchError(`"${text}" is not a share from 0 to 1. Write it like 0.05 or 5%.`);
}

function wholeNumber(most: number): z.ZodType<number> {
  return parsedText((text) => {
    if (/^\d+$/.test(text) && Number(text) <= most) return Number(text);
    throw new RatebatchError(`"${text}" is not a whole number from 0 to ${most}.`);
  });
}

function choice<Name extends string>(names: readonly Name[]): z.ZodType<Name> {
  return z.enum(names, { error: `has to be one of ${names.join(', ')}.` });
}

const filledText = z.string().min(1, 'has no value. Give one, or leave it out.');
const limits = oneOrMany(parsedText(parseLimit));

const flagsSchema = z
  .strictObject({
    port: wholeNumber(65_535),
    host: filledText,
    limit: limits,
    algorithm: choice(ALGORITHM_NAMES),
    dialect: choice(DIALECT_NAMES),
    latency: parsedText(parseDurationMs),
    'fail-rate': parsedText(parseShare),
    'drop-rate': parsedText(parseShare),
    redis: filledText,
    fail: choice(FAIL_MODES),
  })
  .partial();

const fileSchema = flagsSchema
  .extend({
    'anonymous-limit': limits,
    'global-limit': limits,
    tiers: z.record(z.string(), z.strictObject({ keys: oneOrMany(filledText), limit: limits })),
    routes: z.record(z.string(), z.strictObject({ cost: wholeNumber(1e9), fail: choice(FAIL_MODES) }).partial()),
  })
  .partial();

/** The flags go through the file's own checks, so the two cannot come to differ. */
function checkFlags(flags: ServeFlags): z.infer<typeof flagsSchema> {
  const kebab = (name: string): string => name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  const result = flagsSchema.safeParse(
    Object.fromEntries(Object.entries(flags).map(([name, value]) => [kebab(name), value])),
  );
  if (result.success) return result.data;
  throw new RatebatchError(
    result.error.issues.map(({ path, message }) => `--${String(path[0])}: ${message}`).join('\n'),
  );
}

export function serveOptions({ config, ...flags }: ServeFlags): SandboxOptions {
  const settings = { ...(config === undefined ? {} : readConfigFile(config, fileSchema)), ...checkFlags(flags) };
  if (flags.fail !== undefined && settings.redis === undefined) {
    throw new RatebatchError('--fail says what to do while Redis is down. Add --redis URL, or leave --fail out.');
  }
  return {
    port: settings.port,
    host: settings.host,
    limits: settings.limit,
    algorithm: settings.algorithm,
    dialect: settings.dialect,
    latencyMs: settings.latency,
    failRate: settings['fail-rate'],
    dropRate: settings['drop-rate'],
    redisUrl: settings.redis,
    fail: settings.fail,
    anonymousLimits: settings['anonymous-limit'],
    globalLimits: settings['global-limit'],
    tiers: Object.entries(settings.tiers ?? {}).map(([name, { keys, limit }]) => ({ name, keys, limits: limit })),
    routes: Object.entries(settings.routes ?? {}).map(([pattern, route]) => ({ pattern, ...route })),
  };
}
