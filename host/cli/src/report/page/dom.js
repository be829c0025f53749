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
 * @param {string} className
 * @param {string} href Always a place in this page.
 * @param {...Child} children
 */
export function link(className, href, ...children) {
  return Object.assign(el("a", className, ...children), { href });
}

/**
 * Spells out the characters that would hide or reorder text.
 * @param {string} text
 */
export function visible(text) {
  const escape = (/** @type {string} */ c) => `\\u{${c.charCodeAt(0).toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, escape);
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

/**
 * @param {string} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return el("div", "card padded", el("h3", "", title), ...children);
}

/** @param {...Child} children */
export function notice(...children) {
  return el("p", "notice", ...children);
}

/**
 * @typedef {object} Figure
 * @property {string} label
 * @property {string | number} value
 * @property {string} [tone] "ok" or "bad".
 * @property {string} [href]
 */

/** @param {Figure[]} figures */
export function headline(figures) {
  const cards = figures.map(({ label, value, tone = "", href }) => {
    const content = [el("b", tone, value.toLocaleString("en")), label];
    return href ? link("card", href, ...content) : el("div", "card", ...content);
  });
  return el("div", "figures", ...cards);
}

/**
 * Draws `size` items into `parent`, and returns a button that draws as many again.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {number} size
 * @param {(item: T) => HTMLElement} draw
 */
export function paged(parent, items, size, draw) {
  const showPage = () => {
    const shown = parent.children.length;
    const added = items.slice(shown, shown + size).map(draw);
    parent.append(...added);
    more.hidden = parent.children.length === items.length;
    return added;
  };
  const more = button("more", "Show more", () => {
    // The button moves down or goes, so the keyboard carries on from the first new item.
    const [first] = showPage();
    first.tabIndex = -1;
    first.focus({ preventScroll: true });
  });
  parent.replaceChildren();
  showPage();
  return more;
}
