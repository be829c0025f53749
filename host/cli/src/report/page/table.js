// A table that sorts and filters, keeps both in the address, and draws a page of rows at a time.

import { amendAddress, readAddress } from "./address.js";
import { button, el, link, paged } from "./dom.js";
import { parseFilter } from "./filter.js";
import { thousands } from "./format.js";

/** The rows drawn at a time by the main table of a page, and by one of several. */
const [LONG_PAGE, SHORT_PAGE] = [200, 25];
const DOUBLE_CLICK_MS = 300;
const naturally = new Intl.Collator("en", { numeric: true }).compare;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [name] What a filter calls it, if not its title in lower case.
 * @property {(row: Row) => import("./filter.js").Cell} value What it sorts and filters by.
 * @property {(row: Row) => import("./dom.js").Child} [show]
 * @property {boolean} [wraps] It holds text of any length. Other cells stay on one line.
 */

/**
 * @template Row
 * @typedef {object} TableOptions
 * @property {string} id
 * @property {Column<Row>[]} columns
 * @property {Row[]} rows
 * @property {(row: Row) => string} [href] Where a row leads.
 * @property {(row: Row) => void} [open] What a row does, if it leads nowhere.
 * @property {string} [example] A filter to suggest.
 * @property {Map<string, (row: Row) => import("./filter.js").Cell>} [names] More to filter by.
 * @property {(word: string) => ((row: Row) => boolean) | null} [keyword] Words that are not sought as text.
 * @property {(rows: Row[]) => string} [describe] What to say of the rows that match.
 */

/** @template Row */
export class Table {
  search = Object.assign(el("input"), { type: "search", spellcheck: false, ariaLabel: "Filter" });
  count = Object.assign(el("span", "count"), { role: "status" });
  body = el("tbody");
  footer = el("div");
  /** A column's name, after "-" if it descends. */
  order = "";
  pendingClick = 0;

  /** @param {TableOptions<Row>} options */
  constructor(options) {
    const { id, columns, rows, example } = options;
    this.options = options;
    this.sorted = rows;
    // A page has one table whose rows are links, and it gets the short names.
    this.prefix = options.href ? "" : `${id}-`;
    this.names = new Map(columns.map((column) => [columnName(column), column.value]));
    for (const [name, value] of options.names ?? []) this.names.set(name, value);
    this.search.placeholder = example ? `Filter, as in: ${example}` : "Filter";
    this.search.addEventListener("input", () => this.change(this.order));
    this.headers = columns.map((column) => {
      const name = columnName(column);
      return el(
        "th",
        "",
        button("", column.title, () => this.change(this.order === name ? `-${name}` : name)),
      );
    });
    const grid = el("table", "", el("thead", "", el("tr", "", ...this.headers)), this.body);
    const controls = el("div", "controls", this.search, this.count);
    this.element = Object.assign(
      el("div", "", controls, el("div", "card grid", grid), this.footer),
      { id },
    );
    if (!this.followAddress()) this.refresh();
  }

  /** Takes its filter and order from the address, and says whether they changed. */
  followAddress() {
    const address = readAddress();
    const [filter, order] = ["filter", "sort"].map((part) => address.get(this.prefix + part) ?? "");
    if (filter === this.search.value && order === this.order) return false;
    this.search.value = filter;
    this.sort(order);
    this.refresh();
    return true;
  }

  /** @param {string} order */
  change(order) {
    this.sort(order);
    this.refresh();
    amendAddress({
      [`${this.prefix}filter`]: this.search.value || null,
      [`${this.prefix}sort`]: order || null,
    });
  }

  /** @param {string} order */
  sort(order) {
    if (order === this.order) return;
    this.order = order;
    const { columns, rows } = this.options;
    const sign = order.startsWith("-") ? -1 : 1;
    const index = columns.findIndex((column) => columnName(column) === order.replace(/^-/, ""));
    this.headers.forEach((header, i) => {
      header.ariaSort = i !== index ? null : sign > 0 ? "ascending" : "descending";
    });
    if (index < 0) {
      this.sorted = rows;
      return;
    }
    const cells = rows
      .map(columns[index].value)
      .map((cell) => (Array.isArray(cell) ? cell.join() || null : cell));
    const places = cells.map((_, i) => i).sort((a, b) => compareCells(cells[a], cells[b], sign));
    this.sorted = places.map((i) => rows[i]);
  }

  /**
   * @param {string} word
   * @returns {(row: Row) => boolean}
   */
  wordTest(word) {
    const { columns, keyword } = this.options;
    const lowered = word.toLowerCase();
    const holdsIt = (/** @type {import("./filter.js").Cell} */ cell) =>
      cell !== null && typeof cell !== "number" && String(cell).toLowerCase().includes(lowered);
    return keyword?.(word) ?? ((row) => columns.some(({ value }) => holdsIt(value(row))));
  }

  refresh() {
    const test = parseFilter(this.search.value, {
      names: this.names,
      word: (word) => this.wordTest(word),
    });
    const isWrong = typeof test === "string";
    const matching = isWrong ? [] : this.sorted.filter(test);
    const share = `${thousands(matching.length)} of ${thousands(this.sorted.length)}`;
    const text = isWrong ? test : share + (this.options.describe?.(matching) ?? "");
    this.count.replaceChildren(el("span", isWrong ? "bad" : "faint", text));
    const size = this.options.href ? LONG_PAGE : SHORT_PAGE;
    this.footer.replaceChildren(paged(this.body, matching, size, (row) => this.line(row)));
  }

  /** @param {Row} row */
  line(row) {
    const { columns, href, open } = this.options;
    const cells = columns.map(({ value, show, wraps }, i) => {
      const content = show ? show(row) : String(value(row) ?? "");
      const opener =
        i > 0 ? content : href ? link("", href(row), content) : el("button", "plain", content);
      return el("td", wraps ? "wraps" : "", opener);
    });
    const line = el("tr", "", ...cells);
    if (href) {
      // Firefox would select the whole cell, as well as open the tab.
      line.addEventListener("mousedown", (event) => opensTab(event) && event.preventDefault());
      for (const type of /** @type {const} */ (["click", "auxclick"])) {
        line.addEventListener(type, (event) => this.follow(event, href(row)));
      }
    } else {
      line.addEventListener(
        "click",
        ({ detail }) => (detail === 0 || !isSelecting()) && open?.(row),
      );
    }
    return line;
  }

  /**
   * Makes the rest of a row act as its link does, while its text can still be selected.
   * @param {MouseEvent} event
   * @param {string} href
   */
  follow(event, href) {
    clearTimeout(this.pendingClick);
    if (event.button > 1 || (event.target instanceof Element && event.target.closest("a"))) return;
    if (opensTab(event)) {
      window.open(href, "_blank", "noopener");
    } else if (event.detail < 2) {
      // The click may be the first of two, which select a word.
      this.pendingClick = setTimeout(() => isSelecting() || location.assign(href), DOUBLE_CLICK_MS);
    }
  }
}

/** @param {MouseEvent} event */
function opensTab({ button, ctrlKey, metaKey }) {
  return button === 1 || ctrlKey || metaKey;
}

function isSelecting() {
  return Boolean(getSelection()?.toString());
}

/** @param {{title: string, name?: string}} column */
function columnName({ title, name }) {
  return name ?? title.toLowerCase();
}

/**
 * Empty cells go last, in either direction.
 * @param {string | number | null} a
 * @param {string | number | null} b
 * @param {number} sign
 */
function compareCells(a, b, sign) {
  if (a === b) return 0;
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a === "number" && typeof b === "number") return sign * (a - b);
  return sign * naturally(String(a), String(b));
}
