// The part of the address after `#`, which says what is shown, so that it can be reloaded or shared.

export function readAddress() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * A part whose value is empty is written as its name alone, and one that is null is left out.
 * @param {Record<string, string | number | null>} parts
 */
export function addressOf(parts) {
  const encode = (/** @type {string} */ text) =>
    new URLSearchParams({ _: text })
      .toString()
      .slice(2)
      .replace(/%3D|%2F|%3A/g, decodeURIComponent);
  const given = Object.entries(parts).filter(([, value]) => value !== null);
  return `#${given.map(([name, value]) => (value === "" ? name : `${name}=${encode(String(value))}`)).join("&")}`;
}

/**
 * Changes some parts without adding to the history.
 * @param {Record<string, string | null>} parts
 */
export function amendAddress(parts) {
  history.replaceState(null, "", addressOf({ ...Object.fromEntries(readAddress()), ...parts }));
}
