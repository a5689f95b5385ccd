import { bar, bytes, card, chart, colour, element, faint, number, table } from "./parts.js";

// Each tile's figure, and the line under it.
const TILES = {
  "Devices online": (v) => [number(v.devices_online), `of ${number(v.devices)}`],
  "Readings a second": (v) => [number(v.readings_per_second), `${number(v.workers)} worker${v.workers === 1 ? "" : "s"}`],
  Lag: (v) => [v.lag_seconds == null ? "–" : `${number(v.lag_seconds * 1000)} ms`, "arrival to commit"],
  "Readings stored": (v) => [number(v.readings), v.unscored ? `${number(v.unscored)} fit no model` : `${number(v.learned)} learned`],
  "Bytes received": (v) => [bytes(v.stored_bytes), `${number(v.quarantined)} in quarantine`],
  Compression: (v) => [v.compression_ratio ? `${number(v.compression_ratio, 1)}×` : "–", "CSV over the latest frames"],
};
const MODELS = {
  auc: "Served risk",
  batch_auc: "Batch model",
  online_auc: "Online learner",
  no_change_auc: "Baseline: last label again",
};

function tile(title) {
  const [value, under] = [element("dd", { class: "value" }), element("dd", { class: "faint" })];
  return {
    node: element("div", { class: "card" }, element("dt", {}, title), value, under),
    update: (view) => ([value.textContent, under.textContent] = TILES[title](view)),
  };
}

function groupCard(group) {
  const binary = group.positive != null;
  const own = (measure) => (name) => number(group.by_class[name][measure], 3);
  const scores = table(
    binary
      ? { Model: (key) => MODELS[key], AUC: (key) => bar(group[key], 3) }
      : { Class: (name) => name, Sensitivity: own("sensitivity"), Precision: own("precision"), AUC: own("auc") },
    { empty: "", key: (key) => key },
  );
  scores.update(binary ? Object.keys(MODELS) : group.classes);
  const rates = binary ? `, sensitivity ${number(group.sensitivity, 3)}, specificity ${number(group.specificity, 3)}` : "";
  const lines = [
    group.judged
      ? `The latest ${number(group.judged)} labelled predictions, each made before its label was learned: accuracy ${number(group.accuracy, 3)}${rates}.`
      : "No prediction has been labelled yet.",
  ];
  const episodes = group.episodes;
  if (episodes) {
    lines.push(
      `Alerts caught ${episodes.caught} of ${episodes.episodes} episodes, after a median of ${number(episodes.median_delay_seconds, 1)} s, with ${number(episodes.false_alerts_per_subject_hour, 1)} false alerts a subject-hour. An alert was open for ${number(100 * episodes.share_under_alert)}% of predictions.`,
    );
  }
  const model = group.model_version ? `model version ${group.model_version}` : "no batch model yet";
  const title = `Stream ${group.stream}${group.synthetic ? " (synthetic)" : ""}, ${model}`;
  return card(title, scores.node, ...lines.map(faint));
}

export function overview() {
  const tiles = Object.keys(TILES).map(tile);
  const line = { label: "readings a second", stroke: colour("accent"), fill: `${colour("accent")}22`, width: 2, points: { show: false } };
  const rate = chart("Readings a second over the last two minutes", [line], {
    height: 220,
    y: { range: (_plot, _least, most) => [0, Math.max(most, 1) * 1.15] },
  });
  const traffic = card("Readings a second", rate.node, faint("Seconds before now."));
  const columns = element("div", { class: "columns" }, traffic);
  const start = card("No readings yet", faint("Start some devices: wearwire replay ward --broker URL"));
  return {
    title: "Overview",
    nodes: [element("dl", { class: "tiles" }, ...tiles.map(({ node }) => node)), columns],
    update(view) {
      tiles.forEach(({ update }) => update(view));
      rate.update(view.history);
      while (traffic.nextSibling) traffic.nextSibling.remove();
      columns.append(...(view.cohorts.length ? view.cohorts.map(groupCard) : [start]));
    },
  };
}
