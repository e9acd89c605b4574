// The record of one of a folder's patients. It is made again from the files when it is opened.

import { $, redraw, showText, text } from "./dom.js";
import { closeExam } from "./exam.js";
import { packed } from "./folder-files.js";
import { resultOnScreen } from "./result.js";
import { Refusal, messageOf, request } from "./server.js";
import { state, update } from "./state.js";

let work = new AbortController();

/** One patient is open at a time, so this closes the exam. */
export function openRecord(row) {
  closeExam();
  update(state, { screen: "record", record: { row, result: null, heatMap: "", error: "" } });
  $("#record").focus();
  scrollTo(0, 0);
  load(state.record);
}

export function closeRecord() {
  if (!state.record) return;
  const { row } = state.record;
  work.abort();
  update(state, { screen: "folder", record: null });
  $(`#row-${row.number}`)?.focus();
}

export function resumeRecord() {
  if (state.record) load(state.record);
}

export function drawRecord() {
  const { row, result, heatMap, error } = state.record ?? {};
  showText($("#record-name"), row ? `Patient ${row.patient}` : "");
  redraw($("#record-result"), [row, result, heatMap, error], () => {
    if (error) return text("p.card.failure", error);
    if (!result) return row && text("p.card.waiting", "Working…");
    return resultOnScreen(state.record, { id: "record", chooseHeatMap, photographs: true });
  });
}

function chooseHeatMap(heatMap) {
  update(state.record, { heatMap });
  if (heatMap) load(state.record);
}

async function load(record) {
  work.abort();
  const { signal } = (work = new AbortController());
  try {
    const body = await packed(record.row.batch, state.folder.files);
    if (!body)
      throw new Refusal("This patient's files have moved or changed. Choose the folder again.");
    const path = `folder/record?heat_maps=${Boolean(record.heatMap)}`;
    const { result } = await request(path, body, { signal });
    update(record, { result: { ...result, date: new Date() }, error: "" });
  } catch (error) {
    if (messageOf(error)) update(record, { result: null, error: messageOf(error) });
  }
}
