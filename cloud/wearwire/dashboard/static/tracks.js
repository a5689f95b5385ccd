// A track is values over time: `low` alone if exact, or with `high` for bins. Null is absent.

const present = (track) => track.low.flatMap((value, at) => (value == null ? [] : [at]));

export const valuesOf = (track) => [...track.low, ...(track.high ?? [])].filter((value) => value != null);

// The top of a risk's scale. Where the threshold is low, a scale up to 1 would flatten what matters.
export const riskCeiling = (track, threshold) =>
  Math.min(1, Math.max(4 * (threshold ?? 1), ...valuesOf(track).map((risk) => 1.1 * risk)));

// Two values that are further apart than this have a gap between them.
export function gapLimit(time, track, { width = 0, period }) {
  if (track.rate) return Math.max(1.5 * width, 2.5 / track.rate);
  const times = present(track).map((at) => time[at]);
  const steps = times
    .slice(1)
    .map((at, before) => at - times[before])
    .filter(Boolean)
    .sort((a, b) => a - b);
  return 2.5 * (steps.length > 1 ? steps[(steps.length - 1) >> 1] : Math.max(width, period ?? 0));
}

// The indices of each stretch of values with no gap in it.
export function segments(time, track, limit) {
  const found = [];
  for (const at of present(track)) {
    if (found.length && time[at] - time[found.at(-1).at(-1)] <= limit) found.at(-1).push(at);
    else found.push([at]);
  }
  return found;
}

// The index of the value nearest to a moment, or -1 if none is within `reach`.
export function nearest(time, track, moment, reach) {
  let best = -1;
  track.low.forEach((value, at) => {
    const distance = Math.abs(time[at] - moment);
    if (value != null && distance <= reach) [best, reach] = [at, distance];
  });
  return best;
}
