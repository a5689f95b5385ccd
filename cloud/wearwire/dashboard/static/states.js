// How a subject's state and risk are shown. Only `ok` ever looks well.

import { badge, element } from "./parts.js";
import { ago, number } from "./words.js";

const TONES = { ok: "well", alert: "alarm", finished: "quiet" };

export const tone = (state) => TONES[state] ?? "warn";
export const isCurrent = ({ state }) => state === "ok" || state === "alert";

// With no positive class there is no alert on risk, so `ok` says only that readings are scored.
export function stateBadges(subject) {
  const classed = subject.state === "ok" && subject.risk == null;
  const open = subject.alerting && subject.state !== "alert";
  return element(
    "span",
    { class: "states" },
    open && badge("open alert", "alarm"),
    badge(classed ? "receiving" : subject.state, `state ${classed ? "quiet" : tone(subject.state)}`),
  );
}

export function explanation(subject, now) {
  if (isCurrent(subject))
    return subject.withheld ? "Its device scores the signal, and withholds some or all of it." : null;
  const heard = subject.seen_at ? `last heard ${ago(subject.seen_at, now)}` : null;
  if (subject.state === "not monitored") return `No worker is listening; ${heard}.`;
  const said = [subject.state !== "offline" && subject.reason, heard].filter(Boolean).join("; ");
  return `${said.charAt(0).toUpperCase()}${said.slice(1)}.`;
}

// The risk or the class. One that is no longer current is marked stale.
export function verdict(subject) {
  const current = subject.risk != null && (isCurrent(subject) || subject.state === "out of range");
  const classed = subject.probability != null;
  const stale = classed ? !isCurrent(subject) : !current;
  const value = classed ? subject.predicted : number(current ? subject.risk : subject.last_risk, 2);
  const known = classed || current || subject.last_risk != null;
  const caption = classed ? `probability ${number(subject.probability, 2)}` : known ? "risk" : "no risk known";
  return element(
    "span",
    { class: stale ? "verdict old" : "verdict" },
    element("strong", {}, value),
    element("span", { class: "faint" }, stale && known ? ` ${caption}, stale` : ` ${caption}`),
  );
}
