// Files that arrive for an exam: which box each goes in, and whose they are.

import { Refusal, request } from "./server.js";
import { state } from "./state.js";

/** Photographs by view. One file that was put in a box stays in that box. */
export async function sortIntoViews({ files, view }, signal) {
  const { views, max_upload: limit } = state.model;
  if (files.length > views.length) {
    throw new Refusal(
      `That is ${files.length} files, and one patient has at most ${views.length}. ` +
        "For several patients, use “A folder”.",
    );
  }
  if (files.reduce((total, file) => total + file.size, 0) > limit) {
    throw new Refusal(`That is over the limit of ${limit / 1e6} MB. Export smaller photographs.`);
  }
  const uploads = await Promise.all(files.map(read));
  const sorted = await request("sort", { files: uploads }, { signal });
  const photographs = uploads.map((upload, i) => ({ ...upload, ...sorted.files[i] }));
  if (view && files.length === 1) return { [view]: { ...photographs[0], says: "" } };
  return place(photographs);
}

function place(photographs) {
  const { model, exam } = state;
  const placed = {};
  const unplaced = [];
  for (const photograph of photographs) {
    if (photograph.view && !placed[photograph.view]) placed[photograph.view] = photograph;
    else unplaced.push(photograph);
  }
  for (const photograph of unplaced) {
    const free = model.views.filter((view) => !placed[view]);
    const view = free.find((view) => !exam.photographs[view]) ?? free[0];
    placed[view] = { ...photograph, says: photograph.view ? "" : photograph.says };
  }
  return placed;
}

function read(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({ name: file.name, data: reader.result.split("base64,")[1] ?? "" });
    reader.onerror = () => reject(new Refusal(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

/** The one patient that the files name, or "". */
export function namedPatient(photographs) {
  const named = new Set(Object.values(photographs).map((photograph) => photograph.patient));
  return named.size === 1 ? [...named][0] : "";
}

export function hasTypedValues({ measured, covariates }) {
  const groups = [covariates, ...Object.values(measured)];
  return groups.flatMap(Object.values).some((value) => value.trim());
}

/** "same" patient, "next" patient, or "unclear". */
export function whose(arrived, exam) {
  const held = Object.keys(exam.photographs);
  if (!held.length) return "same";
  const views = Object.keys(arrived);
  const [before, now] = [namedPatient(exam.photographs), namedPatient(arrived)];
  const bothNamed = Boolean(before && now);
  // The server questions a pair whose names differ, but `right.jpg` pairs with anyone's `left.jpg`.
  const checkable = ({ name, by }) =>
    bothNamed ||
    (by !== "name" && by !== "tag" && held.every((view) => exam.photographs[view].name !== name));
  if (views.every((view) => !exam.usedViews.has(view) && checkable(arrived[view]))) return "same";
  if (bothNamed && before === now && views.every((view) => exam.photographs[view]?.refused)) {
    return "same";
  }
  const replacesAll = held.every((view) => view in arrived);
  const nothingTyped = !exam.idTyped && !hasTypedValues(exam);
  const anothersPair = views.length > 1 && bothNamed && before !== now;
  return replacesAll && (nothingTyped || anothersPair) ? "next" : "unclear";
}
