import { secretsOf } from '../secrets/credentials.js';
import { mask } from '../secrets/mask.js';
import { usageOf } from './body/body.js';
import { type Condition, readCondition } from './condition.js';
import { SavePaths } from './files/paths.js';
import { isPending, isSecret, NO_ROW, type Scope, scopeOf, valueFor } from './fill.js';
import type { HeaderSet } from './header-sets.js';
import type { OwnStepOptions, RowOptions } from './options.js';
import { OwnKey } from './own-key.js';
import type { PreparedRow } from './prepared-row.js';
import { type QueryTemplate, readPoll, readVerify, type VerifyTemplate } from './queries.js';
import { type FilledRequest, RequestTemplate, withFileName } from './request-template.js';
import { blameOption, RowFault, unlessFault } from './row-fault.js';
import type { RowLabels } from './row-labels.js';
import { amountOf, isFixed, type RowSetting, readSetting } from './row-settings.js';
import { hasPicks, type Placeholder } from './template.js';
import type { TemplateReader } from './template-reader.js';
import { type Address, parseAddress, percentDecoded } from './url/address.js';
import { FORM_SECRETS, QUERY_SECRETS } from './url/query-secrets.js';
import type { ShownAddress, Target } from './url/target.js';

/** What a step needs from its row and its job. */
export interface RowContext {
  readonly labels: RowLabels;
  /** The one that top-level credentials are for. Undefined where they are for any. */
  readonly baseOrigin: string | undefined;
}

