/**
 * A 96-bit hash of a list of texts, fast enough to run on every row. It is no defence against a forger, and needs none:
 * the rows are the user's own. Fingerprints are made of it and are stored, so it must never change.
 *
 * Three 32-bit lanes each take every word: a text's length, then its UTF-16 units in pairs, low unit first.
 */
export class Hash {
  a = 0;
  b = 0;
  c = 0;

  start(): this {
    this.a = 0x243f6a88;
    this.b = 0x13198a2e;
    this.c = 0x299f31d0;
    return this;
  }

  /** Goes on from where another stands. */
  startFrom({ a, b, c }: Hash): this {
    this.a = a;
    this.b = b;
    this.c = c;
    return this;
  }

  add(text: string): this {
    let { a, b, c } = this;
    const { length } = text;
    let word = length;
    for (let at = 0; ; at += 2) {
      a = Math.imul(a ^ word, 0x9e3779b1);
      a ^= a >>> 15;
      b = Math.imul(b ^ word, 0x85ebca77);
      b ^= b >>> 13;
      c = Math.imul(c ^ word, 0xc2b2ae3d);
      c ^= c >>> 17;
      if (at >= length) break;
      word = at + 1 < length ? text.charCodeAt(at) | (text.charCodeAt(at + 1) << 16) : text.charCodeAt(at);
    }
    this.a = a;
    this.b = b;
    this.c = c;
    return this;
  }

  /** Spreads each lane over all three, which are then the hash. */
  finish(): this {
    this.a = mix(this.a + mix(this.b ^ mix(this.c)));
    this.b = mix(this.b + this.a);
    this.c = mix(this.c + this.b);
    return this;
  }

  /** 53 bits of a finished hash, as a whole number that is never 0. */
  digest(): number {
    return (this.a >>> 0) * 2 ** 21 + (this.b >>> 11) || 1;
  }
}

/** MurmurHash3's finaliser. */
function mix(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}
