// The views of a batch: its table, and one rollout.

import { block, duration, el, fields, headline } from "./dom.js";
import { runView } from "./run.js";
import { table } from "./table.js";

/**
 * @typedef {object} Rollout
 * @property {number} row Its line among the results, from 0.
 * @property {string} id
 * @property {number} index
 * @property {number} repeat
 * @property {string} status
 * @property {number | null} score
 * @property {number | null} duration_ms
 * @property {string | null} events
 * @property {string | null} cause Why it is not ok, or has no score.
 */

/** @param {string} status */
function statusText(status) {
  return el("span", status === "ok" ? "ok" : "bad", status);
}

/** @param {Rollout[]} rollouts */
export function batchView(rollouts) {
  /** @type {import("./table.js").Column<Rollout>[]} */
  const columns = [
    { title: "Task", value: ({ id }) => id },
    { title: "Repeat", value: ({ repeat }) => repeat },
    { title: "Status", value: ({ status }) => status, show: ({ status }) => statusText(status) },
    { title: "Score", value: ({ score }) => score },
    {
      title: "Duration",
      value: ({ duration_ms }) => duration_ms,
      show: ({ duration_ms }) => duration_ms !== null && duration(duration_ms * 1e3),
    },
  ];
  if (rollouts.some(({ cause }) => cause)) columns.push({ title: "Cause", value: ({ cause }) => cause });
  const inOrder = rollouts.toSorted((a, b) => a.index - b.index || a.repeat - b.repeat);
  const open = (/** @type {Rollout} */ { row }) => void (location.hash = String(row));
  const [total] = block("total") ?? [];
  const [skipped = []] = block("skipped") ?? [];
  // A rollout in which the host failed has no result, so it counts in no share or mean.
  const recorded = rollouts.filter(({ status }) => status !== "infrastructure");
  const faults = rollouts.length - recorded.length;
  const unfinished = `This batch is unfinished: ${recorded.length} of ${total} rollouts are recorded.`;
  const again = `The host failed in ${faults} of the rollouts. They run again when the batch is resumed.`;
  return el(
    "div",
    "",
    total > recorded.length && el("p", "notice", unfinished),
    faults > 0 && el("p", "notice", again),
    batchHeadline(recorded),
    table("table", columns, inOrder, open),
    skipped.length > 0 && el("h2", "", "Skipped tasks"),
    skipped.length > 0 && el("div", "card padded", fields(skipped)),
  );
}

/** @param {Rollout[]} rollouts */
function batchHeadline(rollouts) {
  const counts = new Map([["ok", 0]]);
  for (const { status } of rollouts) counts.set(status, (counts.get(status) ?? 0) + 1);
  /** @type {[string, string | number, boolean?][]} */
  const figures = [["rollouts", rollouts.length]];
  for (const [status, count] of counts) {
    const share = ((100 * count) / Math.max(1, rollouts.length)).toFixed(1);
    figures.push([`${status} (${share}%)`, count, status !== "ok"]);
  }
  const scores = rollouts.flatMap(({ score }) => score ?? []);
  if (scores.length) {
    const mean = scores.reduce((total, score) => total + score) / scores.length;
    figures.push([`mean score, of ${scores.length}`, mean.toFixed(4)]);
  }
  return headline(figures);
}

/**
 * @param {string} title
 * @param {[string, unknown][]} entries
 */
function card(title, entries) {
  return el("div", "card padded", el("h3", "", title), fields(entries));
}

/** @param {string} diff */
function diffView(diff) {
  const colours = new Map(Object.entries({ "+": "ok", "-": "bad", "@": "faint" }));
  const lines = el("pre", "diff", diff === "" && "Nothing changed.");
  // Neighbouring lines of one kind share an element, so that a long diff stays light.
  for (const [run] of diff.matchAll(/(?:\+[^\n]*\n)+|(?:-[^\n]*\n)+|[^\n]*\n/g)) {
    lines.append(el("span", colours.get(run.charAt(0)), run));
  }
  return el("div", "cards", el("div", "card padded", el("h3", "", "Changes"), lines));
}

/** @param {Rollout} rollout */
export function rolloutView({ row, id, repeat, status, events }) {
  const back = Object.assign(el("a", "", "← All rollouts"), { href: "#all" });
  const heading = el("h2", "", `Task ${id}, repeat ${repeat}: `, statusText(status));
  const [result] = block(`result-${row}`) ?? [];
  if (!result) {
    const advice = `This page had no room for its details. Run cohab report on ${events}.`;
    return el("div", "", back, heading, el("p", "notice", advice));
  }
  const [task] = block(`task-${row}`) ?? [];
  const { agents, verifier } = result;
  const overall = "status score score_error rewards error image setup network artifacts workspace workspace_error";
  const cards = [
    card("Task", task ?? []),
    card("Result", overall.split(" ").map((name) => [name, result[name]])),
    ...Object.entries(agents).map(([name, agent]) => card(name, Object.entries(agent))),
    verifier && card("Verifier", Object.entries(verifier)),
  ];
  const [diff] = block(`diff-${row}`) ?? [];
  const changes = diff !== undefined && diffView(diff);
  return el("div", "", back, heading, el("div", "cards", ...cards), changes, runView(`log-${row}`));
}
