// A model's conversation. A guest chooses this data, so any part may be missing or of any type.

import { el, paged } from "./dom.js";
import { duration, thousands } from "./format.js";

const PAGE_ITEMS = 100;

/** @param {string} what */
export function contentHint(what) {
  const [flag, setting] = ["--log-content", "log_content = true"].map((text) =>
    el("code", "", text),
  );
  const advice = [
    "Run with ",
    flag,
    " to record them, or set ",
    setting,
    " in a team's [sandbox].",
  ];
  return el("p", "hint faint", `This log has no ${what}. `, ...advice);
}

/** @param {unknown} value */
function asText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value) ?? "");
}

/**
 * @param {import("./lanes.js").LogEvent} item
 * @returns {any[]}
 */
function toolCallsOf({ data }) {
  return Array.isArray(data?.tool_calls) ? data.tool_calls : [];
}

/** @param {any} call */
function toolCallView(call) {
  return el("pre", "call", el("b", "", asText(call?.name)), " ", asText(call?.arguments));
}

/**
 * The call that a tool's item answers. Models use an id again, so it is the latest with that id.
 * @param {import("./lanes.js").LogEvent} item
 * @param {import("./lanes.js").LogEvent[]} transcript
 */
function callAnsweredBy(item, transcript) {
  if (item.data?.role !== "tool") return undefined;
  for (let i = transcript.indexOf(item) - 1; i >= 0; i--) {
    const call = toolCallsOf(transcript[i]).find((call) => call?.id === item.data.call_id);
    if (call) return call;
  }
  return undefined;
}

/**
 * @param {import("./lanes.js").LogEvent} item
 * @param {import("./lanes.js").LogEvent[]} transcript
 * @param {number} origin
 */
function itemView(item, transcript, origin) {
  const { data, omitted_bytes, time_us } = item;
  const tool = callAnsweredBy(item, transcript)?.name;
  const role = el("b", "", asText(data?.role ?? "item"), tool && `: ${asText(tool)}`);
  const heading = el("div", "", role, data?.ok === false && el("span", "bad", " failed"));
  heading.append(el("span", "faint", ` at ${duration(time_us - origin)}`));
  const omitted =
    omitted_bytes > 0 &&
    el("p", "faint", `Its ${thousands(omitted_bytes)} bytes were too many to log.`);
  const text = asText(data?.text ?? "");
  const view = el("div", "item", heading, omitted, text && el("pre", "", text));
  for (const call of toolCallsOf(item)) view.append(toolCallView(call));
  view.classList.toggle("said", data?.role === "assistant");
  return view;
}

/**
 * What a model said, or what a tool was given and returned.
 * @param {import("./lanes.js").Mark} mark
 * @param {number} origin
 */
export function callContent({ item, lane: { transcript } }, origin) {
  if (!transcript) return contentHint("transcripts");
  if (!item) return null;
  const call = callAnsweredBy(item, transcript);
  return el("div", "", call && toolCallView(call), itemView(item, transcript, origin));
}

/**
 * Each agent's conversation, which is drawn when it is opened.
 * @param {import("./lanes.js").Run} run
 */
export function transcriptsView({ lanes, marks, start }) {
  const speakers = lanes.filter((lane) => lane.transcript);
  if (!speakers.length)
    return marks.some(({ type }) => type === "model") && contentHint("transcripts");
  const list = el("div");
  const more = paged(list, speakers, PAGE_ITEMS, ({ name, transcript = [] }) => {
    const summary = el(
      "summary",
      "",
      el("b", "", name),
      el("span", "faint", ` ${thousands(transcript.length)} items`),
    );
    const [view, items] = [el("details", "card transcript", summary), el("div")];
    const fill = () =>
      view.append(
        items,
        paged(items, transcript, PAGE_ITEMS, (item) => itemView(item, transcript, start)),
      );
    view.addEventListener("toggle", fill, { once: true });
    view.open = speakers.length === 1;
    return view;
  });
  return el("div", "", list, more);
}
