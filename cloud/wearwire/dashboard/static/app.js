// Shows the page that the address names, feeds it the server's views, and says when they are stale.

import { alerts } from "./alerts.js";
import { cases } from "./cases.js";
import { dropCharts } from "./chart.js";
import { models } from "./models.js";
import { overview } from "./overview.js";
import { element, fill } from "./parts.js";
import { quarantine } from "./quarantine.js";
import { poll } from "./server.js";
import { subject } from "./subject.js";
import { wall } from "./wall.js";
import { clock } from "./words.js";

const PAGES = { subjects: wall, cases, alerts, overview, models, quarantine };
const find = (selector) => document.querySelector(selector);
let feed, answeredAt;

function say(state, tone, warning) {
  fill(find("#link"), state);
  find("#link").className = `badge ${tone}`;
  fill(find("#warning"), warning);
  find("#warning").hidden = !warning;
}

function showHeader(view) {
  const streams = view.unmonitored_streams;
  if (!view.workers)
    say(
      "not monitoring",
      "alarm",
      "Nothing is being monitored: no worker is running. No reading is scored, and no alert will be raised.",
    );
  else if (streams.length)
    say(
      "not monitoring",
      "alarm",
      `Nobody on the stream ${streams.slice(0, 5).join(", ")} is being monitored: it has no worker with a link to the broker.`,
    );
  else say("live", "", null);
  find("#unacknowledged").textContent = view.unacknowledged > 999 ? "999+" : view.unacknowledged;
  const shown = {
    "#unacknowledged": view.unacknowledged,
    "#synthetic": view.synthetic,
    "#cases": view.has_cases,
    "#sign-out": view.signed_in,
  };
  for (const [selector, wanted] of Object.entries(shown)) find(selector).hidden = !wanted;
}

function show() {
  const [, wanted, id, query] = location.hash.match(/^#\/(\w*)(?:\/([^?]+))?(?:\?(.*))?$/) ?? [];
  const name = Object.hasOwn(PAGES, wanted) ? wanted : "subjects";
  const path = name === "subjects" && id ? `subjects/${encodeURIComponent(id)}` : name;
  const [params, heading] = [new URLSearchParams(query), element("h1")];
  const retitle = (title) => ([heading.textContent, document.title] = [title, `${title} · wearwire`]);

  // Changes the parameters in the address, of which null removes one, and fetches the view again.
  function ask(changes, delay = 0) {
    for (const [key, value] of Object.entries(changes))
      value == null || value === "" ? params.delete(key) : params.set(key, value);
    history.replaceState(null, "", `#/${path}${params.size ? `?${params}` : ""}`);
    feed.refresh(delay);
  }
  feed?.stop();
  dropCharts();
  const page = (path === name ? PAGES[name] : subject)({
    params,
    ask,
    refresh: () => feed.refresh(),
    retitle,
    home: !wanted,
  });
  // Hidden until there is a view, since an empty list would say that nothing has happened.
  const content = element("div", { class: "stack", hidden: true }, ...page.nodes);
  retitle(page.title);
  find("main").replaceChildren(heading, content);
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;

  feed = poll(() => `/api/${path}?${new URLSearchParams([...params, ...Object.entries(page.params?.() ?? {})])}`, {
    onview(view) {
      [answeredAt, content.hidden] = [Date.now() / 1000, false];
      document.body.classList.remove("stale");
      showHeader(view);
      page.update(view);
    },
    ontrouble({ message, status }) {
      if (status === 404) {
        retitle("No such subject");
        return say("no subject", "quiet", null);
      }
      document.body.classList.add("stale");
      say(
        "stale",
        "alarm",
        `${message}${content.hidden ? "" : ` What is shown is from ${clock(answeredAt)}, and may no longer be true.`}`,
      );
    },
  });
}

addEventListener("hashchange", () => {
  show();
  find("main").focus({ preventScroll: true });
});
// A browser slows the timers of a tab that is out of sight.
document.addEventListener("visibilitychange", () => document.hidden || feed.refresh());
show();
