// Everything that the page knows. It lives in memory only, and the page is drawn from it.

export const state = {
  model: null,
  outage: "", // why the server cannot be used just now
  news: "", // such as that the model has changed
  screen: "exam", // or "folder", or "record"
  exam: emptyExam(),
  folder: null,
  record: null, // of one of the folder's patients
};

/** All that belongs to one patient is in here, so that replacing it leaves nothing behind. */
export function emptyExam() {
  return {
    patient: "",
    idTyped: false, // rather than taken from the files
    editingId: false,
    formerId: "", // under which a result was shown, before the ID was edited
    measured: {}, // by view, then by name
    covariates: {},
    arrivals: [], // files that the server has not sorted yet
    photographs: {}, // by view
    usedViews: new Set(),
    doubtful: null, // photographs that wait for "same patient?"
    confirmed: [],
    answered: false,
    heatMap: "",
    notice: "",
    ...noOutcome(),
  };
}

export function noOutcome() {
  return { busy: false, error: "", mistakes: [], mixups: [], result: null };
}

/** Draws at once, so that a closed patient is off the page before it is hidden or printed. */
export function update(part = state, changes = {}) {
  Object.assign(part, changes);
  dispatchEvent(new Event("statechange"));
}
