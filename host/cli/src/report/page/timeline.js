// Draws the lanes. Only what is in view becomes elements, so the size of the log hardly matters.

import { Axis } from "./axis.js";
import { button, el, visible } from "./dom.js";
import { excerpt } from "./format.js";
import { listenForGestures } from "./gestures.js";
import { argumentsOf } from "./lanes.js";
import { LANE_HEIGHT, drawArrows, drawTrack, passingButton, placeOnAxis } from "./track.js";

/** Browsers cannot lay out an element that is much taller. Beyond it, scrolling goes faster. */
const TALLEST = 8e6;
const LEGEND = Object.entries({
  life: "alive",
  message: "answering",
  model: "model call",
  tool: "tool call",
  wait: "waiting for the gate",
  send: "message",
  file: "write",
  overlap: "overlapping write",
  network: "network",
  http: "HTTP request",
  denied: "refused",
});
const KEYS = [
  ["↑ ↓", "lane"],
  [", .", "mark"],
  ["← →", "pan"],
  ["+ −", "zoom"],
  ["0", "fit"],
  ["Enter", "fold"],
  ["Esc", "close details"],
];

export class Timeline {
  /** @type {Set<import("./lanes.js").Lane>} */
  folded = new Set();
  /** @type {{lane: import("./lanes.js").Lane, depth: number}[]} */
  rows = [];
  /** The lane that the keys act on. */
  row = -1;
  /** @type {import("./lanes.js").Mark | null} */
  chosen = null;
  /** The agents' times on the chosen file. @type {import("./writes.js").Period[]} */
  periods = [];
  frame = 0;
  lanes = el("div", "lanes");
  // The one stop for Tab. It holds the focus, as everything in it is replaced by each redraw.
  scroller = Object.assign(el("div", "scroller", this.lanes), {
    tabIndex: 0,
    role: "application",
    ariaLabel: `Timeline. ${KEYS.map((key) => key.join(": ")).join("; ")}`,
  });

  /**
   * @param {import("./lanes.js").Run} run
   * @param {(mark: import("./lanes.js").Mark | null) => void} describe
   */
  constructor(run, describe) {
    this.run = run;
    this.describe = describe;
    this.axis = new Axis(run);
    const types = new Set();
    for (const { type } of run.marks) types.add(type);
    const legend = LEGEND.filter(([type]) => types.has(type));
    const controls = el(
      "div",
      "controls",
      button("", "Zoom in", () => this.zoom(0.5)),
      button("", "Zoom out", () => this.zoom(2)),
      button("", "Fit", () => this.zoom(Infinity)),
      ...legend.map(([type, text]) => el("span", "key", el("i", `mark ${type}`), text)),
    );
    const chart = el("div", "card", this.axis.element, this.scroller);
    const keys = KEYS.map(([names, action]) =>
      el("span", "key", ...names.split(" ").map((name) => el("kbd", "", name)), action),
    );
    this.element = el("div", "timeline", controls, chart, el("div", "controls keys", ...keys));
    this.element.classList.toggle("has-arguments", run.hasArguments);
    this.listen();
    this.layOut();
  }

  listen() {
    const { axis, scroller } = this;
    new ResizeObserver(() => this.draw()).observe(scroller);
    scroller.addEventListener("scroll", () => this.drawSoon());
    scroller.addEventListener("focusin", () => scroller.focus({ preventScroll: true }));
    scroller.addEventListener("keydown", (event) => {
      const action = !event.ctrlKey && !event.metaKey && !event.altKey && this.actionOf(event.key);
      if (!action) return;
      event.preventDefault();
      action();
      this.draw();
    });
    const pan = (/** @type {number} */ pixels) => {
      axis.pan(pixels);
      this.drawSoon();
    };
    listenForGestures(this.lanes, pan, (factor, clientX) => {
      axis.zoom(factor, clientX - axis.element.getBoundingClientRect().left);
      this.drawSoon();
    });
  }

