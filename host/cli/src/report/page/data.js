// Reads the blocks of data that the page holds.

const DATA = document.getElementById("data")?.textContent ?? "";
/** Where the lines of each block begin, as far as has been looked. @type {Map<string, number>} */
const blockStarts = new Map();
let nextHeading = DATA.indexOf("\n#");

/**
 * The values in a block, or null if the page has no such block.
 * @param {string} id
 * @returns {any[] | null}
 */
export function block(id) {
  while (!blockStarts.has(id) && nextHeading >= 0) {
    const end = DATA.indexOf("\n", nextHeading + 1);
    if (end >= 0) blockStarts.set(DATA.slice(nextHeading + 2, end), end);
    nextHeading = end < 0 ? -1 : DATA.indexOf("\n#", end);
  }
  const start = blockStarts.get(id);
  if (start === undefined) return null;
  const end = DATA.indexOf("\n#", start);
  const values = [];
  // A megabyte at a time, so that a large block is never copied whole.
  for (let from = start, to; from < end; from = to) {
    to = DATA.indexOf("\n", Math.min(from + 2 ** 20, end));
    for (const value of JSON.parse(`[${DATA.slice(from + 1, to).replaceAll("\n", ",")}]`))
      values.push(value);
  }
  return values;
}

/**
 * The one value in a block.
 * @param {string} id
 */
export function blockValue(id) {
  return block(id)?.[0];
}
