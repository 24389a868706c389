/** Strict readers of header values. Whatever is senseless comes out as null, so that it is never obeyed. */

/** No quota has a window of over a year, so a longer wait is a mistake. */
const LONGEST_WAIT_MS = 366 * 86_400_000;
/** As seconds from now, these would be over 30 years. As instants they are in 2001. */
const EPOCH_SECONDS_FROM = 1e9;
const EPOCH_MS_FROM = 1e12;

/** The three forms of https://www.rfc-editor.org/rfc/rfc9110#section-5.6.7, and their day. The last has no zone. */
const HTTP_DATE = /^\w{3,9}(?:, (\d\d?)[ -]\w{3}[ -]\d+ [\d:]{8} (?:GMT|UTC)| \w{3} {1,2}(\d\d?) [\d:]{8} \d{4})$/;
const ISO_INSTANT = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?) ?(Z|[+-]\d\d:?\d\d)$/i;
/** As Go prints them: `120ms`, `6m0s`, `23h18m29.144s`. */
const DURATION = /^(?:(\d{1,6})h)?(?:(\d{1,8})m(?!s))?(?:([\d.]{1,18})s)?(?:([\d.]{1,18})ms)?$/;

export interface Reset {
  readonly resetMs: number | null;
  readonly resetAtMs: number | null;
  readonly resetStepMs: number;
}

export const NO_RESET: Reset = { resetMs: null, resetAtMs: null, resetStepMs: 0 };

/** A plain decimal, with no sign or exponent. */
export function readNumber(text: string | undefined): number | null {
  return text !== undefined && /^\s*\d{1,15}(?:\.\d{1,9})?\s*$/.test(text) ? Number(text) : null;
}

/** A wait that is neither past nor absurd, to the microsecond. */
export function saneWaitMs(ms: number | null): number | null {
  return ms !== null && ms >= 0 && ms <= LONGEST_WAIT_MS ? Math.round(ms * 1000) / 1000 : null;
}

/** `Date.parse` alone would take 31 April for 1 May. */
const hasDay = (date: string, day: string): boolean => new Date(date).getUTCDate() === Number(day);

/** All the replies of one second have the same `Date`. */
let lastDate: { readonly text: string; readonly ms: number | null } = { text: '', ms: null };

export function readHttpDateMs(text = ''): number | null {
  if (text === lastDate.text) return lastDate.ms;
  const [, dayFirst, day = dayFirst] = HTTP_DATE.exec(text.trim()) ?? [];
  lastDate = { text, ms: day && hasDay(`${text} GMT`, day) ? Date.parse(`${text} GMT`) : null };
  return lastDate.ms;
}

/** The coarsest rounding that could have given this time. */
function stepOf(ms: number): number {
  return [1000, 100, 10].find((stepMs) => ms % stepMs === 0) ?? 1;
}

export function resetAfter(ms: number): Reset {
  const resetMs = saneWaitMs(ms);
  return resetMs === null ? NO_RESET : { resetMs, resetAtMs: null, resetStepMs: stepOf(resetMs) };
}

function resetAt(atMs: number | null, serverNowMs: number, stepMs?: number): Reset {
  if (atMs === null) return NO_RESET;
  const resetAtMs = Math.round(atMs);
  const resetMs = saneWaitMs(resetAtMs - serverNowMs);
  return resetMs === null ? NO_RESET : { resetMs, resetAtMs, resetStepMs: stepMs ?? stepOf(resetAtMs) };
}

/** A header's name does not give the unit of its reset, so the value has to. */
export function readReset(text: string, serverNowMs: number): Reset {
  const number = readNumber(text);
  if (number !== null) {
    if (number < EPOCH_SECONDS_FROM) return resetAfter(number * 1000);
    return resetAt(number < EPOCH_MS_FROM ? number * 1000 : number, serverNowMs);
  }
  const [duration, hours = 0, minutes = 0, seconds = 0, ms = 0] = DURATION.exec(text) ?? [];
  if (duration) return resetAfter(((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000 + Number(ms));

  const [, day, time = '', zone = ''] = ISO_INSTANT.exec(text) ?? [];
  if (day === undefined) return resetAt(readHttpDateMs(text), serverNowMs);
  const atMs = hasDay(day, day.slice(-2)) ? Date.parse(`${day}T${time}${zone.toUpperCase()}`) : null;
  // Mastodon's microseconds are those of the request, not of the reset.
  return resetAt(atMs, serverNowMs, /\.\d{4}/.test(time) ? 1000 : undefined);
}
