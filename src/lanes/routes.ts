import { withoutQuery } from './route-pattern.js';

const ANY = '*';
/** A number, a date, a UUID or a long code. `v1` and `oauth2` are names. */
const ID_SEGMENT = /\/(?:[\d.-]+|[^/]*\d{3}[^/]*|[\da-f-]{16,})(?=\/|$)/gi;
const MAX_DEPTH = 6;
/** More names than this in one place are values, such as user names. */
const MAX_NAMES = 12;
const MAX_BRANCHES = 200;
const MAX_ROUTES = 48;

/** A path with its obvious ids taken out. Cheap enough for every row. */
export function roughShape(path: string): string {
  return withoutQuery(path).replace(ID_SEGMENT, '/:id');
}

/** Sorts one host's paths into a bounded number of shapes, such as `/users/:id/orders`. */
export class RouteShapes {
  readonly #names = new Map<string, Set<string>>();
  /** Prefixes whose next segment is a value. */
  readonly #valued = new Set<string>();
  readonly #routes = new Set<string>();

  /** While paths are still coming: a shape that may yet be merged with others. */
  provisional(shape: string): string {
    return this.#rewrite(shape, (prefix, name) => {
      const names = this.#names.get(prefix) ?? new Set<string>();
      if (!names.has(name) && (names.size >= MAX_NAMES || this.#names.size > MAX_BRANCHES)) return ANY;
      this.#names.set(prefix, names.add(name));
      return name;
    });
  }

  /** Decides, from how many rows have each provisional shape, which places hold values. */
  settle(counts: ReadonlyMap<string, number>): void {
    for (let depth = 1; depth <= MAX_DEPTH && counts.size > 1; depth++) {
      const places = new Map<string, { names: Set<string>; rows: number }>();
      for (const [shape, rows] of counts) {
        const segments = this.#merged(shape).split('/');
        const name = segments[depth];
        if (name === undefined) continue;
        const prefix = segments.slice(0, depth).join('/');
        const place = places.get(prefix) ?? { names: new Set(), rows: 0 };
        places.set(prefix, { names: place.names.add(name), rows: place.rows + rows });
      }
      for (const [prefix, { names, rows }] of places) {
        const mostlyOnce = names.size >= 3 && rows < 2 * names.size;
        const holdsPick = [...names].some((name) => name.includes('{{'));
        if (holdsPick || names.has(ANY) || names.size > MAX_NAMES || mostlyOnce) this.#valued.add(prefix);
      }
    }
    this.#names.clear();
  }

  final(shape: string): string {
    const route = this.#merged(shape);
    if (this.#routes.size < MAX_ROUTES) this.#routes.add(route);
    return this.#routes.has(route) ? route : `/${ANY}`;
  }

  #merged(shape: string): string {
    return this.#rewrite(shape, (prefix, name) => (this.#valued.has(prefix) ? ANY : name));
  }

  #rewrite(shape: string, nameAt: (prefix: string, name: string) => string): string {
    let prefix = '';
    for (const name of shape.replace(/^\//, '').split('/', MAX_DEPTH))
      prefix += `/${nameAt(prefix, name.slice(0, 60))}`;
    return prefix;
  }
}
