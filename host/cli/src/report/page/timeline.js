// Draws the lanes. Only what is in view becomes elements, so the size of the log hardly matters.

import { button, duration, el } from "./dom.js";

const LANE_HEIGHT = 30;
const LABEL_WIDTH = 200;
const MARGIN = 0.015;
const MAX_ARROWS = 300;
const SVG = "http://www.w3.org/2000/svg";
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
  denied: "refused",
});

export class Timeline {
  /** @type {Set<import("./lanes.js").Lane>} */
  folded = new Set();
  /** @type {{lane: import("./lanes.js").Lane, depth: number}[]} */
  rows = [];
  /** @type {import("./lanes.js").Mark | null} */
  chosen = null;
  from = 0;
  span = 1;
  width = 1;
  axis = el("div", "axis");
  lanes = el("div", "lanes");
  scroller = el("div", "scroller", this.lanes);

  /**
   * @param {import("./lanes.js").Run} run
   * @param {(mark: import("./lanes.js").Mark) => void} describe
   */
  constructor(run, describe) {
    this.run = run;
    this.describe = describe;
    const keys = LEGEND.map(([type, text]) => el("span", "key", el("i", `mark ${type}`), text));
    const controls = el(
      "div",
      "controls",
      button("", "Zoom in", () => this.zoom(0.5, 0.5)),
      button("", "Zoom out", () => this.zoom(2, 0.5)),
      button("", "Fit", () => this.zoom(Infinity, 0.5)),
      ...keys,
    );
    this.element = el("div", "", controls, el("div", "card", this.axis, this.scroller));
    this.listen();
    this.layOut();
    this.show(-Infinity, Infinity);
  }

