// The view of one rollout.

import { blockValue } from "./data.js";
import { card, el, fields, link, notice } from "./dom.js";
import { excerpt } from "./format.js";
import { LONGEST_ID, badges, scoreText, statusText } from "./overview.js";
import { rolloutAddress } from "./rollouts.js";
import { runView } from "./run.js";

const MOST_SIBLINGS = 64;
const SHORT_TEXT = 80;
const OVERALL =
  "status score score_error rewards error image setup network artifacts workspace workspace_error";

/** @param {string} diff */
function diffView(diff) {
  const colours = new Map(Object.entries({ "+": "ok", "-": "bad", "@": "faint" }));
  const lines = el("pre", "diff", diff === "" && "Nothing changed.");
  // Neighbouring lines of one kind share an element, so that a long diff stays light.
  for (const [run] of diff.matchAll(/(?:\+[^\n]*\n)+|(?:-[^\n]*\n)+|[^\n]*\n/g)) {
    lines.append(el("span", colours.get(run.charAt(0)), run));
  }
  return el("div", "cards", card("Changes", lines));
}

/**
 * What an agent or the verifier did. Output such as a traceback gets the width of the page.
 * @param {string} title
 * @param {Record<string, unknown>} outcome
 */
function outcomeCard(title, outcome) {
  const element = card(title, fields(Object.entries(outcome)));
  const isLong = (/** @type {unknown} */ value) =>
    typeof value === "string" && (value.length > SHORT_TEXT || value.trim().includes("\n"));
  element.classList.toggle("wide", Object.values(outcome).some(isLong));
  return element;
}

/**
 * Links to every rollout of a task in one batch, each with its score.
 * @param {import("./rollouts.js").Batch} batch
 * @param {import("./rollouts.js").Rollout} shown
 */
function siblingsView(batch, shown) {
  const siblings = batch.rollouts.filter(({ id }) => id === shown.id).slice(0, MOST_SIBLINGS);
  const links = siblings.map((rollout) => {
    const { repeat, score, status } = rollout;
    const outcome = score === null ? [statusText(status)] : ["scored ", scoreText(score)];
    const element = link("", rolloutAddress(batch, rollout), `repeat ${repeat}, `, ...outcome);
    return Object.assign(element, { ariaCurrent: rollout === shown ? "page" : null });
  });
  return (
    links.length > 0 && el("nav", "siblings", el("span", "faint", `In ${batch.title}:`), ...links)
  );
}

/**
 * @param {import("./rollouts.js").Batch} batch
 * @param {import("./rollouts.js").Rollout} rollout
 */
function rolloutDetails({ prefix }, { row, events, task }) {
  const result = blockValue(`${prefix}result-${row}`);
  if (!result) {
    const advice = events && ` Run cohab report on ${events} in the batch's directory.`;
    const known = el("div", "cards", card("Task", fields(Object.entries(task?.[1] ?? {}))));
    return [notice("This page had no room for the details of this rollout.", advice), known];
  }
  const { agents, verifier } = result;
  const cards = [
    card("Task", fields(blockValue(`${prefix}task-${row}`) ?? [])),
    card("Result", fields(OVERALL.split(" ").map((name) => [name, result[name]]))),
    ...Object.entries(agents).map(([name, agent]) => outcomeCard(name, agent)),
    verifier && outcomeCard("Verifier", verifier),
  ];
  const diff = blockValue(`${prefix}diff-${row}`);
  return [
    el("div", "cards", ...cards),
    diff !== undefined && diffView(diff),
    events ? runView(`${prefix}log-${row}`) : notice("This rollout has no event log."),
  ];
}

/**
 * @param {import("./rollouts.js").Batch} batch
 * @param {import("./rollouts.js").Rollout} rollout
 * @param {import("./rollouts.js").Batch[]} batches All that the page holds.
 */
export function rolloutView(batch, rollout, batches) {
  const { id, repeat, status, score, marks, cause, events, damage } = rollout;
  const name = `Task ${excerpt(id, LONGEST_ID)}, repeat ${repeat}: `;
  const hasSiblings =
    batches.length > 1 || batch.rollouts.some((other) => other.id === id && other !== rollout);
  return el(
    "div",
    "",
    el(
      "h2",
      "",
      name,
      statusText(status),
      score !== null && ", scored ",
      scoreText(score),
      " ",
      badges(marks),
    ),
    cause && el("p", "cause bad", cause),
    ...(hasSiblings ? batches.map((batch) => siblingsView(batch, rollout)) : []),
    damage && notice(`The event log ${events} ${damage}.`),
    ...rolloutDetails(batch, rollout),
  );
}
