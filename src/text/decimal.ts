/** Exactly `units / 10 ** scale`. Money and token counts are added up as these, since 0.1 + 0.2 is not 0.3 in a double. */
export interface Decimal {
  readonly units: bigint;
  readonly scale: number;
}

export const ZERO: Decimal = { units: 0n, scale: 0 };

/** The bounds keep a server's `1e999999999` from filling the memory. */
const NUMBER = /^([+-]?)(?=\.?\d)(\d{0,40})(?:\.(\d{0,60}))?(?:e([+-]?\d{1,2}))?$/i;

/** Undefined if the text is not a number. */
export function parseDecimal(text: string): Decimal | undefined {
  const [found, sign, whole, fraction = '', exponent = '0'] = NUMBER.exec(text) ?? [];
  if (found === undefined) return undefined;
  const scale = fraction.length - Number(exponent);
  const units = BigInt(`${sign}${whole}${fraction}`);
  return scale < 0 ? { units: units * 10n ** BigInt(-scale), scale: 0 } : { units, scale };
}

export function plus(one: Decimal, other: Decimal): Decimal {
  const scale = Math.max(one.scale, other.scale);
  return { units: unitsAt(one, scale) + unitsAt(other, scale), scale };
}

export function times(one: Decimal, other: Decimal): Decimal {
  return { units: one.units * other.units, scale: one.scale + other.scale };
}

export function isAtLeast(one: Decimal, other: Decimal): boolean {
  const scale = Math.max(one.scale, other.scale);
  return unitsAt(one, scale) >= unitsAt(other, scale);
}

/** With no exponent and no trailing zeros. */
export function formatDecimal({ units, scale }: Decimal): string {
  const digits = String(units < 0n ? -units : units).padStart(scale + 1, '0');
  const point = digits.length - scale;
  const fraction = digits.slice(point).replace(/0+$/, '');
  return `${units < 0n ? '-' : ''}${digits.slice(0, point)}${fraction && `.${fraction}`}`;
}

function unitsAt({ units, scale }: Decimal, wanted: number): bigint {
  return wanted === scale ? units : units * 10n ** BigInt(wanted - scale);
}
