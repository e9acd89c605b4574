// Requests to the server, and the two ways in which they fail.

import { state, update } from "./state.js";

const PATIENCE = 60_000; // ms
const SLOWEST_UPLOAD = 500; // bytes a ms
const SILENT =
  "The server does not answer. Check that binocula serve is running. " +
  "What you entered is kept, and the page carries on when the server is back.";
const OUTAGES = {
  401:
    "This address is incomplete or out of date: the server makes a new one each time it starts. " +
    "Paste the full address that it printed into this tab. What you entered is kept.",
  408: "The upload stalled. The page will try again.",
  409: "The server now has another model. The page is loading it.",
  503: "The server is busy. The page will try again.",
};

/** The same request would fail again. `fields` lists any typing mistakes. */
export class Refusal extends Error {
  constructor(message, fields = []) {
    super(message);
    this.fields = fields;
  }
}

/** The request is to be repeated when the connection is back, unless it was called off. */
export class Interruption extends Error {}

/** Gets `path`, or posts a Blob or JSON to it. */
export async function request(path, body, { signal, patience = PATIENCE } = {}) {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
  if (body) headers["X-Model"] = state.model.checksum;
  if (body && !(body instanceof Blob)) {
    body = new Blob([JSON.stringify(body)], { type: "application/json" });
  }
  const limit = AbortSignal.timeout(patience + Math.round((body?.size ?? 0) / SLOWEST_UPLOAD));
  let response, content;
  try {
    response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      headers,
      body,
      signal: AbortSignal.any([limit, signal ?? limit]),
    });
    content = await response.text();
  } catch {
    throw signal?.aborted ? new Interruption() : outage(SILENT);
  }
  if (signal?.aborted) throw new Interruption();
  if (response.ok) return JSON.parse(content);
  if (response.status === 409) dispatchEvent(new Event("modelchange"));
  if (response.status in OUTAGES) throw outage(OUTAGES[response.status]);
  if (response.status >= 500) throw new Refusal(`The server failed (status ${response.status}).`);
  const { detail, fields } = JSON.parse(content);
  throw new Refusal(detail, fields);
}

function outage(message) {
  update(state, { outage: message });
  return new Interruption(message);
}

/** What to show for an error. An interruption has the page's banner already. */
export const messageOf = (error) => (error instanceof Interruption ? "" : error.message);
