// The view of a batch: its summary, and the table of its rollouts.

import { blockValue } from "./data.js";
import { el, fields, notice } from "./dom.js";
import { numberIn } from "./filter.js";
import { duration, excerpt, rounded, thousands } from "./format.js";
import { MARKS, kindOfCause, meanScore, rolloutAddress, taskNames } from "./rollouts.js";
import { summaryView } from "./summary.js";
import { Table } from "./table.js";

export const LONGEST_ID = 120;
const STATUSES = ["ok", "failed", "trapped", "timed-out", "error", "infrastructure"];

/** @typedef {import("./rollouts.js").Rollout} Rollout */

/**
 * `ok` says only that nothing went wrong, whatever the score, so it has no colour.
 * @param {string} status
 */
export function statusText(status) {
  return el("span", status === "ok" ? "" : "bad", status);
}

/** @param {number | null} score */
export function scoreText(score) {
  return score !== null && el("span", score === 0 ? "bad" : "", rounded(score));
}

/** @param {string[]} marks */
export function badges(marks) {
  return el("span", "", ...marks.flatMap((mark, i) => [i > 0 && " ", el("span", "badge", mark)]));
}

/**
 * @param {import("./rollouts.js").Batch} batch
 * @returns {import("./table.js").Column<Rollout>[]}
 */
function rolloutColumns({ rollouts }) {
  /** @type {(import("./table.js").Column<Rollout> | false)[]} */
  const columns = [
    {
      title: "Task",
      value: ({ id }) => id,
      show: ({ id }) => excerpt(id, LONGEST_ID),
      wraps: true,
    },
    rollouts.some(({ repeat }) => repeat) && { title: "Repeat", value: ({ repeat }) => repeat },
    { title: "Status", value: ({ status }) => status, show: ({ status }) => statusText(status) },
    { title: "Score", value: ({ score }) => score, show: ({ score }) => scoreText(score) },
    {
      title: "Duration",
      value: ({ duration_ms }) => duration_ms,
      show: ({ duration_ms }) => duration_ms !== null && duration(duration_ms * 1e3),
    },
    rollouts.some(({ marks }) => marks.length) && {
      title: "Marks",
      value: ({ marks }) => marks,
      show: ({ marks }) => badges(marks),
    },
    rollouts.some(({ cause }) => cause) && {
      title: "Cause",
      value: ({ cause }) => cause ?? null,
      wraps: true,
    },
  ];
  return columns.filter((column) => column !== false);
}

/**
 * A status, a mark or a number means just that, and not any text that happens to hold it.
 * @param {string} word
 * @returns {((rollout: Rollout) => boolean) | null}
 */
function rolloutKeyword(word) {
  const number = numberIn(word);
  if (STATUSES.includes(word)) return ({ status }) => status === word;
  if (MARKS.has(word)) return ({ marks }) => marks.includes(word);
  return Number.isNaN(number) ? null : ({ id, score }) => score === number || id === word;
}

/** @param {import("./rollouts.js").Batch} batch */
function rolloutsTable(batch) {
  /** @type {Map<string, (rollout: Rollout) => import("./filter.js").Cell>} */
  const own = new Map();
  own.set("id", ({ id }) => id);
  own.set("repeat", ({ repeat }) => repeat);
  own.set("marks", ({ marks }) => marks);
  own.set("cause", ({ cause }) => (cause ? [cause, kindOfCause(cause)] : null));
  return new Table({
    id: "table",
    columns: rolloutColumns(batch),
    rows: batch.rollouts,
    href: (rollout) => rolloutAddress(batch, rollout),
    example: "ok score<0.5 denied FIELD=VALUE",
    names: new Map([
      ...own,
      ...taskNames(batch, [...own.keys(), "task", "status", "score", "duration"]),
    ]),
    keyword: rolloutKeyword,
    describe: (rollouts) => {
      const mean = meanScore(rollouts);
      return mean === null ? "" : `, with a mean score of ${rounded(mean)}`;
    },
  });
}

/**
 * Says what is missing from a batch's figures.
 * @param {import("./rollouts.js").Batch} batch
 */
export function batchNotices({ prefix, title, rollouts, recorded }) {
  const total = blockValue(`${prefix}total`);
  const faults = rollouts.length - recorded.length;
  const share = total > recorded.length && `${thousands(recorded.length)} of ${thousands(total)}`;
  return [
    share && notice(`The batch ${title} is unfinished: ${share} rollouts are recorded.`),
    faults > 0 &&
      notice(
        `The host failed in ${thousands(faults)} of the rollouts of ${title}. They run again when it is resumed.`,
      ),
  ];
}

/** @param {import("./rollouts.js").Batch} batch */
export function overviewView(batch) {
  const table = rolloutsTable(batch);
  const skipped = blockValue(`${batch.prefix}skipped`) ?? [];
  const cut =
    "The tasks are too large for the page, so a filter sees only the start of their longest fields.";
  const element = el(
    "div",
    "",
    ...batchNotices(batch),
    summaryView(batch),
    blockValue(`${batch.prefix}tasks-cut`) && notice(cut),
    table.element,
    skipped.length > 0 && el("h2", "", "Skipped tasks"),
    skipped.length > 0 && el("div", "card padded", fields(skipped)),
  );
  return { element, table };
}
