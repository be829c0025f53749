// What the panel beside a timeline says of a mark or a file.

import { button, el, fields } from "./dom.js";
import { duration, excerpt, thousands } from "./format.js";
import { argumentsOf } from "./lanes.js";
import { callContent, contentHint } from "./transcript.js";

const SHOWN_WRITES = 50;
const SHOWN_PERIODS = 20;
const UNLISTED_FIELDS = new Set(["version", "sandbox", "seq", "time_us", "data", "args"]);

/** @param {import("./lanes.js").LogEvent} event */
function eventFields(event) {
  const own = Object.entries(event).filter(([name]) => !UNLISTED_FIELDS.has(name));
  const isDenial = event.kind === "network" && !event.allowed;
  const rule = own.find(([name]) => name === "rule");
  if (isDenial && rule) rule.splice(0, 2, "rule that would allow it", event.rule ?? "none would");
  const isRecord = event.data?.constructor === Object;
  return fields([...own, ...Object.entries(isRecord ? event.data : { data: event.data })]);
}

/**
 * What `--log-content` adds to a mark, beyond the fields of its events.
 * @param {import("./lanes.js").Mark} mark
 * @param {number} origin
 */
function contentOf(mark, origin) {
  const { type, events } = mark;
  if (type === "model" || type === "tool") return callContent(mark, origin);
  if (type === "life") return argumentsOf(mark.lane) === null && contentHint("arguments");
  const isMessage = type === "send" || type === "message";
  return (
    isMessage && events.every(({ text }) => text === undefined) && contentHint("texts of messages")
  );
}

/**
 * @param {import("./lanes.js").Mark} mark
 * @param {number} origin
 * @param {(mark: import("./lanes.js").Mark) => void} jumpTo
 * @returns {import("./dom.js").Child[]}
 */
export function markDetails(mark, origin, jumpTo) {
  const { lane, cause } = mark;
  const length = mark.end > mark.start ? duration(mark.end - mark.start) : null;
  const args = argumentsOf(lane);
  const facts = {
    command: args && `${lane.life?.events[0].program} ${args}`,
    agent: lane.author?.name,
    at: duration(mark.start - origin),
    lasted: mark.isUnended ? "past the end of the log" : length,
  };
  return [
    fields(Object.entries(facts)),
    cause &&
      el(
        "p",
        "",
        "While answering the ",
        button("plain", cause.title, () => jumpTo(cause)),
      ),
    contentOf(mark, origin),
    ...mark.events.map(eventFields),
  ];
}

/**
 * Each agent's time on a file, as bars on one scale.
 * @param {import("./writes.js").WrittenFile} file
 * @param {number} origin
 */
export function periodsView({ path, periods, hasOverlap }, origin) {
  const shown = periods
    .toSorted((a, b) => Number(b.overlaps) - Number(a.overlaps))
    .slice(0, SHOWN_PERIODS);
  const from = Math.min(...shown.map(({ start }) => start));
  const length = Math.max(1, ...shown.map(({ end }) => end - from));
  const bars = shown.map(({ author, start, end, overlaps }) => {
    const bar = el("i", overlaps ? "bad" : "");
    bar.style.cssText = `margin-left: ${(98 * (start - from)) / length}%; width: ${(98 * (end - start)) / length}%`;
    const [first, last] = [start, end].map((time) => duration(time - origin, length / 100));
    const times = el("span", "faint", start < end ? ` ${first} to ${last}` : ` at ${first}`);
    return el("div", "span", el("b", "", author.name), times, el("div", "bar", bar));
  });
  const rest = periods.length - shown.length;
  const caption = `${hasOverlap ? "Overlapping times" : "Each agent's time"} on ${excerpt(path, 200)}`;
  return el(
    "div",
    "spans",
    el("p", "", caption),
    ...bars,
    rest > 0 && el("p", "faint", `and ${thousands(rest)} more`),
  );
}

/**
 * @param {import("./writes.js").WrittenFile} file
 * @param {number} origin
 * @returns {import("./dom.js").Child[]}
 */
export function fileDetails(file, origin) {
  const { writes } = file;
  const shown = writes.slice(-SHOWN_WRITES).map(({ start, lane, title }) => {
    return /** @type {[string, string]} */ ([duration(start - origin), `${lane.name}: ${title}`]);
  });
  const partial =
    writes.length > SHOWN_WRITES && `The last ${SHOWN_WRITES} of ${thousands(writes.length)}:`;
  return [periodsView(file, origin), el("div", "faint", partial), fields(shown)];
}
