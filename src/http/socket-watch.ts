import type { Socket } from 'node:net';

const STATUS_OFFSET = 'HTTP/1.1 '.length;
const INTERIM_STATUS = /HTTP\/1\.[01] (1\d\d)/y;
const HEAD_END = '\r\n\r\n';
const DIGIT_1 = '1'.charCodeAt(0);
const DIGIT_2 = '2'.charCodeAt(0);
/** Up to here, Node writes a request's head and body more quickly as one text than as two pieces. */
const SHORT_WRITE_BYTES = 4096;

type WriteCallback = (error?: Error | null) => void;

/** Stands between a socket and undici, where undici would lose a reply that curl reads, or take a cut one for whole. */
export class SocketWatch {
  /** Called when waiting for the request to be written can no longer help. */
  onStall: (() => void) | undefined;
  readonly #socket: Socket;
  #endedInReset = false;
  /** The unfinished head that may be an interim reply's, or nothing once the final status has come. */
  #head: string | undefined;

  constructor(socket: Socket) {
    this.#socket = socket;
    const push = socket.push.bind(socket);
    socket.push = (chunk: Buffer | null) => {
      // Node reports a reset that comes with the last bytes as a plain end. Only a reset leaves no peer to name.
      if (!chunk) this.#endedInReset = socket.remoteAddress === undefined;
      else if (this.#head !== undefined) this.#passInterimReplies(this.#head, chunk);
      const hasRoom = push(chunk);
      if (!hasRoom && this.onStall) setImmediate(this.onStall);
      return hasRoom;
    };
    // A failed write would destroy the socket with the server's 413 unread. Reading meets the same end, after the reply.
    const unlessFailed =
      (written: WriteCallback): WriteCallback =>
      (error) =>
        error && !socket.destroyed ? this.onStall?.() : written(error);
    const { _write: write, _writev: writeAll } = socket;
    socket._write = (chunk, encoding, written) => write.call(socket, chunk, encoding, unlessFailed(written));
    socket._writev = (chunks, written) => {
      const text = socket.writableLength > SHORT_WRITE_BYTES ? undefined : joined(chunks);
      if (text === undefined) writeAll?.call(socket, chunks, unlessFailed(written));
      else socket._write(text, 'latin1', written);
    };
  }

  get wasReset(): boolean {
    return this.#endedInReset || Boolean(this.#socket.errored);
  }

  get isWriting(): boolean {
    return this.#socket.writableLength > 0;
  }

  /** A request is about to be written. */
  expectReply(): void {
    this.#head = '';
    this.onStall = undefined;
  }

  /** Turns each `100 Continue`, at which undici drops the socket, into a 102, which it passes over. */
  #passInterimReplies(before: string, chunk: Buffer): void {
    this.#head = undefined;
    if (before === '' && chunk.length > STATUS_OFFSET && chunk[STATUS_OFFSET] !== DIGIT_1) return;
    const text = before + chunk.toString('latin1');
    for (let start = 0; ; ) {
      const lastDigit = start + STATUS_OFFSET + 2;
      INTERIM_STATUS.lastIndex = start;
      const status = INTERIM_STATUS.exec(text)?.[1];
      if (status === undefined && lastDigit < text.length) return;
      if (status === '100' && lastDigit >= before.length) chunk[lastDigit - before.length] = DIGIT_2;
      const end = text.indexOf(HEAD_END, start);
      if (end < 0) {
        this.#head = text.slice(start);
        return;
      }
      start = end + HEAD_END.length;
    }
  }
}

/** The bytes as Latin-1. Nothing if a piece is text in another encoding. */
function joined(chunks: readonly { chunk: Buffer | string; encoding: string }[]): string | undefined {
  let text = '';
  for (const { chunk, encoding } of chunks) {
    if (typeof chunk === 'string' && encoding !== 'latin1') return undefined;
    text += typeof chunk === 'string' ? chunk : chunk.toString('latin1');
  }
  return text;
}
