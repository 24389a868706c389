/** Strict readers of header values. Whatever is senseless comes out as null, so that it is never obeyed. */

const YEAR_MS = 366 * 86_400_000;
/** No quota has a longer window, so a longer wait is a mistake. */
const LONGEST_WAIT_MS = YEAR_MS;
/** As seconds from now, these would be over 30 years. As instants they are in 2001. */
const EPOCH_SECONDS_FROM = 1e9;
const EPOCH_MS_FROM = 1e12;

const MONTHS = ['Jan', 'Feb', 'Mar', 'Apr', 'May', 'Jun', 'Jul', 'Aug', 'Sep', 'Oct', 'Nov', 'Dec'];
const TIME = String.raw`(?<time>\d\d:\d\d:\d\d)`;
/** The three forms of https://www.rfc-editor.org/rfc/rfc9110#section-5.6.7, all in UTC. */
const HTTP_DATES = [
  new RegExp(String.raw`^\w{3}, (?<day>\d\d?) (?<month>\w{3}) (?<year>\d{4}) ${TIME} (?:GMT|UTC)$`),
  new RegExp(String.raw`^\w{6,9}, (?<day>\d\d)-(?<month>\w{3})-(?<year>\d\d) ${TIME} GMT$`),
  new RegExp(String.raw`^\w{3} (?<month>\w{3}) {1,2}(?<day>\d\d?) ${TIME} (?<year>\d{4})$`),
];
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
function instantMs(day: string, time: string, zone: string): number | null {
  const ms = Date.parse(`${day}T${time}${zone}`);
  return Number.isNaN(ms) || new Date(day).getUTCDate() !== Number(day.slice(-2)) ? null : ms;
}

/** All the replies of one second have the same `Date`. */
let lastDate: { readonly text: string | undefined; readonly ms: number | null } = { text: undefined, ms: null };

export function readHttpDateMs(text: string | undefined, wallMs: number): number | null {
  if (text !== lastDate.text) lastDate = { text, ms: parseHttpDateMs(text, wallMs) };
  return lastDate.ms;
}

function parseHttpDateMs(text: string | undefined, wallMs: number): number | null {
  for (const form of HTTP_DATES) {
    const { day, month = '', year = '', time = '' } = form.exec(text?.trim() ?? '')?.groups ?? {};
    if (day === undefined) continue;
    // Two digits name the latest such year that is at most 50 years ahead.
    const latestYear = new Date(wallMs).getUTCFullYear() + 50;
    const fullYear = year.length === 2 ? latestYear - ((latestYear - Number(year)) % 100) : year;
    const monthDigits = String(MONTHS.indexOf(month) + 1).padStart(2, '0');
    return instantMs(`${fullYear}-${monthDigits}-${day.padStart(2, '0')}`, time, 'Z');
  }
  return null;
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
  if (day === undefined) return resetAt(readHttpDateMs(text, serverNowMs), serverNowMs);
  // Mastodon's microseconds are those of the request, not of the reset.
  return resetAt(instantMs(day, time, zone.toUpperCase()), serverNowMs, /\.\d{4}/.test(time) ? 1000 : undefined);
}
