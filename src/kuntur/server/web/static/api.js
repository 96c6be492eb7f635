// The pool's API, with this browser's session.

const KEY = "kuntur-key";
const PATIENCE = 30_000;

/** The server's own words for what is wrong with a request. */
export class Problem extends Error {
  constructor(status, { problem, fix }) {
    super(problem);
    Object.assign(this, { status, fix });
  }
}

export class Unreachable extends Error {}

/** The link's redirect brings the key in the fragment, which no server is sent. */
export function takeKey() {
  if (!location.hash.startsWith("#key=")) return;
  sessionStorage.setItem(KEY, location.hash.slice("#key=".length));
  history.replaceState(null, "", "/#/");
}

export async function call(path, body = {}) {
  // Any site can link to a made-up key, so a new one replaces the old only once it has worked.
  const offered = sessionStorage.getItem(KEY);
  const [status, answer] = await post(path, body, offered ?? localStorage.getItem(KEY) ?? "");
  if (offered) sessionStorage.removeItem(KEY);
  if (offered && status === 401) return call(path, body);
  if (offered) localStorage.setItem(KEY, offered);
  if (status !== 200) throw new Problem(status, answer);
  return answer;
}

async function post(path, body, key) {
  try {
    const response = await fetch(`/v1/${path}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", "Kuntur-Key": key },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE),
    });
    return [response.status, await response.json()];
  } catch (cause) {
    throw new Unreachable("the server does not answer", { cause });
  }
}

export const change = (path, body) => call(path, { request: crypto.randomUUID(), ...body });
