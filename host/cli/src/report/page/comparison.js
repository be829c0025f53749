// The view of two batches of the same tasks.

import { addressOf } from "./address.js";
import { VERDICTS, toChanges } from "./changes.js";
import { el, headline, link, notice } from "./dom.js";
import { excerpt, percent, rounded, thousands } from "./format.js";
import { LONGEST_ID, batchNotices } from "./overview.js";
import { grouped, rolloutAddress, taskNames } from "./rollouts.js";
import { Table } from "./table.js";

const VERDICT_TONES = new Map([
  ["better", "ok"],
  ["worse", "bad"],
]);

/** @typedef {import("./changes.js").Change} Change */

/** @param {string} filter */
function changesAddress(filter) {
  return addressOf({ compare: "", filter });
}

/** @param {number} difference */
function signed(difference) {
  return `${difference > 0 ? "+" : ""}${rounded(difference)}`;
}

/**
 * The rollout that best explains a task's outcome.
 * @param {import("./changes.js").Outcome} outcome
 */
function worstOf({ rollouts }) {
  const lowest = rollouts.reduce((a, b) =>
    (b.score ?? -Infinity) < (a.score ?? -Infinity) ? b : a,
  );
  return rollouts.find(({ cause }) => cause) ?? lowest;
}

/**
 * @param {string} title
 * @param {import("./rollouts.js").Batch} batch
 * @param {(change: Change) => import("./changes.js").Outcome | null} outcomeIn
 * @returns {import("./table.js").Column<Change>}
 */
function outcomeLinks(title, batch, outcomeIn) {
  const show = (/** @type {Change} */ change) => {
    const outcome = outcomeIn(change);
    if (!outcome) return el("span", "faint", "not run");
    const { rollouts, mean, ok } = outcome;
    const status =
      rollouts.length === 1
        ? rollouts[0].status
        : `${Math.round(ok * rollouts.length)} of ${rollouts.length} ok`;
    const text =
      mean === null
        ? ok < 1
          ? status
          : "ok, no score"
        : rounded(mean) + (ok < 1 ? `, ${status}` : "");
    return link("", rolloutAddress(batch, worstOf(outcome)), text);
  };
  return { title, value: (change) => outcomeIn(change)?.mean ?? null, show };
}

/**
 * The figures count only the tasks that both batches ran. The means count only those that both
 * scored, and each of them once. Otherwise a weak task that crashed would raise the mean.
 * @param {Change[]} changes
 */
function changesHeadline(changes) {
  const paired = changes.filter(({ verdict }) => verdict !== "unpaired");
  const scored = paired.filter(({ difference }) => difference !== null);
  const sides = [
    paired.flatMap(({ before }) => before?.rollouts ?? []),
    paired.flatMap(({ after }) => after?.rollouts ?? []),
  ];
  const shares = sides.map((rollouts) =>
    percent(rollouts.filter(({ status }) => status === "ok").length, rollouts.length),
  );
  /** @type {import("./dom.js").Figure[]} */
  const figures = [
    { label: "tasks in both", value: paired.length, href: changesAddress("-unpaired") },
  ];
  if (scored.length > 0) {
    const totals = [
      scored.reduce((sum, { before }) => sum + (before?.mean ?? 0), 0),
      scored.reduce((sum, { after }) => sum + (after?.mean ?? 0), 0),
    ];
    const means = totals.map((total) => (total / scored.length).toFixed(4));
    const tasks = `${thousands(scored.length)} ${scored.length === 1 ? "task" : "tasks"}`;
    const label = `mean score${scored.length < paired.length ? ` of ${tasks} scored in both` : ""}`;
    figures.push({ label, value: means.join(" → ") });
  }
  figures.push({ label: "ok", value: shares.join(" → ") });
  const byVerdict = grouped(changes, ({ verdict }) => verdict);
  for (const verdict of VERDICTS) {
    const value = byVerdict.get(verdict)?.length ?? 0;
    const label = verdict === "unpaired" ? "in only one batch" : verdict;
    const tone = value ? VERDICT_TONES.get(verdict) : "";
    if (value || verdict !== "unpaired")
      figures.push({ label, value, tone, href: changesAddress(verdict) });
  }
  return headline(figures);
}

/**
 * @param {import("./rollouts.js").Batch} earlier
 * @param {import("./rollouts.js").Batch} later
 */
export function comparisonView(earlier, later) {
  const changes = toChanges(earlier, later);
  /** @type {import("./table.js").Column<Change>[]} */
  const columns = [
    {
      title: "Task",
      value: ({ id }) => id,
      show: ({ id }) => excerpt(id, LONGEST_ID),
      wraps: true,
    },
    {
      title: "Change",
      value: ({ verdict, isEdited }) => (isEdited ? [verdict, "edited"] : [verdict]),
      show: ({ verdict, isEdited }) =>
        el(
          "span",
          VERDICT_TONES.get(verdict),
          verdict,
          isEdited && " ",
          isEdited && el("span", "badge", "edited"),
        ),
    },
    outcomeLinks("Before", earlier, ({ before }) => before),
    outcomeLinks("After", later, ({ after }) => after),
    {
      title: "Difference",
      value: ({ difference }) => difference,
      show: ({ difference }) => difference !== null && signed(difference),
    },
    {
      title: "Cause of failure after",
      name: "cause",
      value: ({ after }) => (after && worstOf(after).cause) ?? null,
      wraps: true,
    },
  ];
  /** @type {Map<string, (change: Change) => import("./filter.js").Cell>} */
  const names = new Map(
    taskNames(later, ["task", "change", "before", "after", "difference", "cause"]),
  );
  const table = new Table({
    id: "table",
    columns,
    rows: changes,
    href: ({ before, after }) => {
      return after
        ? rolloutAddress(later, worstOf(after))
        : before
          ? rolloutAddress(earlier, worstOf(before))
          : "#";
    },
    example: "worse before=1 FIELD=VALUE",
    names: names.set("id", ({ id }) => id),
    keyword: (word) => (VERDICTS.includes(word) ? ({ verdict }) => verdict === word : null),
  });
  const edited = changes.filter(({ isEdited }) => isEdited).length;
  const editedTasks = link(
    "",
    changesAddress("change=edited"),
    `${thousands(edited)} of the tasks`,
  );
  const element = el(
    "div",
    "",
    ...batchNotices(earlier),
    ...batchNotices(later),
    edited > 0 && notice("The two batches give different fields to ", editedTasks, "."),
    changesHeadline(changes),
    table.element,
  );
  return { element, table };
}
