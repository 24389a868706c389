/** What can look wrong in a reply whose row is `ok` all the same. */
export const REPLY_WARNINGS = {
  'errors-in-body': 'The reply has errors beside its content. --fail-if can fail such rows',
  'reply-broke-off': 'The write was accepted, but its reply broke off',
  'reply-cut': 'The write was accepted, but its reply was cut. Raise --max-body to keep all of it',
  'short-list': 'The list has fewer items than the total that its replies state',
  'more-pages': 'The last reply says that its list goes on. Check --paginate and --next, and add --fresh',
} as const;

/** As an answer keeps it: the code, and after a colon what is particular to the row. */
export function warning(code: keyof typeof REPLY_WARNINGS, detail?: string): string {
  return detail ? `${code}: ${detail}` : code;
}
