// Numbers, sizes and times, as people read them.

export const number = (value, digits = 0) =>
  value == null ? "–" : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

// Under a low threshold, two decimals would not tell a risk that alerts from one that does not.
export const risk = (value, threshold) => number(value, (threshold ?? 1) < 0.1 ? 3 : 2);

export const count = (many, noun) => `${number(many)} ${noun}${many === 1 ? "" : "s"}`;

// A measured value, to four significant digits.
export function measure(value, unit) {
  if (typeof value !== "number") return value ?? "–";
  const size = Math.abs(value);
  const plain = size >= 1e4 ? number(value) : String(Number(value.toPrecision(4)));
  return `${size >= 1e9 ? value.toExponential(2) : plain}${unit ? ` ${unit}` : ""}`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${number(size / 1000 ** power, power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${number(seconds * 1000)} ms`;
  if (seconds < 60) return `${number(seconds)} s`;
  if (seconds < 3600) return `${number(seconds / 60)} min`;
  return seconds < 172800 ? `${measure(Number((seconds / 3600).toFixed(1)))} h` : `${number(seconds / 86400)} days`;
}

export const clock = (at) => new Date(at * 1000).toLocaleTimeString([], { hourCycle: "h23" });
const DATE = { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" };

export function ago(at, now) {
  if (now - at < 1) return "just now";
  return now - at < 86400 ? `${duration(now - at)} ago` : new Date(at * 1000).toLocaleString([], DATE);
}

// Seconds since a recording began, as h:mm:ss, with as many decimals as `step` needs.
export function elapsed(seconds, step) {
  const digits = Math.min(4, Math.max(0, Math.ceil(-Math.log10(step))));
  const size = Number(Math.abs(seconds).toFixed(digits));
  const [sign, hours, minutes] = [seconds < 0 ? "−" : "", Math.floor(size / 3600), Math.floor(size / 60) % 60];
  if (step >= 3600 && size % 3600 === 0) return `${sign}${number(hours)} h`;
  const rest = (size % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${sign}${hours}:${String(minutes).padStart(2, "0")}:${rest}`;
}

// A place on a subject's axis. A clock is shown in the browser's time zone.
export function moment(axis, at, step) {
  if (axis === "readings") return `reading ${number(at)}`;
  if (axis === "seconds") return elapsed(at, step);
  const fraction = step < 1 ? `.${String(new Date(at * 1000).getMilliseconds()).padStart(3, "0")}` : "";
  return `${new Date(at * 1000).toLocaleDateString([], { dateStyle: "medium" })} ${clock(at)}${fraction}`;
}
