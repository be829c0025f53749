// The language of a table's filter: words, and tests such as `score<0.5`. A row must pass them all.

/** @typedef {string | number | null | string[]} Cell */

/**
 * @template Row
 * @typedef {object} Vocabulary
 * @property {Map<string, (row: Row) => Cell>} names What a test can name.
 * @property {(word: string) => (row: Row) => boolean} word What a word on its own matches.
 */

const QUOTED = String.raw`"(?:[^"\\]|\\.)*"?`;
const TERM = new RegExp(
  String.raw`(-(?=[^\s\d.]))?(?:(${QUOTED}|[^\s"=!<>:]+)(?:\s*(!=|<=|>=|=|<|>)\s*|(:))(${QUOTED}|\S*)|(${QUOTED}|\S+))`,
  "g",
);
/** @type {Record<string, (a: number, b: number) => boolean>} */
const ORDERS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};
const SUGGESTED_NAMES = 20;

/**
 * The test that `name` has exactly this value.
 * @param {string} name
 * @param {string | number} value
 */
export function equalTo(name, value) {
  const quote = (/** @type {string} */ text) =>
    /^\w[\w.+-]*$/.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`;
  return `${quote(name)}=${typeof value === "number" ? value : quote(value)}`;
}

/** @param {string} text */
export function numberIn(text) {
  return text.trim() === "" ? NaN : Number(text);
}

/** @param {string} text */
function unquote(text) {
  return text.startsWith('"') ? text.slice(1).replace(/\\(.)|"$/g, "$1") : text;
}

/**
 * @param {string} operator
 * @param {string} wanted
 * @returns {(cell: Cell) => boolean}
 */
function cellTest(operator, wanted) {
  if (operator === "!=") {
    const isEqual = cellTest("=", wanted);
    return (cell) => !isEqual(cell);
  }
  const [number, lowered] = [numberIn(wanted), wanted.toLowerCase()];
  /** @type {(cell: Cell) => boolean} */
  const test = (cell) => {
    if (Array.isArray(cell)) return cell.length ? cell.some(test) : test(null);
    if (cell === null) return operator === "=" && wanted === "none";
    if (operator === ":") return String(cell).toLowerCase().includes(lowered);
    if (operator === "=") return cell === (typeof cell === "number" ? number : wanted);
    return ORDERS[operator](typeof cell === "number" ? cell : numberIn(cell), number);
  };
  return test;
}

/**
 * Returns the filter's test, or a sentence that says what is wrong with it.
 * @template Row
 * @param {string} text
 * @param {Vocabulary<Row>} vocabulary
 * @returns {((row: Row) => boolean) | string}
 */
export function parseFilter(text, { names, word }) {
  /** @type {((row: Row) => boolean)[]} */
  const tests = [];
  for (const [term, not = "", name, sign, colon, value, alone] of text.matchAll(TERM)) {
    const cellOf = name && (names.get(unquote(name)) ?? names.get(name.toLowerCase()));
    /** @type {(row: Row) => boolean} */
    let test;
    if (cellOf) {
      // The reader is still typing it.
      if (value === "") continue;
      if (sign in ORDERS && Number.isNaN(numberIn(unquote(value))))
        return `${name}${sign} needs a number.`;
      const passes = cellTest(sign ?? colon, unquote(value));
      test = (row) => passes(cellOf(row));
    } else if (sign) {
      const known = [...names.keys()].filter((known) => !known.startsWith("task."));
      return `Nothing is named ${name}. Try ${known.slice(0, SUGGESTED_NAMES).join(", ")}, or put text in quotes.`;
    } else {
      // A colon after no known name is part of a word, as in an address.
      test = word(alone ? unquote(alone) : term.slice(not.length));
    }
    tests.push(not ? (row) => !test(row) : test);
  }
  return (row) => tests.every((test) => test(row));
}
