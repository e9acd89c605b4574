// One patient's exam: it starts, is filled and is closed.
// Every change takes the result away and calls off the request under way, so a number is only
// ever shown beside the inputs that it came from.

import { hasTypedValues, namedPatient, sortIntoViews, whose } from "./photographs.js";
import { Interruption, messageOf, request } from "./server.js";
import { emptyExam, noOutcome, state, update } from "./state.js";

const TYPING_PAUSE = 500; // ms
const STARTED = "New patient. Nothing was kept from the last one.";
let work = new AbortController();
let typing;

export const idInDoubt = ({ formerId, patient }) =>
  Boolean(formerId) && formerId !== patient.trim();

export function closeExam() {
  state.exam = emptyExam();
  revise();
}

export function addFiles(files, view) {
  state.exam.arrivals.push({ files, view });
  revise({ notice: "", editingId: false });
}

export function removePhotograph(view) {
  const { photographs, doubtful } = state.exam;
  delete photographs[view];
  // What was typed goes with the last photograph that is known to be this patient's.
  if (!Object.values(photographs).some((photograph) => photograph.belongs)) {
    startExam(doubtful ?? photographs);
  }
  revise();
}

export function typeValue(view, name, value) {
  const { exam } = state;
  const values = view ? (exam.measured[view] ??= {}) : exam.covariates;
  values[name] = value;
  revise({}, TYPING_PAUSE);
}

export function typeId(patient) {
  const { exam } = state;
  // A pause in typing an ID is no change of patient.
  const typesOn = exam.editingId && patient.startsWith(exam.patient);
  if (exam.answered && !typesOn) exam.formerId ||= exam.patient.trim();
  revise({ patient, idTyped: true, editingId: true }, TYPING_PAUSE);
}

export function leaveId() {
  state.exam.editingId = false;
}

export function answerSamePatient() {
  take(state.exam.doubtful ?? {}, true);
  revise({ doubtful: null, formerId: "" });
}

export function answerNextPatient() {
  startExam(state.exam.doubtful ?? {});
  revise();
}

export function applyRemedy(mixup, { action, view, patient }) {
  const { exam, model } = state;
  if (action === "remove") return removePhotograph(view);
  if (action === "confirm") exam.confirmed.push(mixup.id);
  if (action === "swap") {
    const swapped = Object.entries(exam.photographs).map(([own, photograph]) => [
      model.views.find((other) => other !== own),
      { ...photograph, says: "" },
    ]);
    exam.photographs = Object.fromEntries(swapped);
    exam.usedViews = new Set(Object.keys(exam.photographs));
  }
  if (action === "set_patient") {
    startExam(exam.photographs);
    const notice = hasTypedValues(exam)
      ? "What was typed under the other ID has been cleared."
      : "";
    Object.assign(state.exam, { patient, notice });
  }
  revise();
}

export function chooseHeatMap(heatMap) {
  update(state.exam, { heatMap });
  if (heatMap) advance();
}

/** The patient is still the same one, but only what the new model has a field for is kept. */
export function adoptModel(former) {
  const { exam, model } = state;
  if (String(former?.views) !== String(model.views)) return closeExam();
  const kept = (values, fields) => {
    const fits = ({ name, levels }) =>
      levels?.length ? levels.includes(values[name]) : values[name];
    return Object.fromEntries(fields.filter(fits).map(({ name }) => [name, values[name]]));
  };
  for (const [view, values] of Object.entries(exam.measured)) {
    exam.measured[view] = kept(values, model.measured_fields);
  }
  revise({ covariates: kept(exam.covariates, model.covariates), heatMap: "" });
}

export function resumeExam() {
  if (state.exam.busy) advance();
}

/** Of the exam before, only an ID that was just typed over the last patient's is taken along. */
function startExam(photographs) {
  const former = state.exam;
  state.exam = { ...emptyExam(), arrivals: former.arrivals, notice: STARTED };
  if (idInDoubt(former) && former.patient.trim()) {
    Object.assign(state.exam, { patient: former.patient, idTyped: true });
  }
  take(photographs, true);
}

function take(photographs, belongs) {
  const { exam } = state;
  for (const [view, photograph] of Object.entries(photographs)) {
    exam.photographs[view] = { ...photograph, belongs };
    exam.usedViews.add(view);
  }
}

function admit(sorted) {
  const { exam } = state;
  const arrived = { ...exam.doubtful, ...sorted };
  const owner = idInDoubt(exam) ? "next" : whose(arrived, exam);
  exam.doubtful = owner === "unclear" ? arrived : null;
  if (owner === "next") startExam(arrived);
  if (owner === "same") take(arrived, !Object.keys(exam.photographs).length);
}

function revise(changes = {}, pause = 0) {
  work.abort();
  clearTimeout(typing);
  update(state.exam, { ...noOutcome(), busy: true, ...changes });
  if (pause) typing = setTimeout(advance, pause);
  else advance();
}

/** Sorts the files that wait, then asks for the result. An interrupted exam stays busy. */
async function advance() {
  work.abort();
  const { signal } = (work = new AbortController());
  state.exam.busy = true;
  try {
    while (state.exam.arrivals.length) {
      const sorted = await sortIntoViews(state.exam.arrivals[0], signal);
      state.exam.arrivals.shift();
      admit(sorted);
    }
    await examine(state.exam, signal);
  } catch (error) {
    if (signal.aborted || error instanceof Interruption) return;
    const failure = { error: messageOf(error), mistakes: error.fields ?? [], arrivals: [] };
    update(state.exam, { ...noOutcome(), ...failure });
  }
}

async function examine(exam, signal) {
  if (exam.doubtful || idInDoubt(exam) || !Object.keys(exam.photographs).length) {
    return update(exam, noOutcome());
  }
  if (!exam.idTyped && !exam.patient) exam.patient = namedPatient(exam.photographs);
  update();
  const { mixups, result } = await request("exam", asRequest(exam), { signal });
  for (const { view, state: judged } of result?.eyes ?? []) {
    Object.assign(exam.photographs[view] ?? {}, { belongs: true, refused: judged === "refused" });
  }
  exam.answered ||= Boolean(result);
  update(exam, { ...noOutcome(), mixups, result: result && { ...result, date: new Date() } });
}

function asRequest({ patient, photographs, measured, covariates, confirmed, heatMap }) {
  const views = state.model.views.map((view) => {
    const { name, data } = photographs[view] ?? {};
    return [view, { name, data, measured: measured[view] }];
  });
  return {
    patient: patient.trim(),
    views: Object.fromEntries(views),
    covariates,
    confirmed,
    heat_maps: Boolean(heatMap),
  };
}
