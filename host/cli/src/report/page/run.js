// The view of one event log.

import { block, duration, el, fields, headline } from "./dom.js";
import { toRun } from "./lanes.js";
import { table } from "./table.js";
import { Timeline } from "./timeline.js";
import { toFiles } from "./writes.js";

const SHOWN_WRITES = 50;
const COMMON_FIELDS = new Set(["version", "sandbox", "seq", "time_us", "data"]);

/** @param {string} id The data block that holds the log. */
export function runView(id) {
  /** @type {import("./lanes.js").LogEvent[]} */
  const events = block(id) ?? [];
  if (!events.length) return el("p", "faint", "There are no events.");
  const run = toRun(events);
  const files = toFiles(run.marks);
  const hint = "Click a mark for its details. Drag to pan; scroll with Ctrl or ⌘ to zoom.";
  const details = Object.assign(el("aside", "card padded", el("span", "faint", hint)), {
    id: "details",
  });

  /** @param {import("./lanes.js").Mark} mark */
  function describe(mark) {
    const length = mark.end > mark.start ? duration(mark.end - mark.start) : null;
    const lasted = mark.isUnended ? "past the end of the log" : length;
    const timing = fields(Object.entries({ at: duration(mark.start - run.start), lasted }));
    details.replaceChildren(el("h3", "", mark.title), timing, ...mark.events.map(eventFields));
  }

  /** @param {import("./writes.js").WrittenFile} file */
  function describeFile({ path, writes }) {
    const shown = writes.slice(-SHOWN_WRITES).map(({ start, lane, title }) => {
      return /** @type {[string, string]} */ ([duration(start - run.start), `${lane.name}: ${title}`]);
    });
    const partial = writes.length > SHOWN_WRITES && `The last ${SHOWN_WRITES} of ${writes.length}:`;
    details.replaceChildren(el("h3", "", path), el("div", "faint", partial), fields(shown));
    timeline.reveal(writes[writes.length - 1]);
  }

  /** @param {import("./lanes.js").Mark} mark */
  function jumpTo(mark) {
    describe(mark);
    timeline.reveal(mark);
  }

  const timeline = new Timeline(run, describe);
  const decisions = run.marks.filter((mark) => mark.events[0].kind === "network");
  const lost = sum(events, (event) => (event.kind === "lost" ? event.count : 0));
  const [omitted] = block(`${id}-omitted`) ?? [];
  const isCutOff = block(`${id}-torn`) || run.marks.some((mark) => mark.lane.life?.isUnended);
  const sections = el(
    "div",
    "",
    timeline.element,
    files.length > 0 && el("section", "", el("h2", "", "Files"), filesTable(files, describeFile)),
    decisions.length > 0 &&
      el("section", "", el("h2", "", "Network"), networkTable(decisions, run.start, jumpTo)),
  );
  return el(
    "div",
    "",
    isCutOff && el("p", "notice", "This log was cut off, so it may not show how the run ended."),
    lost > 0 && el("p", "notice", `${lost} events were lost, as the log's writer fell behind.`),
    omitted > 0 && el("p", "notice", `The page has no room for ${omitted} of the guests' own events.`),
    runHeadline(run, files),
    el("div", "split", sections, details),
  );
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => unknown} amount
 */
function sum(items, amount) {
  return items.reduce((total, item) => total + (Number(amount(item)) || 0), 0);
}

/** @param {import("./lanes.js").LogEvent} event */
function eventFields(event) {
  const own = Object.entries(event).filter(([name]) => !COMMON_FIELDS.has(name));
  const isRecord = event.data?.constructor === Object;
  const data = Object.entries(isRecord ? event.data : { data: event.data });
  return fields([...own, ...data]);
}

/**
 * @param {import("./lanes.js").Run} run
 * @param {import("./writes.js").WrittenFile[]} files
 */
function runHeadline({ marks, start, end }, files) {
  const count = (/** @type {string} */ type) => sum(marks, (mark) => mark.type === type);
  const endedAs = (/** @type {string} */ status) =>
    sum(marks, ({ type, events }) => type === "life" && events[1]?.status === status);
  const tokens = sum(marks, ({ type, events: [{ data }] }) => {
    const counts = type === "model" ? [data?.prompt_tokens, data?.completion_tokens] : [];
    return sum(counts, (count) => typeof count === "number" && count);
  });
  /** @type {[string, number, boolean?][]} */
  const counts = [
    ["guests", count("life")],
    ["trapped", endedAs("trapped"), true],
    ["timed out", endedAs("timed-out"), true],
    ["infrastructure errors", endedAs("infrastructure"), true],
    ["messages", count("send")],
    ["model calls", count("model")],
    ["tokens", tokens],
    ["tool calls", count("tool")],
    ["files written", files.length],
    ["overlapping", sum(files, (file) => file.hasOverlap), true],
    ["refused", count("denied"), true],
  ];
  return headline([["duration", duration(end - start)], ...counts.filter(([, n]) => n > 0)]);
}

/**
 * @param {import("./writes.js").WrittenFile[]} files
 * @param {(file: import("./writes.js").WrittenFile) => void} open
 */
function filesTable(files, open) {
  /** @type {import("./table.js").Column<import("./writes.js").WrittenFile>[]} */
  const columns = [
    { title: "Path", value: (file) => file.path },
    { title: "Written by", value: (file) => [...file.periods.keys()].map((w) => w.name).join(", ") },
    { title: "Changes", value: (file) => file.writes.length },
    {
      title: "Overlap",
      value: (file) => (file.hasOverlap ? "overlap" : null),
      show: (file) => file.hasOverlap && el("b", "bad", "overlap"),
    },
  ];
  return table("files", columns, files, open);
}

/**
 * @param {import("./lanes.js").Mark[]} decisions
 * @param {number} origin
 * @param {(mark: import("./lanes.js").Mark) => void} open
 */
function networkTable(decisions, origin, open) {
  const verdict = (/** @type {string} */ type) => (type === "denied" ? "denied" : "allowed");
  /** @type {import("./table.js").Column<import("./lanes.js").Mark>[]} */
  const columns = [
    { title: "At", value: ({ start }) => start - origin, show: ({ start }) => duration(start - origin) },
    { title: "Guest", value: ({ lane }) => lane.name },
    { title: "Action", value: ({ events }) => events[0].action },
    { title: "Destination", value: ({ events }) => events[0].destination },
    {
      title: "Decision",
      value: ({ type }) => verdict(type),
      show: ({ type }) => el("span", type === "denied" ? "bad" : "ok", verdict(type)),
    },
  ];
  return table("network", columns, decisions, open);
}
