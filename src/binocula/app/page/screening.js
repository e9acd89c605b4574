// Starts the page, and draws it whenever the state changes.

import { connect, followServer } from "./connection.js";
import { $, element, keepingFocus, redraw, showText, text } from "./dom.js";
import { wireDropping } from "./dropping.js";
import { drawExamForm, wireExamForm } from "./exam-form.js";
import { closeExam } from "./exam.js";
import { drawFolder, wireFolder } from "./folder-list.js";
import { closeFolder } from "./folder.js";
import { drawOutcome } from "./outcome.js";
import { closeRecord, drawRecord } from "./record.js";
import { aboutModel, drawSheet, fitSheet } from "./sheet.js";
import { state, update } from "./state.js";

function draw() {
  const { model, outage, news, screen } = state;
  $("#outage").hidden = !outage;
  showText($("#outage p"), outage);
  showText($("#news"), news);
  if (!model) return;
  document.body.dataset.screen = screen;
  for (const section of document.querySelectorAll("main > section"))
    section.hidden = section.id !== screen;
  $("nav").hidden = $("#about").hidden = false;
  $("#show-exam").ariaPressed = screen === "exam";
  $("#show-folder").ariaPressed = screen !== "exam";
  showText($("#simulated"), model.simulated);
  showText($("#about summary"), `About the model ${model.name}, and its limits`);
  redraw($("#about div"), [model], () => [
    ...aboutModel(model),
    text("p", model.training),
    element(
      "ul",
      {},
      [...model.rules, ...model.findings].map((sentence) => text("li", sentence)),
    ),
  ]);
  drawExamForm();
  drawOutcome();
  drawFolder();
  drawRecord();
  drawSheet();
}

function show(screen) {
  closeRecord();
  update(state, { screen, news: "" });
}

addEventListener("statechange", () => keepingFocus(draw));
addEventListener("beforeprint", fitSheet);
// The browser may keep a page that was left, and show it again on Back.
addEventListener("pagehide", () => {
  closeRecord();
  closeFolder();
  closeExam();
});
$("#show-exam").onclick = () => show("exam");
$("#show-folder").onclick = $("#back").onclick = () => show("folder");
$("#retry").onclick = connect;
wireExamForm();
wireFolder();
wireDropping();
followServer();
