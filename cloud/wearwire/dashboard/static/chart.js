// uPlot charts that follow the width of their box and the colour scheme.

import { element } from "./parts.js";

const charts = new Set();

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
// uPlot calls this at each drawing, so the colour is always the present scheme's.
export const paint =
  (name, opacity = "") =>
  () =>
    colour(name) + opacity;
export const AXIS = {
  stroke: paint("faint"),
  font: "11px system-ui, sans-serif",
  grid: { stroke: paint("line"), width: 1 },
  ticks: { show: false },
};

export function chart(description, options) {
  const node = element("div", { role: "img", "aria-label": description });
  const plot = new uPlot(
    { width: 300, legend: { show: false }, ...options },
    options.series.map(() => []),
    node,
  );
  const watcher = new ResizeObserver(
    () => node.clientWidth && plot.setSize({ width: node.clientWidth, height: options.height }),
  );
  const made = {
    node,
    plot,
    drop() {
      watcher.disconnect();
      plot.destroy();
      charts.delete(made);
    },
  };
  watcher.observe(node);
  charts.add(made);
  return made;
}

export const dropCharts = () => charts.forEach((made) => made.drop());

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () =>
  charts.forEach(({ plot }) => plot.redraw(false)),
);
