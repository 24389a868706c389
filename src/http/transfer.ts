import type { IncomingHttpHeaders } from 'node:http';
import type { Dispatcher } from 'undici';
import { type Headers, isSuccess, type Upload } from '../exchange.js';
import { BodyReader } from './body.js';
import { codingsOf } from './codings.js';
import type { Connection } from './connections.js';
import { earlySuccess, networkFault, proxyRefusal, RESET_IN_BODY, timeoutFault, uploadFault } from './faults.js';
import type { Download, SendFault, SendLimits, SendResult } from './sender.js';
import type { Timed, Timeouts } from './timeouts.js';

/** Where the headers of a success are the answer, an error is still read this far, for what it says. */
const ERROR_BYTES = 1e6;

type Controller = Dispatcher.DispatchController;

/** One request and its reply, on one connection. */
export class Transfer implements Dispatcher.DispatchHandler, Timed {
  deadlineMs: number;
  readonly #connection: Connection;
  readonly #timeouts: Timeouts;
  readonly #timeoutSlot: number;
  readonly #limits: SendLimits;
  readonly #download: Download | undefined;
  #settle: ((result: SendResult, isReusable: boolean) => void) | undefined;
  #sent = false;
  #isUploading = false;
  #afterUpload: (() => void) | undefined;
  #head: { readonly status: number; readonly headers: Headers; readonly body: BodyReader } | undefined;
  /** NaN for a body of no stated length. */
  #bytesToCome = Number.NaN;
  #hasEnded = false;

  constructor(
    connection: Connection,
    timeouts: Timeouts,
    limits: SendLimits,
    download: Download | undefined,
    settle: (result: SendResult, isReusable: boolean) => void,
  ) {
    this.#connection = connection;
    this.#timeouts = timeouts;
    this.#limits = limits;
    this.#download = download;
    this.#settle = settle;
    this.deadlineMs = timeouts.deadlineIn(limits.timeoutMs);
    this.#timeoutSlot = timeouts.add(this);
  }

  /** The request's body. Its file is opened only once there is a connection. */
  async *chunksOf(upload: Upload): AsyncGenerator<Uint8Array> {
    // The request's head is written with the first chunk.
    this.#sent = false;
    this.#isUploading = true;
    let bytesLeft = upload.lengthBytes;
    try {
      for await (const chunk of upload.open()) {
        this.#sent = true;
        this.#extendDeadline();
        bytesLeft -= chunk.length;
        this.#isUploading = bytesLeft > 0;
        yield chunk;
      }
    } catch (error) {
      this.#head?.body.abandon();
      this.#head = undefined;
      this.#finish(uploadFault(error));
      throw error;
    }
    this.#sent = true;
    this.#isUploading = false;
    if (this.#afterUpload) setImmediate(this.#afterUpload);
  }

  /** Runs just before the first byte is written. Error codes alone cannot tell whether that happened. */
  onRequestStart(controller: Controller): void {
    this.#connection.watch?.expectReply();
    if (this.#settle) this.#sent = true;
    // It was reported as never sent, so it must not leave now.
    else controller.abort(new Error('timed out'));
  }

  onResponseStart(controller: Controller, status: number, raw: IncomingHttpHeaders): void {
    if (status < 200 || !this.#settle) return;
    const headers = joinRepeats(raw);
    const download = this.#download?.wanted(status) ? this.#download : undefined;
    const codings = codingsOf(headers, download?.asServed === true || status === 206);
    const limitBytes = this.#limits.readLimitBytes || (isSuccess(status) ? 0 : ERROR_BYTES);
    // Paused at the last chunk, undici would take the server's close for a cut.
    const source = { pause: () => this.#bytesToCome !== 0 && controller.pause(), resume: () => controller.resume() };
    const body = new BodyReader(source, codings, limitBytes, (fault) => this.#finish(fault));
    this.#head = { status, headers, body };
    this.#bytesToCome = Number(headers['content-length']);
    if (download) body.saveTo(download.path);
    if (this.#isUploading && isSuccess(status)) this.#holdUntilUploaded(controller);
    // By then a short body has ended, and its connection is kept.
    else if (limitBytes === 0 && !download) queueMicrotask(() => this.#finish(undefined));
  }

  onResponseData(_: Controller, chunk: Buffer): void {
    if (!this.#settle) return;
    if (this.#download) this.#extendDeadline();
    this.#bytesToCome -= chunk.length;
    this.#head?.body.write(chunk);
  }

  onResponseEnd(): void {
    const head = this.#head;
    if (!this.#settle || !head) return;
    const endsWithConnection = Number.isNaN(this.#bytesToCome) && !head.headers['transfer-encoding'];
    if (endsWithConnection && this.#connection.watch?.wasReset) {
      this.#finish(RESET_IN_BODY);
      return;
    }
    this.#hasEnded = true;
    // Only our own disk or decoder is left to wait for.
    this.#timeouts.delete(this, this.#timeoutSlot);
    head.body.end();
  }

  onResponseError(_: Controller, error: Error): void {
    const refusal = proxyRefusal(error);
    if (refusal) this.#sent = false;
    const head = this.#head;
    // A 304 may state the length of the body that it leaves out (RFC 9110 8.6), but undici misses that body.
    if (head?.status === 204 || head?.status === 304) this.onResponseEnd();
    else this.#finish(refusal ?? networkFault(error, { sent: this.#sent, hasHead: head !== undefined }));
  }

  timeOut(): void {
    const missing = !this.#sent ? 'no connection' : this.#head ? 'the reply was not complete' : 'no reply';
    this.#finish(timeoutFault(missing, this.#limits.timeoutMs));
  }

  /** A file may take any time, so long as it keeps moving. */
  #extendDeadline(): void {
    this.deadlineMs = this.#timeouts.deadlineIn(this.#limits.timeoutMs);
  }

  /** Some servers say yes at once and then read on, but undici stops sending at the end of the reply. */
  #holdUntilUploaded(controller: Controller): void {
    const { watch } = this.#connection;
    controller.pause();
    this.#afterUpload = () => controller.resume();
    if (watch) watch.onStall = this.#afterUpload;
  }

  #finish(fault: SendFault | undefined): void {
    const settle = this.#settle;
    if (!settle) return;
    this.#settle = undefined;
    this.#timeouts.delete(this, this.#timeoutSlot);
    const head = this.#head;
    const sent = this.#sent;
    const isPremature = head !== undefined && this.#isUploading && isSuccess(head.status);
    if (fault || isPremature) head?.body.abandon();
    if (!head || isPremature) {
      settle({ sent, reply: undefined, fault: head ? earlySuccess(head.status) : fault }, false);
      return;
    }
    const { status, headers, body } = head;
    const isWhole = this.#hasEnded && !fault;
    const reply = { status, headers, body: body.bytes, truncated: body.truncated || !isWhole };
    settle({ sent, reply, fault }, isWhole && !this.#isUploading && !this.#connection.watch?.isWriting);
  }
}

function joinRepeats(raw: IncomingHttpHeaders): Headers {
  for (const name in raw) {
    const value = raw[name];
    if (Array.isArray(value)) raw[name] = value.join(', ');
  }
  return raw as Headers;
}
