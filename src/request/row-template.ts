import { blaming, RatebatchError } from '../errors.js';
import type { Row } from '../input/row.js';
import { secrecyOfHeader } from '../secrets/credentials.js';
import { readEnvelope } from './body/envelope.js';
import { blanked, type ColumnRef, cellOf, unguarded } from './cells.js';
import { type Condition, readCondition } from './condition.js';
import { isSecret, type Scope, scopeOf } from './fill.js';
import { type Ingredients, plainRow } from './fingerprint.js';
import { CellMasks } from './masking.js';
import type { RowOptions } from './options.js';
import { overlay } from './overlay.js';
import type { Envelope, StepFacts, Variable } from './prepared-row.js';
import { BODY_COLUMN, type FilledRequest } from './request-template.js';
import { unlessFault } from './row-fault.js';
import { RowLabels } from './row-labels.js';
import { readSetting } from './row-settings.js';
import { type RowContext, StepTemplate } from './step-template.js';
import type { CellPart, Env, EnvPart, PickPart, Placeholder } from './template.js';
import { type InputFacts, TemplateReader } from './template-reader.js';
import { Target } from './url/target.js';
import { readUrl, UNKNOWN_ORIGIN } from './url/url-template.js';

/** All the templates of a job, read and checked. */
export class RowTemplate {
  /** A job without steps has one. */
  readonly steps: readonly [StepTemplate, ...StepTemplate[]];
  readonly hasSteps: boolean;
  readonly reader: TemplateReader;
  readonly labels: RowLabels;
  /** Each column that a template asks for. */
  readonly cells: readonly CellPart[];
  readonly stepFacts: readonly StepFacts[];
  readonly variables: readonly Variable[];
  readonly envelope: Envelope;
  /** For a request that no other origin is told from. */
  readonly soleContext: RowContext;
  readonly #where: readonly Condition[];
  readonly #base: Target | undefined;
  readonly #identityMasks: CellMasks;

  constructor(options: RowOptions, env: Env, input?: InputFacts) {
    const reader = new TemplateReader(options, env, input);
    this.reader = reader;
    this.hasSteps = Boolean(options.steps?.length);
    const readsColumns = !this.hasSteps && options.url === undefined;
    this.#where = options.where?.map((text) => readCondition(text, '--where', reader)) ?? [];
    const id = readSetting(readsColumns && 'id', '--id', options.id, reader);
    const group = readSetting(readsColumns && 'group', '--group', options.group, reader);
    const base = options.baseUrl === undefined ? undefined : readUrl(options.baseUrl, '--base-url', reader);
    this.#base = base && new Target(base, undefined, 'baseUrl', '--base-url');
    const [first = new StepTemplate(options, undefined, reader), ...later] = readSteps(options, reader);
    this.steps = [first, ...later];
    this.cells = reader.placeholders.filter((part) => part.kind === 'cell');

    const secretPicks = markSecretPicks(reader.placeholders);
    this.stepFacts = this.steps.map(({ name, pickNames, usedSteps }) => ({
      name,
      usedSteps,
      credentialPicks: pickNames.filter((pick) => secretPicks.some((part) => part.step === name && part.pick === pick)),
    }));
    const secretCells = reader.secretCells.map(({ cell }) => cell);
    const secretKeys = new Set(secretCells.map(({ key }) => key));
    for (const step of this.steps) step.learnSecrets(secretKeys);
    for (const cell of this.cells) {
      if (secretKeys.has(cell.key) || isSecret(cell)) cell.label = `the credential in ${cell.label}`;
    }
    const secrecyOf = (header: string): string => secrecyOfHeader(header, first.request.keyHeader);
    const masks = new CellMasks({
      whole: secretCells,
      urls: this.steps.flatMap(({ request }) => urlCellsOf(request)),
      bodies: readsColumns ? [BODY_COLUMN] : [],
      isSecretHeader: readsColumns ? (header) => secrecyOf(header) !== 'data' : undefined,
    });
    this.#identityMasks = new CellMasks({
      whole: reader.secretCells.flatMap(({ cell, secrecy }) => (secrecy === 'credential' ? [cell] : [])),
      urls: [],
      bodies: [],
      isSecretHeader: readsColumns ? (header) => secrecyOf(header) === 'credential' : undefined,
    });
    this.labels = new RowLabels(id, group, masks);
    this.soleContext = { labels: this.labels, baseOrigin: undefined };

    const envelopeReader = new TemplateReader(options, env, NO_COLUMNS);
    this.envelope = readEnvelope(options.batchBody, envelopeReader, new TemplateReader(options, env, NO_COLUMNS));
    this.variables = variablesOf([...reader.placeholders, ...envelopeReader.placeholders]);
  }

  /** A row of the file as templates see it. */
  cleaned(row: Row): Row {
    return blanked(unguarded(row), this.reader.blanks);
  }

  /** Whether `--where` keeps it. A row that cannot be read is kept, so that it is accounted for. */
  keeps(row: Row): boolean {
    if (this.#where.length === 0 || row.fault) return true;
    const scope = scopeOf(row, 'sent');
    return this.#where.every((holds) => unlessFault(() => holds(scope)) !== false);
  }

  /** Throws the fault of a row whose `--where` cannot be worked out. */
  checkWhere(scope: Scope): void {
    for (const holds of this.#where) holds(scope);
  }

  /** With the origin of `--base-url`, or else of the first step. */
  contextOf(row: Row): RowContext {
    const target = this.#base ?? this.steps[0].request.target;
    const baseOrigin = unlessFault(() => target.address(scopeOf(row, 'sent')).origin) ?? UNKNOWN_ORIGIN;
    return { labels: this.labels, baseOrigin };
  }

  /** `sent` is the request of the cleaned row, or null if it makes none. It spares building that again. */
  ingredients(read: Row, sent?: FilledRequest | null): Ingredients {
    const plain = plainRow(read);
    const row = blanked(plain, this.reader.blanks);
    const cells = this.#identityMasks.cellsWithoutCredentials(plain);
    const id = this.labels.id(row, this.#identityMasks);
    const scope = scopeOf(row, 'sent');
    const request = this.hasSteps
      ? this.#stepsIdentity(scope, id)
      : this.#requestIdentity(scope, plain === read ? sent : undefined);
    const requestLessId = this.hasSteps && id !== undefined ? this.#stepsIdentity(scope, undefined) : undefined;
    return { request: request ?? ['invalid', ...cells], requestLessId, id, keys: row.shape.keys, cells };
  }

  #requestIdentity(scope: Scope, sent: FilledRequest | null | undefined): string[] | undefined {
    const { request } = this.steps[0];
    const filled = sent === undefined ? unlessFault(() => request.fill(scope)) : sent;
    return filled ? request.identity(scope, filled) : undefined;
  }

  /** It is taken from the cells and not from requests, so a row stays itself while a later step is corrected. */
  #stepsIdentity(scope: Scope, id: string | undefined): string[] | undefined {
    if (scope.row.fault) return undefined;
    const row = this.#identityMasks.masked(scope.row);
    const used = new Set<string>();
    for (const { request, conditionParts, requestParts } of this.steps) {
      for (const part of [...conditionParts, ...requestParts]) {
        if (part.kind === 'constant' && !part.isFile) used.add(`${part.label}\n${part.value}`);
        else if (part.kind === 'cell' && id === undefined)
          used.add(`${part.key}\n${unlessFault(() => cellOf(row, part))}`);
      }
      if (unlessFault(() => request.effectOf(request.methodOf(scope))) !== 'read') break;
    }
    return ['steps', this.contextOf(scope.row).baseOrigin ?? '', ...[...used].sort()];
  }
}

