import type { Ledger } from '../journal/ledger.js';
import type { Warning } from '../journal/records.js';
import { WarningTally } from '../report/warnings.js';
import { FirstSeen } from '../request/first-seen.js';
import { plainText } from '../text/plain-text.js';
import type { Result } from './result.js';

const ID_PICK = /(^|[._\s-])(id|ID|Id)$|[a-z]Id$/;
const NO_SECOND_PAGE =
  '--paginate found no second page for any row. If there are more, point --next at them and add --fresh';
const TRY_AGAIN = 'To try another path without sending: resume --max-rows 0 --pick NAME=PATH';

/** Finds what looks wrong only when rows are seen side by side, as they are when the results are written. */
export class ResultChecks {
  static readonly CODES = ['repeated-id', 'blank-pick', 'too-many-fields', 'no-second-page'];
  readonly tally = new WarningTally();
  readonly #ids = new FirstSeen();
  readonly #picks: readonly { readonly name: string; isFound: boolean; readonly ids: FirstSeen | undefined }[];

  readonly #ledger: Ledger;
  readonly #singlePages = new WarningTally();
  #hasSecondPage = false;

  constructor(pickNames: readonly string[], ledger: Ledger) {
    this.#ledger = ledger;
    this.#picks = pickNames.map((name) => ({
      name,
      isFound: false,
      ids: ID_PICK.test(name) ? new FirstSeen() : undefined,
    }));
  }

  take({ row, entry, shown, state, picks, write, steps }: Result): void {
    if (shown.id !== null && this.#ids.claim(shown.id, row)) {
      this.tally.add('repeated-id', 'The id is that of an earlier row', row);
    }
    // The next page was found if it was asked for, or if the list was failed or cut to keep from following it.
    const isSinglePage = state.pages === 1 && state.outcome === 'ok' && !state.reply?.truncated;
    this.#hasSecondPage ||= this.#ledger.hasEarlierPage(entry) || (state.pages !== undefined && !isSinglePage);
    if (isSinglePage) this.#singlePages.add('no-second-page', NO_SECOND_PAGE, row);
    if (state.outcome !== 'ok') return;
    for (const [at, pick] of this.#picks.entries()) {
      const json = picks[at];
      if (json === undefined) continue;
      const isBlank = json === 'null' || json === '""';
      pick.isFound ||= !isBlank;
      // A step that looks for a record and finds none has done its job.
      const isSearch = steps && !pick.name.startsWith(`${state.step}.`);
      if (isBlank && !isSearch) this.tally.add('blank-pick', blankMessage(pick.name), row);
      // Rows with steps may well find and update one record.
      if (!isBlank && write && !steps && pick.ids?.claim(json, row)) {
        this.tally.add('repeated-id', `--pick ${plainText(pick.name)} is the same as for an earlier write`, row);
      }
    }
  }

  warnings(): Warning[] {
    const neverFound = this.#picks.filter(({ isFound }) => !isFound);
    return [...this.tally.list(), ...(this.#hasSecondPage ? [] : this.#singlePages.list())].map((warning) => {
      const pick = neverFound.find(({ name }) => warning.message === blankMessage(name));
      const message = pick && `--pick ${plainText(pick.name)} found nothing in any reply. ${TRY_AGAIN}`;
      return message ? { ...warning, message } : warning;
    });
  }
}

function blankMessage(name: string): string {
  return `--pick ${plainText(name)} is blank`;
}
