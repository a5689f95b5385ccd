import { alertTable } from "./lists.js";
import { card, chart, colour, element, faint } from "./parts.js";

const AXES = { clock: "time", seconds: "seconds", readings: "reading" };

function build(view) {
  const shared = { x: AXES[view.axis_kind], time: view.axis_kind === "clock" };
  const quiet = { points: { show: false }, spanGaps: true };
  const steps = { ...quiet, paths: uPlot.paths.stepped({ align: 1 }), spanGaps: false };
  const binary = view.positive != null;
  const lines = [{ ...quiet, label: binary ? "risk" : "probability", stroke: colour("accent"), width: 2 }];
  if (binary) {
    lines.push(
      { ...quiet, label: "alert threshold", stroke: colour("warn"), dash: [6, 4] },
      { ...steps, label: `labelled ${view.classes[view.positive]}`, width: 0, fill: `${colour("alarm")}30` },
    );
  }
  const risk = chart(binary ? "Risk over time" : "The predicted class's probability", lines, { ...shared, height: 210, y: { range: [0, 1] } });
  const plain = (label, more = {}) => [{ ...quiet, spanGaps: false, label, stroke: colour("ink"), ...more }];
  const ticks = { incrs: [1], values: (_plot, codes) => codes.map((code) => view.classes[code] ?? "") };
  const classes = [...plain("label", steps), ...plain("predicted", { ...steps, stroke: colour("accent") })];
  const labels = binary || !view.classes.length ? null : chart("Classes", classes, { ...shared, ticks });
  const heading = (name) => {
    const { unit, rate } = view.channels[name];
    const facts = [unit, rate && `${Number(rate.toPrecision(6))} Hz`].filter(Boolean);
    return facts.length ? `${name} (${facts.join(", ")})` : name;
  };
  const signals = view.signals.map(([name]) => chart(name, plain(name), { ...shared, height: 130 }));
  return {
    nodes: [
      card(binary ? "Risk and labels" : "Predicted class and its probability", risk.node, ...(labels ? [labels.node] : [])),
      element("div", { class: "columns" }, ...signals.map(({ node }, i) => card(heading(view.signals[i][0]), node))),
      ...(view.other_signals ? [faint(`${view.other_signals} more signals are in the CSV download.`)] : []),
    ],
    update({ axis, label, ...view }) {
      const ill = label.map((code) => (code == null ? null : Number(code === view.positive)));
      risk.update(binary ? [axis, view.risk, axis.map(() => view.threshold), ill] : [axis, view.probability]);
      labels?.update([axis, label, view.predicted]);
      signals.forEach((signal, i) => signal.update([axis, view.signals[i][1]]));
    },
  };
}

export function subject({ retitle, redraw }) {
  const alerts = alertTable();
  const charts = element("div", { class: "stack" });
  let drawn, shape;
  return {
    title: "Subject",
    nodes: [charts, card("Alerts", alerts.node)],
    update(view) {
      const now = JSON.stringify([view.axis_kind, view.classes, view.positive]);
      if (shape && shape !== now) return redraw();
      if (!drawn) {
        [drawn, shape] = [build(view), now];
        charts.append(...drawn.nodes);
        retitle(view.name);
      }
      drawn.update(view);
      alerts.update(view.alerts, view);
    },
  };
}
