// Independent rows, as a list of cases.

import { choice, pager } from "./controls.js";
import { badge, bar, card, element, faint, table, toolbar } from "./parts.js";
import { ago, count, measure, number } from "./words.js";

const SHOWN_VALUES = 3;
const spell = (values) => values.map(({ name, value, unit }) => `${name}\u00a0${measure(value, unit)}`).join(" · ");

function inputs({ values, reasons }) {
  const first = reasons?.length ? reasons.join("; ") : spell(values.slice(0, SHOWN_VALUES));
  if (values.length <= SHOWN_VALUES && !reasons?.length) return first;
  return element(
    "details",
    {},
    element("summary", {}, first),
    faint(`${count(values.length, "input")}: ${spell(values)}`),
  );
}

const caseTable = (score) =>
  table(
    {
      Case: (row) => element("div", { class: "whole" }, `Case ${number(row.number)}`, faint(row.device)),
      Predicted: (row) =>
        element("span", { class: "pick" }, row.predicted ?? "unscored", row.alert != null && badge("alert", "alarm")),
      [score]: (row) => bar(row.risk ?? row.probability, 3, row.alert != null),
      Label: (row) =>
        element("span", { class: "pick" }, row.label ?? "–", row.agrees === false && badge("differs", "warn")),
      Inputs: inputs,
      Received: (row, view) => element("span", { class: "whole" }, ago(row.received_at, view.now)),
    },
    {
      empty: "No case to show.",
      key: (row) => `${row.frame_id}/${row.row}`,
      tone: (row) => (row.alert == null ? null : "alarm"),
    },
  );

export function cases(page) {
  const [ofRisks, ofClasses, holder] = [caseTable("Risk"), caseTable("Probability"), card("")];
  const [pages, about, streams] = [pager(page), faint(), element("span")];
  const filter = choice(page, "show", "Cases to show", { "": "All cases", alerted: "With an alert" });
  return {
    title: "Cases",
    nodes: [
      toolbar(filter, streams, page.params.has("alert") ? element("a", { href: "#/cases" }, "All cases") : about),
      holder,
      pages.node,
    ],
    update(view) {
      if (view.cohorts.length > 1 && view.cohorts.length !== streams.firstChild?.length) {
        const names = view.cohorts.map(({ cohort, stream }) => [cohort, `${stream} (group ${cohort})`]);
        streams.replaceChildren(choice(page, "cohort", "Stream", Object.fromEntries(names)));
        streams.firstChild.value = view.cohort;
      }
      streams.hidden = view.cohorts.length < 2;
      filter.hidden = page.params.has("alert") || (view.positive == null && !page.params.has("show"));
      const meaning =
        view.positive == null
          ? "The probability is that of the predicted class."
          : `The risk is the probability of the class ${view.positive}.`;
      about.textContent = `Each row is a case of its own, numbered as its device sent it, with the newest first. ${meaning}`;
      const list = view.positive == null ? ofClasses : ofRisks;
      if (!holder.contains(list.node)) holder.replaceChildren(list.node);
      list.update(view.rows, view);
      pages.update(view);
    },
  };
}