  listen() {
    new ResizeObserver(() => this.draw()).observe(this.scroller);
    this.scroller.addEventListener("scroll", () => this.draw());
    this.scroller.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const left = this.axis.getBoundingClientRect().left;
      this.zoom(Math.exp(event.deltaY / 200), (event.clientX - left) / this.width);
    });
    this.scroller.addEventListener("pointermove", ({ buttons, movementX }) => {
      // A click that trembles must not redraw the mark from under the pointer.
      if (buttons !== 1 || Math.abs(movementX) < 2) return;
      this.show(this.from - (movementX / this.width) * this.span, this.span);
    });
  }

  /**
   * @param {number} factor
   * @param {number} anchor The share of the width that stays in place.
   */
  zoom(factor, anchor) {
    const span = Math.max(10, this.span * factor);
    this.show(this.from + (this.span - span) * anchor, span);
  }

  /**
   * @param {number} from
   * @param {number} span
   */
  show(from, span) {
    const margin = (this.run.end - this.run.start) * MARGIN;
    const [first, last] = [this.run.start - margin, this.run.end + margin];
    this.span = Math.min(span, last - first);
    this.from = Math.max(first, Math.min(from, last - this.span));
    this.draw();
  }

  /** @param {import("./lanes.js").Mark} mark */
  reveal(mark) {
    for (let above = mark.lane.parent; above; above = above.parent) this.folded.delete(above);
    this.layOut();
    const row = this.rows.findIndex(({ lane }) => lane === mark.lane);
    this.scroller.scrollTop = row * LANE_HEIGHT - this.scroller.clientHeight / 2;
    this.element.scrollIntoView({ block: "nearest" });
    this.chosen = mark;
    this.show(mark.start - this.span / 2, this.span);
  }

  layOut() {
    this.rows = [];
    const pending = this.run.roots.map((lane) => ({ lane, depth: 0 })).reverse();
    for (let row = pending.pop(); row; row = pending.pop()) {
      this.rows.push(row);
      const children = this.folded.has(row.lane) ? [] : row.lane.children.toReversed();
      for (const lane of children) pending.push({ lane, depth: row.depth + 1 });
    }
    this.lanes.style.height = `${this.rows.length * LANE_HEIGHT}px`;
  }

  /** @param {number} time */
  x(time) {
    return ((time - this.from) / this.span) * this.width;
  }

  draw() {
    if (!this.scroller.isConnected) return;
    this.width = Math.max(1, this.scroller.clientWidth - LABEL_WIDTH);
    const first = Math.floor(this.scroller.scrollTop / LANE_HEIGHT);
    const rows = this.rows.slice(first, first + Math.ceil(innerHeight / LANE_HEIGHT) + 1);
    const drawn = rows.map(({ lane, depth }, i) => {
      const element = el("div", "lane", this.label(lane, depth), this.track(lane));
      element.style.top = `${(first + i) * LANE_HEIGHT}px`;
      element.dataset.depth = String(depth);
      return element;
    });
    const lanes = rows.map(({ lane }) => lane);
    this.lanes.replaceChildren(...drawn, this.arrows(lanes, first * LANE_HEIGHT));
    this.drawAxis();
  }

  drawAxis() {
    const rough = this.span / (this.width / 110);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * ([1, 2, 5].find((factor) => power * factor >= rough) ?? 10);
    const first = Math.max(0, Math.ceil((this.from - this.run.start) / step));
    const ticks = Array.from({ length: Math.ceil(this.span / step) }, (_, i) => {
      const tick = el("span", "", duration((first + i) * step, step));
      tick.style.left = `${this.x(this.run.start + (first + i) * step)}px`;
      return tick;
    });
    this.axis.replaceChildren(...ticks);
  }

  /**
   * @param {import("./lanes.js").Lane} lane
   * @param {number} depth
   */
  label(lane, depth) {
    const sign = this.folded.has(lane) ? "▶" : "▼";
    const fold = button("fold", sign, () => {
      if (!this.folded.delete(lane)) this.folded.add(lane);
      this.layOut();
      this.draw();
    });
    const className = `name ${lane.isAgent ? "agent" : ""} ${lane.life?.isBad ? "bad" : ""}`;
    const name = button(className, lane.name, () => this.choose(lane.life ?? lane.marks[0]));
    const label = el("div", "label", lane.children.length ? fold : el("span", "fold"), name);
    label.style.paddingLeft = `${6 + Math.min(depth, 8) * 12}px`;
    return label;
  }

  /** @param {import("./lanes.js").Lane} lane */
  track(lane) {
    const track = el("div", "track");
    // Of the short marks that would cover each other, one is drawn until the reader zooms in.
    const taken = new Set();
    for (const mark of lane.marks) {
      const left = Math.max(-10, this.x(mark.start));
      const width = Math.min(this.width + 10, this.x(mark.end)) - left;
      const place = `${mark.type} ${mark.isBad} ${left >> 2} ${width >> 2}`;
      if (width < 0 || (taken.has(place) && mark !== this.chosen)) continue;
      taken.add(place);
      const states = { bad: mark.isBad, unended: mark.isUnended, chosen: mark === this.chosen };
      const isLabelled = width > 40 && ["model", "tool", "custom"].includes(mark.type);
      const text = isLabelled ? mark.title : "";
      const element = button(`mark ${mark.type}`, text, () => this.choose(mark));
      for (const [name, isOn] of Object.entries(states)) element.classList.toggle(name, !!isOn);
      element.title = mark.title;
      Object.assign(element.style, { left: `${left}px`, width: `${width}px` });
      track.append(element);
    }
    return track;
  }

  /**
   * A line for each message whose sender and agent are both in view.
   * @param {import("./lanes.js").Lane[]} lanes
   * @param {number} top
   */
  arrows(lanes, top) {
    const svg = document.createElementNS(SVG, "svg");
    const height = lanes.length * LANE_HEIGHT;
    svg.style.cssText = `top: ${top}px; width: ${this.width}px; height: ${height}px`;
    lanes.forEach((lane, row) => {
      for (const { to, start } of lane.marks) {
        const [target, x] = [to ? lanes.indexOf(to) : -1, this.x(start)];
        if (target < 0 || x < 0 || x > this.width || svg.children.length >= MAX_ARROWS) continue;
        const line = svg.appendChild(document.createElementNS(SVG, "line"));
        const [y1, y2] = [row, target].map((index) => (index + 0.5) * LANE_HEIGHT);
        for (const [name, value] of Object.entries({ x1: x, x2: x, y1, y2 })) {
          line.setAttribute(name, String(value));
        }
      }
    });
    return svg;
  }

  /** @param {import("./lanes.js").Mark | undefined} mark */
  choose(mark) {
    if (!mark) return;
    this.chosen = mark;
    this.describe(mark);
    this.draw();
  }
}
