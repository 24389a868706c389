/** Discord counts one bucket apart for each of these: https://discord.com/developers/docs/topics/rate-limits */
const MAJOR_PARAMETER = /\/(?:channels|guilds|webhooks)\/\d+(?=[/?]|$)/;

/** The part of a path that a server may keep separate counters for, under one name. */
export function partitionOf(path: string): string | undefined {
  return MAJOR_PARAMETER.exec(path)?.[0];
}