  /** @param {string} key */
  actionOf(key) {
    const page = Math.max(1, Math.floor(this.scroller.clientHeight / LANE_HEIGHT) - 1);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => this.axis.pan(-this.axis.width / 8),
      ArrowRight: () => this.axis.pan(this.axis.width / 8),
      ArrowUp: () => this.chooseRow(this.row - 1),
      ArrowDown: () => this.chooseRow(this.row + 1),
      PageUp: () => this.chooseRow(this.row - page),
      PageDown: () => this.chooseRow(this.row + page),
      Home: () => this.chooseRow(0),
      End: () => this.chooseRow(Infinity),
      ",": () => this.chooseNext(-1),
      ".": () => this.chooseNext(1),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => this.zoom(Infinity),
      Enter: () => this.row >= 0 && this.fold(this.rows[this.row].lane),
      Escape: () => this.choose(null),
    };
    return actions[key];
  }

  /**
   * Zooms on the chosen mark, or else on the middle.
   * @param {number} factor
   */
  zoom(factor) {
    const time = this.chosen && this.axis.middleOf(this.chosen);
    this.axis.zoom(factor, this.axis.width / 2);
    if (time !== null) this.axis.centre(time);
    this.draw();
  }

  /** @param {import("./lanes.js").Mark | null} mark */
  choose(mark) {
    this.chosen = mark;
    this.periods = [];
    if (mark) this.row = this.rowOf(mark.lane);
    this.describe(mark);
    this.draw();
    // In a narrow window the details cover the foot of the page, where the lane may be.
    if (mark) this.showRow();
  }

  /** @param {number} row */
  chooseRow(row) {
    const last = this.rows.length - 1;
    if (last < 0) return;
    this.row = Math.max(0, Math.min(row, last));
    const { life, marks } = this.rows[this.row].lane;
    this.choose(life ?? marks[0] ?? null);
    this.showRow();
  }

  /** @param {number} step */
  chooseNext(step) {
    if (!this.chosen) return this.chooseRow(this.row);
    const { marks } = this.chosen.lane;
    const next = marks[marks.indexOf(this.chosen) + step];
    if (next) this.reveal(next);
  }

  /**
   * Chooses a mark that may be folded away or out of view.
   * @param {import("./lanes.js").Mark} mark
   */
  reveal(mark) {
    const folds = this.folded.size;
    for (let above = mark.lane.parent; above; above = above.parent) this.folded.delete(above);
    if (this.folded.size < folds) this.layOut();
    if (!this.axis.shows(mark)) this.axis.centre(this.axis.middleOf(mark));
    this.choose(mark);
  }

  /** @param {import("./lanes.js").Lane} lane */
  fold(lane) {
    if (!this.folded.delete(lane)) this.folded.add(lane);
    this.layOut();
    this.row = this.rowOf(lane);
    this.draw();
  }

  /** @param {import("./lanes.js").Lane} lane */
  rowOf(lane) {
    return this.rows.findIndex((row) => row.lane === lane);
  }

  layOut() {
    this.rows = [];
    const pending = this.run.roots.map((lane) => ({ lane, depth: 0 })).reverse();
    for (let row = pending.pop(); row; row = pending.pop()) {
      this.rows.push(row);
      const children = this.folded.has(row.lane) ? [] : row.lane.children.toReversed();
      for (const lane of children) pending.push({ lane, depth: row.depth + 1 });
    }
    this.lanes.style.height = `${Math.min(TALLEST, this.rows.length * LANE_HEIGHT)}px`;
  }

  /** How many pixels of lanes pass for each one scrolled. */
  scrollRatio() {
    const [height, view] = [this.rows.length * LANE_HEIGHT, this.scroller.clientHeight];
    return height > TALLEST ? (height - view) / (TALLEST - view) : 1;
  }

  /** Scrolls the current lane into view, in the timeline and in the window. */
  showRow() {
    const { scroller } = this;
    const [top, ratio] = [this.row * LANE_HEIGHT, this.scrollRatio()];
    const least = Math.ceil((top + LANE_HEIGHT - scroller.clientHeight) / ratio);
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), Math.floor(top / ratio));
    this.draw();
    this.lanes.querySelector(".current")?.scrollIntoView({ block: "nearest" });
  }

  drawSoon() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { axis, scroller } = this;
    cancelAnimationFrame(this.frame);
    this.frame = 0;
    if (!scroller.isConnected) return;
    axis.width = Math.max(1, scroller.clientWidth - axis.element.offsetLeft);
    const passed = scroller.scrollTop * this.scrollRatio();
    const first = Math.max(0, Math.floor(passed / LANE_HEIGHT));
    const top = scroller.scrollTop - passed + first * LANE_HEIGHT;
    const rows = this.rows.slice(first, first + Math.ceil(scroller.clientHeight / LANE_HEIGHT) + 1);
    const drawn = rows.map(({ lane, depth }, i) => {
      const track = drawTrack(lane, axis, this.chosen, (mark) => this.choose(mark));
      const period = this.periods.find(({ author }) => author === lane);
      if (period && axis.shows(period))
        track.append(placeOnAxis(el("div", "period"), period, axis));
      const element = el(
        "div",
        first + i === this.row ? "lane current" : "lane",
        this.label(lane, depth),
        track,
      );
      element.style.top = `${top + i * LANE_HEIGHT}px`;
      element.dataset.depth = String(depth);
      return element;
    });
    const lanes = rows.map(({ lane }) => lane);
    this.lanes.replaceChildren(...drawn, drawArrows(lanes, axis, top));
    axis.draw();
  }

  /**
   * @param {import("./lanes.js").Lane} lane
   * @param {number} depth
   */
  label(lane, depth) {
    const sign = this.folded.has(lane) ? "▶" : "▼";
    const fold = lane.children.length
      ? passingButton("fold", sign, () => this.fold(lane))
      : el("span", "fold");
    const className = `name ${lane.isAgent ? "agent" : ""} ${lane.life?.isBad ? "bad" : ""}`;
    const choose = () => this.chooseRow(this.rowOf(lane));
    const args = excerpt(argumentsOf(lane) ?? "", 200);
    const name = passingButton(className, lane.name, choose);
    const label = el("div", "label", fold, name, args && passingButton("args", args, choose));
    label.title = visible(`${lane.name} ${args}`);
    label.style.paddingLeft = `${6 + Math.min(depth, 6) * 10}px`;
    return label;
  }
}
