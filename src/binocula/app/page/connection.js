// Follows the server: its model, its token, and whether it answers.

import { adoptModel, resumeExam } from "./exam.js";
import { restartFolder, resumeFolder } from "./folder.js";
import { closeRecord, resumeRecord } from "./record.js";
import { request } from "./server.js";
import { state, update } from "./state.js";

const CHECK_EVERY = 4000; // ms
const PATIENCE = 10_000; // ms

export async function followServer() {
  for (const event of ["hashchange", "focus", "modelchange"]) addEventListener(event, connect);
  for (;;) {
    await connect();
    await new Promise((resolve) => setTimeout(resolve, CHECK_EVERY));
  }
}

export async function connect() {
  let model;
  try {
    model = await request("model", null, { patience: PATIENCE });
  } catch (error) {
    return update(state, { outage: error.message });
  }
  // The same weights may be served with other thresholds, so the checksum alone does not tell.
  if (JSON.stringify(model) !== JSON.stringify(state.model)) return changeModel(model);
  if (!state.outage) return;
  update(state, { outage: "" });
  resumeExam();
  resumeFolder();
  resumeRecord();
}

function changeModel(model) {
  const former = state.model;
  const news = former
    ? `The server was restarted with another model or threshold. Results now come from ${model.name}.`
    : "";
  Object.assign(state, { model, news, outage: "" });
  adoptModel(former);
  closeRecord();
  restartFolder();
}