const NO_COLUMNS: InputFacts = { hasColumn: () => false, isWorkbook: () => false };

function readSteps({ steps = [], ...top }: RowOptions, reader: TemplateReader): StepTemplate[] {
  const earlier = new Map<string, readonly string[]>();
  return steps.map((own) =>
    blaming({ step: own.name }, () => {
      const options = overlay<RowOptions>(top, own);
      if (options.url === undefined)
        throw new RatebatchError(`The step "${own.name}" has no url. Give it one.`, { option: 'url' });
      reader.picks = { steps: new Map(earlier) };
      reader.relativeTo = { ...top.relativeTo, ...own.relativeTo };
      const step = new StepTemplate(options, own, reader);
      earlier.set(step.name, step.pickNames);
      return step;
    }),
  );
}

/** A pick that stands in a credential's place anywhere is a credential everywhere. */
function markSecretPicks(placeholders: readonly Placeholder[]): PickPart[] {
  const picks = placeholders.filter((part) => part.kind === 'pick');
  const secret = picks.filter((part) => part.inCredentialPlace);
  for (const part of picks) part.isSecret = secret.some(({ step, pick }) => step === part.step && pick === part.pick);
  return secret;
}

function urlCellsOf({ url }: StepTemplate['request']): ColumnRef[] {
  return url.head.flatMap(({ part }, at) => (part.kind === 'cell' && (at === 0 || part.raw) ? [part] : []));
}

function variablesOf(placeholders: readonly Placeholder[]): Variable[] {
  const uses = new Map<string, EnvPart[]>();
  for (const part of placeholders) if (part.kind === 'env') uses.set(part.name, [...(uses.get(part.name) ?? []), part]);
  return [...uses].map(([name, parts]) => {
    const value = parts[0]?.value ?? '';
    const path = value.replace(/^(?:[^/]*\/\/)?[^/?]*|\/$/g, '');
    return {
      name,
      value: parts.every((part) => part.inOrigin) ? path : value,
      isCredential: parts.every((part) => part.inCredentialPlace),
    };
  });
}
