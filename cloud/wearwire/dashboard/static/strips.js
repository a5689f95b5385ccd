// A subject's risk, alerts, labels and signals, as strips on one axis.

import { AXIS, chart, colour } from "./chart.js";
import { layOut } from "./layout.js";
import { drawSpans } from "./painting.js";
import { element, fill } from "./parts.js";
import { elapsed, measure, moment, number } from "./words.js";

const STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800];
const HOURS = [1, 2, 3, 6, 12, 24, 48, 120, 240, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10].map((hours) => 3600 * hours);
const COUNTS = [...Array(13).keys()].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));
const CLOCK_TICKS = [
  [86400 * 365, "{YYYY}", null, null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, "{mm}:{ss}.{fff}", "\n{D} {MMM} {HH} h", null, "\n{D} {MMM}", null, null, null, 1],
];
const TICKS = {
  clock: { values: CLOCK_TICKS },
  seconds: {
    incrs: [...STEPS, ...HOURS],
    values: (_plot, ticks, _axis, _space, step) => ticks.map((at) => elapsed(at, step)),
  },
  readings: { incrs: COUNTS, values: (_plot, ticks) => ticks.map((at) => number(at)) },
};

// Devices often give a clock as a plain number of seconds since 1970.
export const axisOf = (view) =>
  view.axis_kind === "seconds" && view.end > 1e9 && view.end < 1e10 ? "clock" : view.axis_kind;

// `marked()` is a moment to point out on every strip, or null.
export function stripChart(marked) {
  const [node, cursor] = [element("div", { class: "strips" }), element("div", { class: "cursor", hidden: true })];
  let rows = [];
  let laid, axis, period, shown, pointed;

  function draw(plot, at) {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, 0, bbox.width, ctx.canvas.height);
    ctx.clip();
    for (const { spans, tone } of laid.shaded) drawSpans(plot, spans, `${colour(tone)}22`);
    if (marked() != null) drawSpans(plot, [[marked(), marked()]], `${colour("alarm")}88`);
    laid.strips[at - 1].draw(plot);
    ctx.restore();
  }

  // The first row is the axis, which stays in sight.
  function row({ title, height, range }, at) {
    const values = (_plot, ticks) => ticks.map((tick) => measure(tick));
    const made = chart(at ? `${title} over time` : "Time", {
      height,
      padding: [at ? 4 : 0, 22, at ? 4 : 0, 0],
      series: [{}, { paths: () => null, points: { show: false } }],
      cursor: { show: false },
      scales: {
        x: { time: axis === "clock", range: () => shown },
        y: { range: () => laid.strips[at - 1]?.range ?? [0, 1] },
      },
      axes: [
        {
          ...AXIS,
          ...TICKS[axis],
          space: 90,
          ...(at ? { size: 0, values: () => [] } : { size: height - 1, gap: 6, grid: { show: false } }),
        },
        { ...AXIS, size: 48, space: 24, gap: 2, ...(range ? { values } : { splits: () => [] }) },
      ],
      hooks: at ? { draw: [(plot) => draw(plot, at)] } : {},
    });
    const [value, note] = [element("strong"), element("span", { class: "faint" })];
    const heading = element("div", { class: "legend" }, at > 0 && element("h3", { title }, title), value, note);
    return {
      ...made,
      value,
      note,
      box: element("div", { class: at ? (range ? "strip" : "strip lanes") : "strip axis" }, heading, made.node),
    };
  }

  function point(at) {
    pointed = at;
    if (!laid) return;
    const [start, end] = shown;
    const area = rows[0].plot.over.getBoundingClientRect();
    cursor.hidden = at == null || at < start || at > end;
    cursor.style.left = `${area.left - node.getBoundingClientRect().left + (area.width * (at - start)) / (end - start)}px`;
    fill(
      rows[0].value,
      moment(axis, cursor.hidden ? end : at, cursor.hidden ? Math.max(1, period) : (end - start) / 100),
    );
    laid.strips.forEach((strip, index) => {
      fill(rows[index + 1].value, strip.read(cursor.hidden ? null : at));
      fill(rows[index + 1].note, strip.note?.(cursor.hidden ? null : at));
    });
  }

  function move(start, end) {
    shown = [start, end];
    for (const { plot } of rows) plot.setData([shown, [0, 1]]);
    point(pointed);
  }

  function update(view) {
    [laid, axis, period, shown] = [layOut(view), axisOf(view), view.period ?? 0, [view.start, view.end]];
    const wanted = [{ title: "", height: axis === "clock" ? 40 : 28 }, ...laid.strips];
    const shape = (at) => wanted[at] && `${axis} ${wanted[at].height} ${wanted[at].title}`;
    for (const old of rows.filter((old, at) => old.shape !== shape(at))) {
      old.drop();
      old.box.remove();
    }
    rows = wanted.map((strip, at) =>
      rows[at]?.shape === shape(at) ? rows[at] : { ...row(strip, at), shape: shape(at) },
    );
    [...rows.map(({ box }) => box), cursor].forEach(
      (box, at) => node.children[at] === box || node.insertBefore(box, node.children[at] ?? null),
    );
    move(view.start, view.end);
    return laid.absent;
  }

  // How far a place on the screen is from the start of the axis to its end.
  function fraction(clientX) {
    const { left, width } = rows[0].plot.over.getBoundingClientRect();
    return (clientX - left) / width;
  }
  return { node, update, move, point, fraction };
}
