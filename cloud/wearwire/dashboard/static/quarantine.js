// Messages that could not be used: a row for each device, or each message of one device.

import { pager } from "./controls.js";
import { card, element, faint, table } from "./parts.js";
import { ago, bytes, number } from "./words.js";

export function quarantine(page) {
  const one = page.params.has("topic");
  const device = (row) =>
    one ? row.device : element("a", { href: `#/quarantine?topic=${encodeURIComponent(row.topic)}` }, row.device);
  const list = table(
    {
      Device: (row) => element("div", {}, device(row), faint(row.stream)),
      Count: (row) =>
        element(
          "div",
          { class: "whole" },
          number(row.times),
          row.messages > 1 && faint(`${number(row.messages)} different`),
        ),
      "Last seen": (row, view) => element("span", { class: "whole" }, ago(row.received_at, view.now)),
      [one ? "Reason" : "Latest reason"]: (row) => row.reason,
      Excerpt: (row) => element("div", {}, element("code", {}, row.excerpt), faint(bytes(row.size))),
    },
    { empty: "No message has been turned down.", key: (row) => (one ? row.id : row.topic) },
  );
  const pages = pager(page);
  const about = one
    ? element("a", { href: "#/quarantine" }, "All devices")
    : "Messages that could not be used. Open a device to see each of its messages.";
  return {
    title: "Quarantine",
    nodes: [faint(about), card("", list.node), pages.node],
    update(view) {
      list.update(view.messages, view);
      pages.update(view);
    },
  };
}
