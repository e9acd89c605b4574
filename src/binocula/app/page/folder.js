// Screening a folder, a batch at a time. Only file handles and rows of text are held.

import { factsOf, packed } from "./folder-files.js";
import { Interruption, Refusal, messageOf, request } from "./server.js";
import { state, update } from "./state.js";

const IN_FLIGHT = 2;
const LIST_EVERY = 1000; // ms
let work = new AbortController();

export function openFolder({ name, files }) {
  state.folder = {
    name,
    files,
    status: "running", // or "interrupted", "stopped", "done", "failed"
    error: "",
    facts: new Map(),
    plan: null,
    answers: new Map(), // rows by batch
    list: null, // the rows so far, most urgent first, with their tally and CSV
    listedAt: 0,
    order: { by: "refer", reversed: false },
  };
  Object.assign(state, {
    screen: state.screen === "record" ? "folder" : state.screen,
    record: null,
  });
  runFolder();
}

export function closeFolder() {
  work.abort();
  update(state, { folder: null });
}

/** Rows of two models never share a list. */
export function restartFolder() {
  if (state.folder) openFolder(state.folder);
}

export function resumeFolder() {
  if (state.folder?.status === "interrupted") runFolder();
}

export function stopFolder() {
  const { folder } = state;
  const signal = startWork();
  update(folder, { status: "stopped" });
  if (folder.plan)
    tabulate(folder, signal).catch((error) => update(folder, { error: messageOf(error) }));
}

export function sortFolder(by) {
  const { order } = state.folder;
  update(state.folder, { order: { by, reversed: order.by === by && !order.reversed } });
}

export const rowsOf = (folder) => [...folder.answers.values()].flat();

/** Does whatever is still to do, so it also continues after a stop or an outage. */
export async function runFolder() {
  const { folder } = state;
  const signal = startWork();
  update(folder, { status: "running", error: "" });
  try {
    folder.plan ??= await plan(folder, signal);
    update();
    const waiting = folder.plan.batches.filter((batch) => !folder.answers.has(batch));
    await Promise.all(Array.from({ length: IN_FLIGHT }, () => screen(folder, waiting, signal)));
    await tabulate(folder, signal);
    update(folder, { status: "done" });
  } catch (error) {
    if (signal.aborted) return;
    work.abort();
    const status = error instanceof Interruption ? "interrupted" : "failed";
    update(folder, { status, error: messageOf(error) });
  }
}

function startWork() {
  work.abort();
  work = new AbortController();
  return work.signal;
}

async function plan(folder, signal) {
  const files = [];
  for (const [name, file] of folder.files) {
    if (!folder.facts.has(name)) folder.facts.set(name, await factsOf(file, signal));
    files.push({ name, size: file.size, facts: folder.facts.get(name) });
    if (files.length % 20 === 0) update();
  }
  return request("folder/plan", { folder: folder.name, files }, { signal });
}

async function screen(folder, waiting, signal) {
  while (waiting.length) {
    const batch = waiting.shift();
    folder.answers.set(batch, await answer(batch, folder.files, signal));
    update();
    if (performance.now() - folder.listedAt > LIST_EVERY) await tabulate(folder, signal);
  }
}

/** A patient whose files cannot be sent is still listed, and does not take the batch along. */
async function answer(batch, files, signal) {
  const send = async (query, body) =>
    (await request(`folder/patients${query}`, body, { signal })).rows;
  const body = await packed(batch, files);
  try {
    if (body) return await send("", body);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  const unread = await send("?unread=true", new Blob([JSON.stringify(batch), "\n"]));
  if (unread.length === 1) return unread;
  const rows = [];
  for (const { batch: alone } of unread) rows.push(...(await answer(alone, files, signal)));
  return rows;
}

async function tabulate(folder, signal) {
  folder.listedAt = performance.now();
  const rows = rowsOf(folder);
  const { order, changes, tally, csv } = await request("folder/table", { rows }, { signal });
  if (rows.length < folder.list?.rows.length) return; // overtaken by a later list
  const changed = (row) => (changes[row.number] ? { ...row, ...changes[row.number] } : row);
  const byNumber = new Map(rows.map((row) => [row.number, changed(row)]));
  update(folder, { list: { rows: order.map((number) => byNumber.get(number)), tally, csv } });
}
