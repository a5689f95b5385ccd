// How a subject's state and risk are shown. Only `ok` ever looks well.

import { badge, element } from "./parts.js";
import { ago, number, risk } from "./words.js";

const TONES = { ok: "well", alert: "alarm", finished: "quiet" };

export const tone = (state) => TONES[state] ?? "warn";
export const isCurrent = ({ state }) => state === "ok" || state === "alert";

export const hasLostSensor = (subject) => isCurrent(subject) && subject.faulty;

// With no positive class there is no alert on risk, so `ok` says only that readings are scored.
export function stateBadges(subject) {
  const classed = subject.state === "ok" && subject.risk == null;
  const open = subject.alerting && subject.state !== "alert";
  return element(
    "span",
    { class: "states" },
    open && badge("open alert", "alarm"),
    hasLostSensor(subject) && badge("sensor", "warn"),
    badge(classed ? "receiving" : subject.state, `state ${classed ? "quiet" : tone(subject.state)}`),
  );
}

const sentence = (said) => `${said.charAt(0).toUpperCase()}${said.slice(1)}.`;

export function explanation(subject, now) {
  const heard = subject.seen_at ? `last heard ${ago(subject.seen_at, now)}` : null;
  const reason = subject.state === "not monitored" ? "no worker is listening" : subject.reason;
  const own = isCurrent(subject)
    ? [
        hasLostSensor(subject) && reason,
        subject.withheld && "its device scores the signal, and withholds some or all of it",
      ]
    : [[subject.state !== "offline" && reason, heard].filter(Boolean).join("; ")];
  return [...subject.broken_limits.map((rule) => `limit broken: ${rule}`), ...own]
    .filter(Boolean)
    .map(sentence)
    .join(" ");
}

// The risk or the class. One that is no longer current is marked stale.
export function verdict(subject) {
  const current = subject.risk != null && (isCurrent(subject) || subject.state === "out of range");
  const classed = subject.probability != null;
  const stale = classed ? !isCurrent(subject) : !current;
  const value = classed ? subject.predicted : risk(current ? subject.risk : subject.last_risk, subject.threshold);
  const known = classed || current || subject.last_risk != null;
  const caption = classed ? `probability ${number(subject.probability, 2)}` : known ? "risk" : "no risk known";
  return element(
    "span",
    { class: stale ? "verdict old" : "verdict" },
    element("strong", {}, value),
    element("span", { class: "faint" }, stale && known ? ` ${caption}, stale` : ` ${caption}`),
  );
}