/** One step, or the whole of a job without steps: its request, when it runs, and what goes with it. */
export class StepTemplate {
  readonly name: string;
  readonly pickNames: readonly string[];
  readonly request: RequestTemplate;
  /** The placeholders in its conditions, and those in what it sends. */
  readonly conditionParts: readonly Placeholder[];
  readonly requestParts: readonly Placeholder[];
  readonly key: OwnKey;
  readonly save: SavePaths | undefined;
  readonly poll: QueryTemplate | undefined;
  readonly verify: VerifyTemplate | undefined;
  /** Its key is not known before the row runs. */
  readonly keyHasPicks: boolean;
  readonly #options: RowOptions;
  readonly #own: OwnStepOptions | undefined;
  readonly #conditions: readonly (readonly [condition: Condition, wanted: boolean])[];
  readonly #cost: RowSetting | undefined;
  readonly #tokens: RowSetting | undefined;
  readonly #quotaKey: RowSetting | undefined;
  readonly #parts: readonly Placeholder[];
  #secretParts: { readonly inRequest: readonly Placeholder[]; readonly inQueries: readonly Placeholder[] } = {
    inRequest: [],
    inQueries: [],
  };
  #masksCells = false;

  /** `options` are the step's over the top level's, and `own` the step's alone. */
  constructor(options: RowOptions, own: OwnStepOptions | undefined, reader: TemplateReader) {
    const first = reader.placeholders.length;
    const readSince = (count: number): Placeholder[] => reader.placeholders.slice(first + count);
    this.name = own?.name ?? '';
    this.pickNames = options.pick?.map((pick) => pick.split('=', 1)[0]?.trim() ?? '') ?? [];
    this.#options = options;
    this.#own = own;
    this.#conditions = (['if', 'unless'] as const).flatMap((key) => {
      const text = own?.[key];
      return text === undefined ? [] : [[readCondition(text, key, reader), key === 'if'] as const];
    });
    this.conditionParts = readSince(0);
    this.request = new RequestTemplate(options, own ?? options, reader);
    this.requestParts = readSince(this.conditionParts.length);

    const { readsColumns } = this.request;
    this.key = new OwnKey(options, own, this.request, reader);
    this.keyHasPicks = hasPicks(this.key.isHeader ? this.requestParts : this.key.parts);
    this.#cost = readSetting(readsColumns && 'cost', '--cost', options.cost, reader);
    this.#tokens = readSetting(readsColumns && 'tokens', '--tokens', options.tokens, reader);
    this.#quotaKey = readSetting(false, '--quota-key', options.quotaKey, reader);
    for (const amount of [this.#cost, this.#tokens]) {
      if (amount && isFixed(amount)) blameOption(undefined, () => amountOf(amount, NO_ROW, 'bad-option'));
    }
    this.save = options.save === undefined ? undefined : new SavePaths(options.save, reader);
    this.verify = readVerify(options, this.request, reader);
    reader.picks = { ...reader.picks, own: { step: this.name, names: this.pickNames } };
    this.poll = readPoll(options, this.request, reader);
    this.#parts = readSince(0);
  }

  get usedSteps(): string[] {
    return [...new Set(this.#parts.flatMap((part) => (part.kind === 'pick' ? part.step : [])))];
  }

  /** For once all steps have been read, since a later one may show that a cell or a pick is a credential. */
  learnSecrets(secretColumnKeys: ReadonlySet<string>): void {
    const isOne = (part: Placeholder): boolean =>
      isSecret(part) || (part.kind === 'cell' && secretColumnKeys.has(part.key));
    this.#secretParts = { inRequest: this.requestParts.filter(isOne), inQueries: this.#parts.filter(isOne) };
    this.#masksCells = secretColumnKeys.size > 0;
  }

  /** Undefined while that depends on picks. */
  isDue(scope: Scope): boolean | undefined {
    let isDue: boolean | undefined = true;
    for (const [condition, wanted] of this.#conditions) {
      const holds = condition(scope);
      if (holds === !wanted) return false;
      if (holds === undefined) isDue = undefined;
    }
    return isDue;
  }

  prepare(
    scope: Scope,
    { labels, baseOrigin }: RowContext,
    filled = this.request.fill(scope, baseOrigin),
  ): PreparedRow {
    const { method, address, headerSet, body, upload } = filled;
    const lengthBytes = headerSet.contentLength && (upload?.upload.lengthBytes ?? Buffer.byteLength(body ?? ''));
    if (lengthBytes !== undefined && headerSet.contentLength !== String(lengthBytes)) {
      throw new RowFault(
        'bad-header',
        "its Content-Length header is not the body's length. Remove it: it is worked out for you.",
      );
    }
    const effect = this.request.effectOf(method);
    const foreign = baseOrigin !== undefined && address.origin !== baseOrigin;
    const shown = this.#shownAddress(this.request.target, scope, labels, address);
    const secrets = this.#secretsOf(scope, this.#secretParts.inRequest, this.request.target, filled);
    const ownKey = this.key.of(scope, headerSet.ownKey, effect);
    const { model, tokens } = usageOf(body);
    return {
      request: {
        method,
        effect,
        origin: address.origin,
        path: withFileName(address.path, upload?.fileName),
        headers: upload?.boundary === undefined ? headerSet.headers : withBoundary(headerSet, upload.boundary),
        body,
        upload: upload?.upload,
        shownOrigin: shown.shownOrigin,
        shownPath: withFileName(shown.shownPath, upload?.fileName),
        secrets,
      },
      id: labels.id(scope.row),
      ownKey,
      idempotent: this.#isIdempotent(ownKey, foreign),
      foreign,
      group: labels.group(scope.row),
      cost: this.#cost && amountOf(this.#cost, scope, 'bad-cost'),
      tokens: (this.#tokens && amountOf(this.#tokens, scope, 'bad-tokens')) ?? tokens,
      quotaKey: this.#quotaKey && labels.key(this.#quotaKey, scopeOf(scope.row, 'sent', scope.picks)),
      model: model && mask(model, secrets),
      credential: headerSet.credential,
      savePath: this.save && this.#savePath(this.save, scope),
    };
  }

  /** A read about this step's request, by a template or at an absolute URL. Each credential keeps to its own origin. */
  query(scope: Scope, { labels, baseOrigin }: RowContext, to: QueryTemplate | string): PreparedRow {
    const { target, headerSets } = this.request;
    const own = target.address(scope);
    const address = typeof to === 'string' ? addressBeside(own, to) : to.target.address(scope);
    const body = typeof to === 'string' ? undefined : to.body;
    const [isAtOwn, isAtBase] = [address.origin === own.origin, address.origin === baseOrigin];
    // Without steps there is only the top level, whose credentials the request itself has had.
    const foreign = !isAtBase && (this.#own !== undefined || !isAtOwn);
    const recipient = {
      getsOwnCredentials: this.#own ? isAtOwn : !foreign,
      getsInheritedCredentials: !foreign,
      isQuery: true,
    };
    const headerSet = headerSets.of(
      scope,
      recipient,
      address.login ?? (isAtOwn ? own.login : undefined),
      body?.contentType,
    );
    const filled = { method: body ? 'POST' : 'GET', address, headerSet, body: body?.fill(scope), upload: undefined };
    const secrets = this.#secretsOf(scope, this.#secretParts.inQueries, undefined, filled);
    const shown =
      typeof to === 'string'
        ? {
            shownOrigin: isAtOwn
              ? this.#shownAddress(target, scope, labels, own).shownOrigin
              : mask(address.origin, secrets),
            shownPath: QUERY_SECRETS.mask(mask(address.path, secrets)),
          }
        : this.#shownAddress(to.target, scope, labels, address);
    const { origin, path } = address;
    return {
      request: {
        method: filled.method,
        effect: 'read',
        origin,
        path,
        headers: headerSet.headers,
        body: filled.body,
        ...shown,
        secrets,
      },
      id: labels.id(scope.row),
      ownKey: undefined,
      idempotent: false,
      foreign,
      group: labels.group(scope.row),
      cost: undefined,
      tokens: 0,
      quotaKey: this.#quotaKey && labels.key(this.#quotaKey, scopeOf(scope.row, 'sent', scope.picks)),
      model: '',
      credential: headerSet.credential,
      savePath: undefined,
    };
  }

  shownUrl(scope: Scope, labels: RowLabels): string {
    const { target } = this.request;
    const { shownOrigin, shownPath } = this.#shownAddress(target, scope, labels, target.address(scope));
    return shownOrigin + withFileName(shownPath, this.request.fileNameOf(scope));
  }

  #shownAddress(target: Target, scope: Scope, labels: RowLabels, address: Address): ShownAddress {
    return target.shown(scope, this.#masksCells ? labels.masks.masked(scope.row) : scope.row, address);
  }

  /** Those of the flags and the headers, and any that cells or picks bring. */
  #secretsOf(
    scope: Scope,
    parts: readonly Placeholder[],
    target: Target | undefined,
    filled: FilledRequest,
  ): readonly string[] {
    const { address, headerSet, body } = filled;
    const isOpenForm = this.request.readsColumns && body !== undefined;
    if (parts.length === 0 && target?.hasOpenQuery === false && !isOpenForm) return headerSet.secrets;
    const inQuery = QUERY_SECRETS.find(address.path);
    const inForm = FORM_SECRETS.find(isOpenForm ? body : '');
    if (parts.length + inQuery.length + inForm.length === 0) return headerSet.secrets;
    const fields = [...inQuery, ...inForm];
    const values = parts.flatMap((part) =>
      isPending(part, scope) ? [] : (unlessFault(() => valueFor(part, scope)) ?? []),
    );
    const inFields = fields.map(({ value }) => percentDecoded(value)).filter((value) => !value.startsWith('{{'));
    return [...new Set([...headerSet.secrets, ...secretsOf([...values, ...inFields])])];
  }

  /** What the top level says of keys, it says of one API. */
  #isIdempotent(ownKey: string | undefined, isForeign: boolean): boolean {
    if (!isForeign) return this.#options.idempotent === true || ownKey !== undefined;
    return this.#own?.idempotent === true || (ownKey !== undefined && !this.key.isInherited);
  }

  #savePath(save: SavePaths, scope: Scope): string {
    const path = save.fill(scope);
    const objection = this.#options.saveObjection?.(path);
    if (objection !== undefined) throw new RowFault('bad-save-path', `--save ${objection}`);
    return path;
  }
}

/** An address that a reply gave. On the request's own origin it keeps any credential that stood in that one's query. */
function addressBeside(own: Address, url: string): Address {
  const address = parseAddress(url, "the reply's address to poll");
  if (address.origin !== own.origin) return address;
  const present = QUERY_SECRETS.find(address.path).map(({ name }) => name);
  const carried = QUERY_SECRETS.find(own.path).filter(({ name }) => !present.includes(name));
  const query = carried.map(({ name, value }) => `${name}=${value}`).join('&');
  return query === ''
    ? address
    : { ...address, path: `${address.path}${address.path.includes('?') ? '&' : '?'}${query}` };
}

/** A type that the user gave stays, as `multipart/related` must, but the boundary is ours. */
function withBoundary({ headers }: HeaderSet, boundary: string): HeaderSet['headers'] {
  const type = headers['content-type']?.replace(/;\s*boundary=[^;]*/i, '');
  return { ...headers, 'content-type': `${type}; boundary=${boundary}` };
}
