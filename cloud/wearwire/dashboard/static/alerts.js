// Alerts: the list, its filters, and acknowledging with undo.

import { choice, pager, search } from "./controls.js";
import { badge, button, card, element, faint, table, toolbar } from "./parts.js";
import { act } from "./server.js";
import { ago, clock, count, number, risk } from "./words.js";

const KINDS = {
  limit: "Limit broken",
  risk: "High risk",
  "out of range": "Out of range",
  "no signal": "No signal",
  offline: "Offline",
  unscored: "Unscored",
};
const STATES = {
  "": "Any state",
  ongoing: "Ongoing",
  over: "Over",
  unacknowledged: "Unacknowledged",
  acknowledged: "Acknowledged",
};

// It stays until it is dismissed or replaced, since a failure must not pass unseen.
function notify(text, tone, ...actions) {
  const notice = document.querySelector("#notice");
  notice.replaceChildren(
    element("span", {}, text),
    ...actions,
    button("Dismiss", () => (notice.hidden = true)),
  );
  Object.assign(notice, { className: tone, hidden: false });
}

async function acknowledge(page, ids, undo = false) {
  const what = count(ids.length, "alert");
  try {
    await act(`/api/alerts/${ids.join(",")}/acknowledge`, undo ? "DELETE" : "POST");
  } catch (error) {
    const again = button("Try again", () => acknowledge(page, ids, undo));
    return notify(`Failed to ${undo ? "undo" : "acknowledge"} ${what}. ${error.message}`, "alarm", again);
  }
  if (undo) notify(`Took back the acknowledgement of ${what}.`, "");
  else
    notify(
      `Acknowledged ${what}.`,
      "",
      button("Undo", () => acknowledge(page, ids, true)),
    );
  page.refresh();
}

const toneOf = (alert) =>
  alert.ended_at ? "quiet" : alert.kind === "risk" || alert.kind === "limit" ? "alarm" : "warn";

function link(alert, query, text) {
  const page = alert.case_of
    ? `#/cases${query || "?show=alerted"}&cohort=${alert.case_of}`
    : `#/subjects/${alert.subject_id}${query}`;
  return alert.subject_id ? element("a", { href: page }, text) : text;
}

function who(alert) {
  if (!alert.case_of || alert.number == null) return link(alert, "", alert.subject);
  const name = link(alert, `?alert=${alert.id}`, `Case ${number(alert.number)}`);
  return element("span", { class: "whole" }, name, faint(alert.subject));
}

function what(alert) {
  const risks =
    alert.risk == null
      ? []
      : [`${risk(alert.risk, alert.threshold)} when raised, threshold ${risk(alert.threshold, alert.threshold)}`];
  const reasons = alert.kind === "offline" ? [`${alert.device} went silent`] : (alert.reasons ?? []);
  return element(
    "div",
    {},
    link(alert, `?alert=${alert.id}`, KINDS[alert.kind]),
    faint([...risks, ...reasons].join("; ")),
  );
}

// Acknowledging moves no row and no focus, so a second click or key lands on the same alert.
export function alertTable(page, { ofOne = false, onselect } = {}) {
  function action(alert) {
    const done = alert.acknowledged_at != null;
    const onclick = ({ currentTarget, detail }) =>
      detail < 2 && currentTarget.ariaDisabled !== "true" && acknowledge(page, [alert.id]);
    const label = done ? null : `Acknowledge ${KINDS[alert.kind].toLowerCase()} for ${alert.subject}`;
    return button(done ? "Acknowledged" : "Acknowledge", onclick, {
      class: "acknowledge",
      "aria-label": label,
      "aria-disabled": String(done),
    });
  }
  const box = (alert) =>
    element("input", {
      type: "checkbox",
      value: alert.id,
      disabled: alert.acknowledged_at != null,
      "aria-label": `Select the alert for ${alert.subject}`,
      onchange: onselect,
    });
  return table(
    {
      ...(!ofOne && {
        Subject: (alert) => element("label", { class: "pick" }, box(alert), who(alert)),
      }),
      Alert: what,
      Peak: (alert) => element("span", { class: "whole" }, risk(alert.peak, alert.threshold)),
      Raised: (alert, view) =>
        element("div", { class: "whole" }, ago(alert.raised_at, view.now), faint(clock(alert.raised_at))),
      State: (alert) => badge(alert.case_of ? "one case" : alert.ended_at ? "over" : "ongoing", toneOf(alert)),
      Action: action,
    },
    { empty: ofOne ? "No alert has been raised." : "No alert to show.", tone: toneOf },
  );
}

export function alerts(page) {
  const [list, pages] = [alertTable(page, { onselect: tally }), pager(page)];
  const boxes = (which) => [...list.node.querySelectorAll(`input${which}`)];
  const all = element("input", { type: "checkbox", onchange: selectAll });
  const several = button("", () =>
    acknowledge(
      page,
      boxes(":checked").map(({ value }) => value),
    ),
  );
  const everyone = button("Show every subject", () => page.ask({ subject: null, page: null }));
  // When the page was opened, by the server's clock.
  let since;

  function selectAll() {
    for (const box of boxes(":enabled")) box.checked = all.checked;
    tally();
  }
  function tally() {
    for (const box of boxes(":disabled")) box.checked = false;
    const chosen = boxes(":checked").length;
    Object.assign(several, { textContent: `Acknowledge ${chosen || "the"} selected`, disabled: !chosen });
    all.checked = chosen > 0 && chosen === boxes(":enabled").length;
  }
  const filters = toolbar(
    search(page, "Find a subject"),
    choice(page, "state", "State", STATES),
    choice(page, "kind", "Kind", { "": "Any kind", ...KINDS }),
    everyone,
  );
  return {
    title: "Alerts",
    nodes: [
      filters,
      card("", toolbar(element("label", { class: "pick" }, all, "Select all on this page"), several), list.node),
      pages.node,
    ],
    params: () => (since ? { since } : {}),
    update(view) {
      since ??= view.now;
      everyone.hidden = !page.params.has("subject");
      list.update(view.alerts, view);
      pages.update(view);
      tally();
    },
  };
}
