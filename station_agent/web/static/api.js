// The agent's API. Addresses are relative, so the page also works under a reverse proxy's path.

const PATIENCE_MS = 20_000;

export function address(path, query = {}) {
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.href);
  url.username = url.password = ""; // fetch refuses an address that holds a login
  return url;
}

export async function get(path, query) {
  const answer = await fetch(address(path, query), { signal: AbortSignal.timeout(PATIENCE_MS) });
  const content = await answer.json();
  if (!answer.ok) throw Object.assign(new Error(content.error), { answered: true });
  return content;
}
