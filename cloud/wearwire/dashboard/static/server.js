// Talks to the server. It polls, because a browser allows a host only six open streams, and because
// a stream from a frozen server looks like one with nothing to say.

const REFRESH_MS = 1000;
const STALE_MS = 3000;
const GIVE_UP_MS = 20000;
const ACTION_MS = 8000;

// Resolves to the response. Otherwise it throws, with a sentence for the page and any `status`.
async function request(address, options) {
  const response = await fetch(address, options).catch(() => null);
  if (!response) throw new Error("Cannot reach the server.");
  if (response.status === 401) location.replace(`/static/login.html${location.hash}`);
  if (response.ok) return response;
  const plain = response.headers.get("content-type")?.startsWith("text/plain");
  const said =
    (plain && (await response.text()).slice(0, 200)) || `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(said), { status: response.status });
}

export const act = (address, method) => request(address, { method, signal: AbortSignal.timeout(ACTION_MS) });

// Fetches `address()` every second. `refresh` fetches it sooner, and drops any answer on its way.
export function poll(address, { onview, ontrouble }) {
  let pending, next, watchdog;

  async function fetchView() {
    const own = (pending = new AbortController());
    const began = performance.now();
    watchdog ??= setTimeout(() => ontrouble(new Error("The server is not answering.")), STALE_MS);
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(GIVE_UP_MS)]);
    const answer = await request(address(), { signal })
      .then((response) => response.json())
      .catch((error) => error);
    if (own.signal.aborted) return;
    watchdog = clearTimeout(watchdog);
    // A view that is slow to make is asked for less often.
    next = setTimeout(fetchView, Math.max(REFRESH_MS, Math.min(STALE_MS, performance.now() - began)));
    (answer instanceof Error ? ontrouble : onview)(answer);
  }
  function pause() {
    pending?.abort();
    clearTimeout(next);
  }
  fetchView();
  return {
    refresh(delay = 0) {
      pause();
      next = setTimeout(fetchView, delay);
    },
    stop() {
      pause();
      clearTimeout(watchdog);
    },
  };
}
