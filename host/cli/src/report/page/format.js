// Numbers and text as the page writes them.

/**
 * @param {number} micros
 * @param {number} step The least difference that must show.
 */
export function duration(micros, step = Infinity) {
  const [divisor, unit] = micros < 1e3 ? [1, "µs"] : micros < 1e6 ? [1e3, "ms"] : [1e6, "s"];
  const digits = Math.min(17, Math.max(4, Math.ceil(Math.log10(Math.abs(micros) / step)) + 1));
  return `${Number((micros / divisor).toPrecision(digits))} ${unit}`;
}

/** @param {number} count */
export function thousands(count) {
  return count.toLocaleString("en");
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${((100 * part) / Math.max(1, whole)).toFixed(1)}%`;
}

/**
 * At most four decimal places, unless that would show a small number as 0.
 * @param {number} value
 */
export function rounded(value) {
  return String(Number(Math.abs(value) < 1e-3 ? value.toPrecision(2) : value.toFixed(4)));
}

/**
 * The least of 1, 2, 5, 10, 20 and so on that is not below `rough`.
 * @param {number} rough
 */
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => power * factor >= rough) ?? 10);
}

/**
 * @param {string} text
 * @param {number} most
 */
export function excerpt(text, most) {
  const start = text.slice(0, most).replace(/\s+/g, " ");
  return text.length > most ? `${start}…` : start;
}
