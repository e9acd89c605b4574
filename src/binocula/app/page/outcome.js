// Beside the exam's form, one thing at a time: a question, mix-ups, an error, or the result.

import { $, button, element, isTyping, redraw, showText, text } from "./dom.js";
import { nextPatient } from "./exam-form.js";
import {
  answerNextPatient,
  answerSamePatient,
  applyRemedy,
  chooseHeatMap,
  idInDoubt,
} from "./exam.js";
import { resultOnScreen } from "./result.js";
import { state } from "./state.js";

export function drawOutcome() {
  const { exam, outage } = state;
  const { doubtful, mixups, result, error, busy, heatMap, patient } = exam;
  const root = $("#outcome");
  const before = root.firstElementChild;
  const sources = [exam, doubtful, mixups, result, error, busy, heatMap, patient, outage];
  redraw(root, sources, () => outcome(exam));
  showText($("#spoken"), busy ? "" : ($("h2", root)?.textContent ?? ""));
  // On a phone the outcome lies below the form. Whoever is typing is left in peace.
  if (root.firstElementChild === before || (isTyping() && !doubtful)) return;
  $(".question, .failure, .verdict", root)?.scrollIntoView({ block: "nearest" });
}

function outcome(exam) {
  if (exam.doubtful) return samePatientQuestion(exam);
  if (idInDoubt(exam)) return changedIdQuestion(exam);
  if (exam.mixups.length) return exam.mixups.map(mixupQuestion);
  if (exam.mistakes.length)
    return waiting("No result yet", "Correct the marked entry, or empty it.");
  if (exam.error) return element("div.card.failure", {}, text("h2", exam.error));
  if (exam.result) {
    const next = button("Next patient", nextPatient);
    return resultOnScreen(exam, { id: "exam", chooseHeatMap, actions: [next] });
  }
  if (exam.busy && (exam.arrivals.length || Object.keys(exam.photographs).length)) {
    return waiting(state.outage ? "Waiting for the server…" : "Working…");
  }
  return waiting("No result yet", "Add this patient's photographs. Everything else is optional.");
}

function waiting(heading, advice) {
  return element("div.card.waiting", {}, text("h2", heading), text("p", advice));
}

function question(heading, content, answers) {
  const actions = element("div.actions", {}, answers);
  return element("div.card.question", {}, text("h2", heading), content, actions);
}

function samePatientQuestion({ doubtful, patient }) {
  const pictures = Object.values(doubtful).map(({ name, picture }) => {
    const image = picture && element("img.frame", { src: picture, alt: "" });
    return element("figure", {}, image, text("figcaption", name));
  });
  const consequence =
    "For a new patient, the other photographs and all that was typed are cleared.";
  return question(
    `Is this still ${patient.trim() ? `patient ${patient}` : "the same patient"}?`,
    [element("div.arrived", {}, pictures), text("p", consequence)],
    [button("A new patient", answerNextPatient), button("The same patient", answerSamePatient)],
  );
}

function changedIdQuestion({ formerId }) {
  const consequence = "For a new patient, the photographs and all else that was typed are cleared.";
  return question(
    "The ID has changed. Is this still the same patient?",
    text("p", `These photographs were answered as ${formerId}. ${consequence}`),
    [button("A new patient", answerNextPatient), button("The same patient", answerSamePatient)],
  );
}

function mixupQuestion(mixup) {
  const remedies = mixup.remedies.map((remedy) =>
    button(remedy.label, () => applyRemedy(mixup, remedy)),
  );
  const card = question("Check the photographs first", text("p", mixup.message), remedies);
  card.dataset.kind = mixup.kind;
  return card;
}
