const TITLES = { OD: "Right eye (OD)", OS: "Left eye (OS)", image: "Image" };
const MAX_UPLOAD = 100e6;
const $ = (selector, root = document) => root.querySelector(selector);
const clone = (id) => $(id).content.firstElementChild.cloneNode(true);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const percent = (risk) => (risk < 0.005 ? "<1%" : risk > 0.995 ? ">99%" : `${Math.round(100 * risk)}%`);
const panels = new Map();
let model;
let latest = 0;

async function call(path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${location.hash.slice(1)}` };
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, request).catch(() => {
    throw new Error("The server does not answer. Is binocula serve still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

function say(text, isError = false) {
  Object.assign($("#message"), { textContent: text, className: isError ? "error" : "" });
}

function amount(value, unit) {
  return `${value.toFixed(2).replace("-", "−")} ${unit}`.trim();
}

function resultRow(target, found, answer) {
  const row = clone("#result");
  const { name, unit } = target;
  let from = 0, to = 1, low = 0, high, point, cut, texts;
  if (target.binary) {
    high = point = found[`${name}_prob`];
    cut = answer.thresholds[name];
    const side = cut === undefined ? "" : `${point >= cut ? "above" : "below"} the model's threshold of ${percent(cut)}`;
    texts = [`${answer.labels[name]}: risk`, percent(point), "0%", side, "100%"];
  } else {
    [low, point, high] = [found[`${name}_low`], found[name], found[`${name}_high`]];
    [from, to] = [Math.floor(Math.min(target.range[0], low)), Math.ceil(Math.max(target.range[1], high))];
    cut = name === "se" ? answer.cutoff : undefined;
    const interval = `${percent(answer.level)} interval ${amount(low, "")} to ${amount(high, unit)}`;
    texts = [target.label, amount(point, unit), from, low === high ? "as measured" : interval, to];
    if (target.grades.length) {
      const chances = target.grades.map((grade) => `${grade}: ${percent(found[`${name}_${grade}_prob`])}`);
      [texts[1], texts[3]] = [`grade ${point}`, chances.join(" · ")];
    }
  }
  ["label", "value", "from", "detail", "to"].forEach((part, i) => ($(`.${part}`, row).textContent = texts[i]));
  const place = (value) => (100 * (value - from)) / (to - from);
  Object.assign($(".band", row).style, { left: `${place(low)}%`, right: `${100 - place(high)}%` });
  $(".point", row).style.left = `${place(point)}%`;
  $(".cut", row).hidden = !(cut >= from && cut <= to);
  $(".cut", row).style.left = `${place(cut)}%`;
  row.dataset.target = name;
  row.dataset.value = point;
  return row;
}

function showPicture({ root, found }) {
  const source = found?.heat_maps?.[$("select", root).value] ?? found?.image;
  $("img", root).hidden = $(".heat", root).hidden = !source;
  if (source) $("img", root).src = source;
  else $("img", root).removeAttribute("src");
}

function show(answer) {
  let answered;
  for (const [view, panel] of panels) {
    const found = (panel.found = answer?.views[view]);
    const usable = found && !found.status.startsWith("refused");
    const status = !found || found.status === "ok" ? "" : found.status;
    $(".status", panel.root).textContent = status.replace(/^./, (letter) => letter.toUpperCase());
    $(".results", panel.root).replaceChildren(...(usable ? model.targets.map((t) => resultRow(t, found, answer)) : []));
    showPicture(panel);
    if (usable) answered = found;
  }
  const either = model.targets.filter((target) => answered?.[`${target.name}_either_eye`] !== undefined);
  const line = (t) => `${answer.labels[t.name]} in at least one eye: ${percent(answered[`${t.name}_either_eye`])}`;
  $("#either").replaceChildren(...either.map((target) => element("p", { textContent: line(target) })));
}

// Results are wiped on any change, and a late answer is dropped, so none is ever shown for other inputs.
function wipe() {
  show();
  say("");
  return ++latest;
}

async function update() {
  const turn = wipe();
  const files = [...panels.values()].map((panel) => panel.file).filter(Boolean);
  if (!files.length) return;
  if (files.reduce((total, file) => total + file.size, 0) > MAX_UPLOAD) return say("The images are over the limit of 100 MB.", true);
  say("Working…");
  try {
    const views = {};
    for (const [view, { root, file }] of panels) {
      const measured = Object.fromEntries(model.measurable.map((name) => [name, $(".measured input", root).value]));
      views[view] = file ? { name: file.name, data: await base64(file), measured } : { measured };
    }
    const covariates = Object.fromEntries(new FormData($("#exam")));
    const answer = await call("api/predict", { views, covariates, heat_maps: true });
    if (turn !== latest) return;
    show(answer);
    say("");
  } catch (error) {
    if (turn === latest) say(error.message, true);
  }
}

function choose(panel, file) {
  panel.file = file;
  $(".file", panel.root).textContent = file?.name ?? $(".file", $("#view").content).textContent;
  $(".remove", panel.root).hidden = !file;
  $("[type=file]", panel.root).value = "";
  update();
}

function addPanel(view) {
  const root = clone("#view");
  const panel = { root };
  const [drop, picker, title] = [$(".drop", root), $("[type=file]", root), TITLES[view] ?? view];
  root.dataset.view = view;
  $("h2", root).textContent = title;
  $("img", root).alt = title;
  picker.ariaLabel = `Image: ${title}`;
  picker.onchange = () => choose(panel, picker.files[0]);
  drop.ondragover = () => drop.classList.add("over");
  drop.ondragleave = () => drop.classList.remove("over");
  drop.ondrop = ({ dataTransfer: { files } }) => {
    drop.classList.remove("over");
    if (files.length === 1) choose(panel, files[0]);
    else say("Drop one image on each side.", true);
  };
  $(".remove", root).onclick = () => choose(panel);
  const mapped = model.targets.filter((t) => model.outcomes.includes(t.name));
  $("select", root).append(...mapped.map((t) => new Option(t.label, t.name)), new Option("None", ""));
  $("select", root).onchange = () => showPicture(panel);
  $(".measured", root).hidden = !model.measurable.length;
  watch($(".measured input", root));
  panels.set(view, panel);
  $("#views").append(root);
}

function watch(field) {
  let timer;
  field.oninput = () => {
    wipe();
    clearTimeout(timer);
    timer = setTimeout(update, 500);
  };
}

function addCovariate({ name, levels }) {
  const field = element(levels.length ? "select" : "input", { name });
  if (levels.length) field.append(new Option("not known", ""), ...levels.map((level) => new Option(level)));
  watch(field);
  const label = element("label", { textContent: `${name} ` });
  label.append(field);
  $("#covariates").append(label);
}

// A file dropped beside a target must not replace the page.
document.ondragover = document.ondrop = $("#exam").onsubmit = (event) => event.preventDefault();
$("#print").onclick = () => print();
$("#clear").onclick = () => {
  HTMLFormElement.prototype.reset.call($("#exam"));
  for (const panel of panels.values()) panel.file = undefined;
  for (const panel of panels.values()) choose(panel);
};

try {
  model = await call("api/model");
  model.views.forEach(addPanel);
  model.covariates.forEach(addCovariate);
  Object.assign($("#simulated"), { textContent: model.simulated, hidden: !model.simulated });
  $("#training").textContent = model.training;
  $("#findings").append(...model.findings.map((finding) => element("li", { textContent: finding })));
} catch (error) {
  say(error.message, true);
}
