// The agent's API. Addresses are relative, so the page also works under a reverse proxy's path.

import { language, t } from "./words.js";

const PATIENCE_MS = 20_000;

export function address(path, query = {}) {
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.href);
  url.username = url.password = ""; // fetch refuses an address that holds a login
  return url;
}

/** A request that failed. It has no status if nothing answered, and no texts if something other than the agent did. */
export class Failure extends Error {
  constructor(status, texts) {
    super(texts?.en);
    Object.assign(this, { status, texts });
  }

  get reason() {
    return this.texts?.[language] ?? (this.status ? t("oddAnswer", { status: this.status }) : t("unreachable"));
  }
}

export async function get(path, query) {
  const answer = await fetch(address(path, query), { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
  const content = await answer?.json().catch(() => null);
  if (!answer?.ok || !content) throw new Failure(answer?.status, content?.translations);
  return content;
}
