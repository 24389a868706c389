import { codeOf, messageOf } from '../errors.js';
import { formatDuration } from '../text/units.js';
import type { SendFault } from './sender.js';

export const MAX_HEADER_BYTES = 256 * 1024;
export const RESET_IN_BODY: SendFault = {
  code: 'connection-lost',
  message: 'the connection was reset during a body of no stated length',
};
const CERTIFICATE = /CERT|SELF_SIGNED|UNABLE_TO_(GET|VERIFY)|HOSTNAME_MISMATCH/;

/** An error of the network or of undici, in the user's terms. */
export function networkFault(error: unknown, { sent, hasHead }: { sent: boolean; hasHead: boolean }): SendFault {
  // When several addresses all fail, the error around them has no words of its own.
  const cause: unknown = error instanceof AggregateError ? (error.errors[0] ?? error) : error;
  const code = codeOf(cause) ?? '';
  const words = messageOf(cause);
  if (code.startsWith('ERR_SSL') || code === 'EPROTO') {
    const reason = /:SSL routines:[^:]*:([^:]+)/.exec(words)?.[1] ?? words;
    return { code: 'tls', message: `TLS failed: ${reason}. Check the scheme, and --cert if the server wants one` };
  }
  if (code === 'UND_ERR_HEADERS_OVERFLOW') {
    const message = `the reply's headers take more than ${MAX_HEADER_BYTES / 1024} KiB`;
    return { code: 'bad-reply', message, permanent: true };
  }
  // undici gives this for any fault in a head that it finds after the length.
  const isBadHead = code === 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH' && !hasHead;
  const breach = isBadHead ? 'a header is malformed, or contradicts Content-Length' : breachOfHttp(cause);
  if (breach) return { code: 'bad-reply', message: `the reply is not valid HTTP: ${breach}` };
  if (sent) return { code: 'connection-lost', message: `the connection was lost: ${words}` };
  if (CERTIFICATE.test(code)) {
    const message = `the server's certificate is not trusted: ${words}. For a private CA, pass --cacert`;
    return { code: 'certificate', message, permanent: true };
  }
  if (code === 'UND_ERR_INVALID_ARG' || code === 'UND_ERR_NOT_SUPPORTED' || code.includes('LENGTH_MISMATCH')) {
    return { code: 'bad-request', message: `the request cannot be sent: ${words}`, permanent: true };
  }
  if (code === 'ENOTFOUND' || code === 'EAI_AGAIN') return { code: 'dns', message: `no such host: ${words}` };
  if (code === 'UND_ERR_CONNECT_TIMEOUT')
    return { code: 'connect-timeout', message: 'no connection within --connect-timeout' };
  return { code: 'connect', message: `could not connect: ${words}` };
}

function breachOfHttp(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  if (error.message === 'bad upgrade') return 'it switches protocols unasked';
  // The parser also complains when the connection ends in the middle of a valid reply.
  if (error.name !== 'HTTPParserError' || /\bEOF\b/.test(error.message)) return undefined;
  return /\((.+)\)/.exec(error.message)?.[1] ?? error.message;
}

/** A proxy's 407, which undici gives as an error. The request has gone no further than the proxy. */
export function proxyRefusal({ message }: Error): SendFault | undefined {
  if (!/^Proxy (Authentication Required|response) \(407\)/.test(message)) return undefined;
  const way = 'Put it in HTTP_PROXY or HTTPS_PROXY, like http://USER:PASS@HOST:PORT';
  return { code: 'proxy-login', message: `the proxy wants a login (407). ${way}`, permanent: true };
}

export function saveFault(error: unknown): SendFault {
  const code = codeOf(error) === 'ENOSPC' || codeOf(error) === 'EDQUOT' ? 'disk-full' : 'save';
  return { code, message: `could not save the body: ${messageOf(error)}`, permanent: true };
}

export function timeoutFault(missing: string, timeoutMs: number): SendFault {
  return { code: 'timeout', message: `${missing} within ${formatDuration(timeoutMs)} (--timeout)` };
}

export function encodingFault(coding: string, words: string): SendFault {
  return { code: 'bad-encoding', message: `the body cannot be unpacked as ${coding}: ${words}` };
}

/** The file has changed or gone since it was checked. */
export function uploadFault(error: unknown): SendFault {
  return { code: 'input-changed', message: `the upload was broken off: ${messageOf(error)}` };
}

export function earlySuccess(status: number): SendFault {
  return { code: 'upload-cut', message: `the server answered ${status}, but did not take the whole upload` };
}
