import type { Shape } from '../input/row.js';

/** Works something out once for each set of column names, and not once a row. */
export function perShape<T extends object>(derive: (shape: Shape) => T): (shape: Shape) => T {
  const known = new WeakMap<Shape, T>();
  return (shape) => {
    let value = known.get(shape);
    if (!value) {
      value = derive(shape);
      known.set(shape, value);
    }
    return value;
  };
}
