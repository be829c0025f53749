// Builds elements. Strings only ever become text nodes, so no guest's text can become markup.

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(visible(String(child)));
  }
  return element;
}

/**
 * @param {string} className
 * @param {string} text
 * @param {() => void} action
 */
export function button(className, text, action) {
  const element = el("button", className, text);
  element.addEventListener("click", action);
  return element;
}

/**
 * Spells out the characters that would hide or reorder text.
 * @param {string} text
 */
function visible(text) {
  const escape = (/** @type {string} */ c) => `\\u{${c.charCodeAt(0).toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escape);
}

const DATA = document.getElementById("data")?.textContent ?? "";

/**
 * The values in one of the page's data blocks, or null if it has no such block.
 * @param {string} id
 * @returns {any[] | null}
 */
export function block(id) {
  const heading = `\n#${id}\n`;
  const start = DATA.indexOf(heading);
  if (start < 0) return null;
  const lines = DATA.slice(start + heading.length, DATA.indexOf("\n#", start + 1));
  return JSON.parse(`[${lines.replaceAll("\n", ",")}]`);
}

/** @param {Iterable<[string, unknown]>} entries */
export function fields(entries) {
  const list = el("dl");
  for (const [name, value] of entries) {
    if (value === null || value === undefined || value === "") continue;
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 1);
    list.append(el("dt", "", name), el("dd", "", text));
  }
  return list;
}

/** @param {[label: string, value: string | number, isBad?: boolean][]} figures */
export function headline(figures) {
  const cards = figures.map(([label, value, isBad]) =>
    el("div", isBad ? "card bad" : "card", el("b", "", value.toLocaleString("en")), label),
  );
  return el("div", "figures", ...cards);
}

/**
 * @param {number} micros
 * @param {number} step The least difference that must show.
 */
export function duration(micros, step = Infinity) {
  const [divisor, unit] = micros < 1e3 ? [1, "µs"] : micros < 1e6 ? [1e3, "ms"] : [1e6, "s"];
  const digits = Math.min(17, Math.max(4, Math.ceil(Math.log10(Math.abs(micros) / step)) + 1));
  return `${Number((micros / divisor).toPrecision(digits))} ${unit}`;
}
