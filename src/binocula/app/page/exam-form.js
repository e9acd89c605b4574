// The fields and photograph boxes of an exam. They are built once for a model, and then kept up.

import { $, button, element, isTyping, onChoice, redraw, showText, text } from "./dom.js";
import { addFiles, closeExam, leaveId, removePhotograph, typeId, typeValue } from "./exam.js";
import { state } from "./state.js";

let fields = [];

export function wireExamForm() {
  $("#patient").oninput = ({ target }) => typeId(target.value);
  $("#patient").onblur = leaveId;
  $("#new-patient").onclick = nextPatient;
  onChoice($("#choose-photographs"), addFiles);
}

export function nextPatient() {
  closeExam();
  $("#patient").focus();
}

export function drawExamForm() {
  const { model, exam } = state;
  redraw($("#covariates"), [model], () =>
    model.covariates.map((spec, i) => field(spec, `covariate-${i}`)),
  );
  redraw($("#boxes"), [model], () => model.views.map(box));
  fields = fields.filter(({ input }) => input.isConnected);
  showValue($("#patient"), exam.patient);
  showText($("#patient-note"), exam.patient && !exam.idTyped ? "From the file. Check it." : "");
  showText($("#notice"), exam.notice);
  $("#together").hidden = model.views.length < 2;
  fields.forEach(drawField);
  for (const root of $("#boxes").children) drawBox(root, exam.photographs[root.dataset.view]);
}

function field({ name, label, hint, levels = [] }, id, view = null) {
  const options = [new Option("Not known", ""), ...levels.map((level) => new Option(level, level))];
  const input = levels.length
    ? element("select", { id }, options)
    : element("input", { id, type: "text", autocomplete: "off", spellcheck: false });
  if (view) input.ariaLabel = `${label}, ${state.model.view_labels[view]}`;
  input.setAttribute("aria-describedby", `${id}-mistake ${id}-hint`);
  input.oninput = () => typeValue(view, name, input.value);
  const mistake = element("p.mistake", { id: `${id}-mistake`, role: "alert" });
  fields.push({ view, name, input, mistake });
  const help = element("p.note", { id: `${id}-hint` }, hint);
  return element("div.field", {}, element("label", { htmlFor: id }, label), input, mistake, help);
}

function drawField({ view, name, input, mistake }) {
  const { measured, covariates, mistakes } = state.exam;
  const values = (view ? measured[view] : covariates) ?? {};
  const found = mistakes.find((each) => each.view === view && each.name === name);
  showValue(input, values[name] ?? "");
  const isNew = found && !mistake.textContent;
  showText(mistake, found?.message ?? "");
  input.ariaInvalid = Boolean(found);
  // Whoever has moved on to another field is not pulled away from it.
  const elsewhere = document.activeElement !== input && isTyping();
  if (isNew && !elsewhere) input.parentElement.scrollIntoView({ block: "nearest" });
}

function showValue(input, value) {
  if (input.value !== value) input.value = value;
}

function box(view, number) {
  const { view_labels: labels, measured_fields: measured } = state.model;
  const picker = element("input", { type: "file" });
  onChoice(picker, (files) => addFiles(files, view));
  const remove = button("Remove", () => {
    picker.focus();
    removePhotograph(view);
  });
  remove.ariaLabel = `Remove photograph, ${labels[view]}`;
  const choose = element("label.button", {}, element("span"), picker);
  const root = element(
    "div.box",
    { role: "group", ariaLabel: labels[view] },
    text("h3", labels[view]),
    element("figure"),
    element("div.actions", {}, choose, remove),
    measured.map((spec, i) => field(spec, `measured-${number}-${i}`, view)),
  );
  root.dataset.view = view;
  return root;
}

function drawBox(root, photograph) {
  const label = state.model.view_labels[root.dataset.view];
  const verb = photograph?.refused ? "Retake" : photograph ? "Replace" : "Choose";
  showText($(".button span", root), verb);
  $("[type=file]", root).ariaLabel = `${verb} photograph, ${label}`;
  $("button", root).hidden = !photograph;
  root.classList.toggle("refused", Boolean(photograph?.refused));
  redraw($("figure", root), [photograph, photograph?.refused], () => {
    if (!photograph) return text("div.frame.empty", "No photograph");
    const { name, picture, says, refused } = photograph;
    return [
      picture
        ? element("img.frame", { src: picture, alt: label })
        : text("div.frame", "No picture"),
      element("figcaption", {}, refused && text("strong", "Refused: "), name, text("span", says)),
    ];
  });
}
