// The overview: the store's traffic, and how its models have done.

import { AXIS, chart, paint } from "./chart.js";
import { bar, card, element, faint, fill, table } from "./parts.js";
import { bytes, count, duration, measure, number } from "./words.js";

const AUC =
  "AUC is the chance that a positive example gets a higher risk than a negative one: 0.5 is a guess, and 1 is perfect.";
const CLASS_MEASURES =
  "Sensitivity is the share of a class that was found, and precision the share of its predictions that were right. " +
  "AUC is how well it is told from the rest: 0.5 is a guess, and 1 is perfect.";

function devices(view) {
  if (!view.workers || view.unmonitored_streams.length)
    return ["unknown", `of ${number(view.devices)}: a worker is missing`];
  return [number(view.devices_online), `of ${number(view.devices)}, with ${count(view.workers, "worker")}`];
}

function compression({ compression_ratio: ratio }) {
  if (!ratio) return ["–", "no frame yet"];
  return ratio >= 1 ? [`${number(ratio, 1)}x`, "smaller than CSV"] : [`${number(1 / ratio, 1)}x`, "larger than CSV"];
}

// Each figure, and the line under it.
const FIGURES = {
  "Devices online": devices,
  "Readings a second": (v) => [
    number(v.readings_per_second, v.readings_per_second % 1 && v.readings_per_second < 3 ? 1 : 0),
    "smoothed over a minute",
  ],
  Delay: (v) => [v.lag_seconds == null ? "–" : duration(v.lag_seconds), "from arriving to stored"],
  "Readings stored": (v) => [
    number(v.readings),
    v.unscored ? `${number(v.unscored)} unscored` : `${number(v.learned)} labels learned`,
  ],
  "Bytes received": (v) => [bytes(v.stored_bytes), `${count(v.quarantined, "message")} in quarantine`],
  Compression: compression,
};
const MODELS = {
  auc: "Served risk",
  batch_auc: "Batch model",
  online_auc: "Online learner",
  no_change_auc: "Baseline: last label again",
};

function figure(title, [value, under]) {
  const parts = [
    element("dt", {}, title),
    element("dd", { class: "value" }, value),
    element("dd", { class: "faint" }, ` ${under}`),
  ];
  return element("div", { class: "card" }, ...parts);
}

function groupCard(group) {
  const binary = group.positive != null;
  const own = (key) => (name) => number(group.by_class[name][key], 3);
  const scores = table(
    binary
      ? { Model: (key) => MODELS[key], AUC: (key) => bar(group[key], 3) }
      : { Class: (name) => name, Sensitivity: own("sensitivity"), Precision: own("precision"), AUC: own("auc") },
    { empty: "", key: (key) => key },
  );
  scores.update(binary ? Object.keys(MODELS) : group.classes);
  const rates = binary
    ? `, sensitivity ${number(group.sensitivity, 3)}, specificity ${number(group.specificity, 3)}`
    : "";
  const lines = [
    `The latest ${number(group.judged)} labelled predictions, each made before its label was learned: accuracy ${number(group.accuracy, 3)}${rates}.`,
  ];
  const episodes = group.episodes;
  if (episodes) {
    const [delay, rate] = [episodes.median_delay_seconds, episodes.false_alerts_per_subject_hour];
    lines.push(
      `Alerts caught ${number(episodes.caught)} of ${count(episodes.episodes, "episode")}${delay > 0 ? `, half of those within ${duration(delay)}` : ""}.`,
      `There were ${measure(rate && Number(rate.toPrecision(2)))} false alerts for each hour of a subject, and an alert was open for ${number(100 * episodes.share_under_alert)}% of predictions.`,
    );
  }
  const model = group.model_version ? `model version ${group.model_version}` : "no batch model yet";
  const title = `Stream ${group.stream}${group.synthetic ? " (synthetic)" : ""}, ${model}`;
  if (!group.judged) return card(title, faint("No prediction has been labelled yet, so there is nothing to measure."));
  return card(title, scores.node, ...[binary ? AUC : CLASS_MEASURES, ...lines].map((line) => faint(line)));
}

export function overview() {
  const [figures, groups] = [element("dl", { class: "figures" }), element("div", { class: "stack" })];
  const rate = chart("Readings a second over the last two minutes", {
    height: 220,
    cursor: { show: false },
    series: [{}, { stroke: paint("accent"), fill: paint("accent", "22"), width: 2, points: { show: false } }],
    scales: { x: { time: false }, y: { range: (_plot, _least, most) => [0, Math.max(most, 1) * 1.15] } },
    axes: [
      { ...AXIS, size: 34, space: 70 },
      { ...AXIS, size: 56 },
    ],
  });
  const traffic = card("Readings a second", rate.node, faint("Seconds before now."));
  return {
    title: "Overview",
    nodes: [figures, element("div", { class: "columns" }, groups, traffic)],
    update(view) {
      const start = card("No readings yet", faint("Start some devices: wearwire replay ward --broker URL"));
      fill(figures, ...Object.entries(FIGURES).map(([title, spell]) => figure(title, spell(view))));
      fill(groups, ...(view.cohorts.length ? view.cohorts.map(groupCard) : [start]));
      rate.plot.setData(view.history);
    },
  };
}
