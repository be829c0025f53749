// A table that sorts and filters, and draws only a page of its rows at a time.

import { button, el } from "./dom.js";

const PAGE_ROWS = 200;
const naturally = new Intl.Collator("en", { numeric: true }).compare;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number | null} value What it sorts and filters by.
 * @property {(row: Row) => import("./dom.js").Child} [show]
 */

/**
 * @template Row
 * @param {string} id
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => void} open
 */
export function table(id, columns, rows, open) {
  const search = Object.assign(el("input"), { type: "search", placeholder: "Filter" });
  const [count, body] = [el("span", "faint"), el("tbody")];
  const more = button("more", "Show more", () => showPage());
  let matching = rows;

  function showPage() {
    for (const row of matching.slice(body.rows.length, body.rows.length + PAGE_ROWS)) {
      const cells = columns.map(({ value, show = value }) => el("td", "", show(row)));
      const line = body.appendChild(el("tr", "", ...cells));
      line.tabIndex = 0;
      line.addEventListener("click", () => open(row));
      line.addEventListener("keydown", ({ key }) => key === "Enter" && open(row));
    }
    more.hidden = body.rows.length === matching.length;
  }

  function refresh() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const textOf = (/** @type {Row} */ row) => columns.map(({ value }) => value(row)).join(" ");
    matching = rows.filter((row) => words.every((word) => textOf(row).toLowerCase().includes(word)));
    count.textContent = `${matching.length} of ${rows.length}`;
    body.replaceChildren();
    showPage();
  }

  const headers = columns.map(({ title, value }) => {
    const header = el("th");
    const sort = () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      rows = rows.toSorted((a, b) => compareCells(value(a), value(b), sign));
      refresh();
    };
    header.append(button("", title, sort));
    return header;
  });
  search.addEventListener("input", refresh);
  refresh();
  const grid = el("table", "card", el("thead", "", el("tr", "", ...headers)), body);
  return Object.assign(el("div", "", el("div", "controls", search, count), grid, more), { id });
}

/**
 * Empty cells go last, in either direction.
 * @param {string | number | null} a
 * @param {string | number | null} b
 * @param {number} sign
 */
function compareCells(a, b, sign) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a === "number" && typeof b === "number") return sign * (a - b);
  return sign * naturally(String(a), String(b));
}
