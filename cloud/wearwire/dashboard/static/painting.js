// Draws tracks on a strip's canvas. uPlot gives the scales and the axes.

import { colour } from "./chart.js";
import { segments } from "./tracks.js";

export const LANE_PIXELS = 20;
const across = (plot, at) => plot.valToPos(at, "x", true);

// A bin is drawn from its lowest value to its highest. Values that stand apart also get a dot.
export function drawLine(plot, time, track, { stroke, thickness = 1.3, dash = [] }) {
  const [{ ctx }, scale] = [plot, uPlot.pxRatio];
  const up = (value) => plot.valToPos(value, "y", true);
  const stretches = segments(time, track, track.limit);
  const sparse = !dash.length && stretches.flat().length < plot.bbox.width / scale / 14;
  const [line, dots, band] = [new Path2D(), new Path2D(), new Path2D()];
  for (const own of stretches) {
    const edge = (values) => own.map((at) => [across(plot, time[at]), up(values[at])]);
    const [low, high] = [edge(track.low), edge(track.high ?? track.low)];
    line.moveTo(...low[0]);
    band.moveTo(...low[0]);
    low.forEach((point, at) => [point, high[at]].forEach((end) => line.lineTo(...end)));
    if (track.high) for (const point of [...low, ...high.toReversed()]) band.lineTo(...point);
    for (const [x, y] of sparse || own.length === 1 ? high : []) {
      dots.moveTo(x, y);
      dots.arc(x, y, (sparse ? 2.4 : 1.3) * scale, 0, 7);
    }
  }
  Object.assign(ctx, {
    strokeStyle: colour(stroke),
    fillStyle: colour(stroke),
    lineWidth: (track.high ? 1 : thickness) * scale,
    lineJoin: "round",
  });
  ctx.setLineDash(dash.map((length) => length * scale));
  ctx.stroke(line);
  ctx.fill(dots);
  ctx.globalAlpha = 0.35;
  ctx.fill(band);
  ctx.globalAlpha = 1;
}

// Fills each [start, end], however short, over some of the strip's height.
export function drawSpans(plot, spans, fill, top = plot.bbox.top, height = plot.bbox.height) {
  const [area, least] = [new Path2D(), 2 * uPlot.pxRatio];
  for (const [start, end] of spans) {
    const [left, right] = [start, end].map((at) => Math.max(-least, Math.min(across(plot, at), plot.ctx.canvas.width)));
    area.rect(Math.floor(left), top, Math.max(Math.ceil(right) - Math.floor(left), least), height);
  }
  plot.ctx.fillStyle = fill;
  plot.ctx.fill(area);
}

// One row for each lane, which has a `name`, a `tone` and its `spans`.
export function drawLanes(plot, lanes) {
  const [{ ctx, bbox }, scale] = [plot, uPlot.pxRatio];
  lanes.forEach(({ name, tone, spans }, at) => {
    const top = bbox.top + at * LANE_PIXELS * scale;
    drawSpans(
      plot,
      spans,
      `${colour(tone)}${tone === "faint" ? "55" : "bb"}`,
      top + 3 * scale,
      (LANE_PIXELS - 6) * scale,
    );
    Object.assign(ctx, { font: `${11 * scale}px system-ui, sans-serif`, textAlign: "left", textBaseline: "middle" });
    ctx.fillStyle = `${colour("card")}b0`;
    ctx.fillRect(bbox.left, top + 3 * scale, ctx.measureText(name).width + 8 * scale, (LANE_PIXELS - 6) * scale);
    ctx.fillStyle = colour("ink");
    ctx.fillText(name, bbox.left + 4 * scale, top + (LANE_PIXELS / 2) * scale);
  });
}
