/** The strings of a JSON text, which are kept, and the zeros that end a number's fraction. */
const TRAILING_ZEROS = String.raw`E'("(?:[^"\\\\]|\\\\.)*")|(\\.\\d*[1-9])0+(?!\\d)|\\.0+(?!\\d)'`;

/** The text of a jsonb value, the same for all that are equal: 1.0 is spelt like 1. */
export function canonicalJson(jsonb: string): string {
  return String.raw`regexp_replace(${jsonb}::text COLLATE "C", ${TRAILING_ZEROS}, E'\\1\\2', 'g')`;
}

/**
 * What a set for `countDistinct` holds in place of a value, given that value's `canonicalJson`. It is a stored format.
 * At 132 bits, two of a trillion values share one with a chance below 1 in 10^15.
 */
export function memberDigest(json: string): string {
  return `left(encode(sha256(convert_to(${json}, 'UTF8')), 'base64'), 22) COLLATE "C"`;
}
