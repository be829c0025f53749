// The stretch of time that a timeline shows, and the labels along its top.

import { el } from "./dom.js";
import { duration, roundStep } from "./format.js";

const MARGIN = 0.015;
const TICK_WIDTH = 100;
const SHORTEST_SPAN = 10;

export class Axis {
  element = el("div", "axis");
  from = 0;
  span = 1;
  width = 1;

  /** @param {{start: number, end: number}} run */
  constructor({ start, end }) {
    this.start = start;
    this.length = end - start;
    this.show(-Infinity, Infinity);
  }

  /**
   * Times here count from the run's start: since 1970 they are too large to move by a fraction.
   * @param {number} from
   * @param {number} span
   */
  show(from, span) {
    const margin = this.length * MARGIN;
    this.span = Math.min(span, this.length + 2 * margin);
    this.from = Math.max(-margin, Math.min(from, this.length + margin - this.span));
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.show(this.from + (pixels / this.width) * this.span, this.span);
  }

  /**
   * @param {number} factor
   * @param {number} x The place that stays still.
   */
  zoom(factor, x) {
    const span = Math.min(
      Math.max(SHORTEST_SPAN, this.span * factor),
      this.length * (1 + 2 * MARGIN),
    );
    this.show(this.from + ((this.span - span) * x) / this.width, span);
  }

  /** @param {number} time */
  centre(time) {
    this.show(time - this.start - this.span / 2, this.span);
  }

  /** @param {number} time */
  x(time) {
    return ((time - this.start - this.from) / this.span) * this.width;
  }

  /**
   * The middle of the part of a mark that is in view, or of all of it if none is.
   * @param {{start: number, end: number}} mark
   */
  middleOf({ start, end }) {
    const from = Math.max(start, this.start + this.from);
    const to = Math.min(end, this.start + this.from + this.span);
    return from <= to ? (from + to) / 2 : (start + end) / 2;
  }

  /** @param {{start: number, end: number}} mark */
  shows({ start, end }) {
    return this.x(end) >= 0 && this.x(start) <= this.width;
  }

  draw() {
    const step = roundStep(this.span / (this.width / TICK_WIDTH));
    const first = Math.max(0, Math.ceil(this.from / step));
    const ticks = Array.from({ length: Math.ceil(this.span / step) }, (_, i) => {
      const time = (first + i) * step;
      const tick = el("span", "", duration(time, step));
      tick.style.left = `${((time - this.from) / this.span) * this.width}px`;
      return tick;
    });
    this.element.replaceChildren(...ticks);
    const clipped = ticks.filter((tick) => tick.offsetLeft + tick.offsetWidth >= this.width);
    for (const tick of clipped) tick.remove();
  }
}
