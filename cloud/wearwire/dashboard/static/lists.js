// The pages that are tables: subjects, alerts and quarantine.

import { ago, badge, bar, bytes, card, element, number, table } from "./parts.js";

const subjectLink = (id, name) => (id ? element("a", { href: `#/subjects/${id}` }, name) : name);

export function subjects({ refilter }) {
  const list = table(
    {
      Subject: (row) => subjectLink(row.id, row.name),
      "Risk or class": (row) =>
        row.probability == null ? bar(row.risk, 2, row.alerting) : `${row.predicted}, probability ${number(row.probability, 2)}`,
      State: (row) => (row.alerting ? badge("alert", "alarm") : row.probability == null ? "no alert" : "–"),
      Readings: (row) => number(row.readings),
      "Last heard": (row, view) => ago(row.seen_at, view.now),
      Stream: (row) => row.stream,
    },
    { empty: "No subject to show. They appear with their first reading.", stacked: true },
  );
  const search = element("input", {
    type: "search",
    placeholder: "Find a subject",
    "aria-label": "Find a subject",
    oninput: () => refilter(`?name=${encodeURIComponent(search.value)}`),
  });
  return {
    title: "Subjects",
    nodes: [search, card("", list.node)],
    update: (view) => list.update(view.subjects, view),
  };
}

function acknowledgement(alert) {
  if (alert.acknowledged_at) return "acknowledged";
  const label = `Acknowledge alert ${alert.id} for ${alert.subject}`;
  async function onclick({ target }) {
    const sent = await fetch(`/api/alerts/${alert.id}/acknowledge`, { method: "POST" }).catch(() => null);
    target.textContent = sent?.ok ? "Acknowledged" : "Failed: try again";
  }
  return element("button", { "aria-label": label, onclick }, "Acknowledge");
}

export const alertTable = () =>
  table(
    {
      Subject: (row) => subjectLink(row.subject_id, row.subject),
      Alert: (row) => (row.kind === "offline" ? `${row.device} went silent` : `risk ${number(row.risk, 2)}`),
      "Weighed most": (row) => row.reasons?.join(", ") || "–",
      Raised: (row, view) => ago(row.raised_at, view.now),
      State: (row) => (row.ended_at ? "over" : badge("ongoing", "alarm")),
      Action: acknowledgement,
    },
    { empty: "No alert has been raised.", stacked: true },
  );

export function alerts() {
  const list = alertTable();
  return { title: "Alerts", nodes: [card("", list.node)], update: (view) => list.update(view.alerts, view) };
}

export function quarantine() {
  const list = table(
    {
      Topic: (row) => row.topic,
      Reason: (row) => row.reason,
      Size: (row) => bytes(row.size),
      Received: (row, view) => ago(row.received_at, view.now),
    },
    { empty: "No message has been turned down.", stacked: true },
  );
  return { title: "Quarantine", nodes: [card("", list.node)], update: (view) => list.update(view.messages, view) };
}
