// The folder's screen: progress, the referral list, and the files that were left out.

import { $, button, element, onChoice, redraw, showText, text } from "./dom.js";
import { chosenFolder } from "./folder-files.js";
import { closeFolder, openFolder, rowsOf, runFolder, sortFolder, stopFolder } from "./folder.js";
import { openRecord } from "./record.js";
import { sign } from "./result.js";
import { state } from "./state.js";

const DECISIONS = { yes: "Refer", no: "Not referred", "photograph again": "Photograph again" };
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const ORDERS = {
  refer: { first: "descending", compare: () => 0 }, // the server's order, most urgent first
  patient: { first: "ascending", compare: (a, b) => byName(a.patient, b.patient) },
  risk: { first: "descending", compare: (a, b) => (b.risk ?? -1) - (a.risk ?? -1) },
};
const tableRows = new WeakMap();

export function wireFolder() {
  onChoice($("#choose-folder"), (files) => openFolder(chosenFolder(files)));
  $("#stop").onclick = stopFolder;
  $("#continue").onclick = runFolder;
  $("#close-folder").onclick = closeFolder;
  $("#download").onclick = download;
  for (const by of Object.keys(ORDERS)) $(`#by-${by} button`).onclick = () => sortFolder(by);
}

export function drawFolder() {
  const { folder, model } = state;
  const { name = "", status, plan, list, order, error = "" } = folder ?? {};
  const underWay = status === "running" || status === "interrupted";
  const done = folder ? rowsOf(folder).length : 0;
  $("#folder-start").hidden = Boolean(plan) || underWay;
  $("#folder-run").hidden = !folder;
  $("#stop").hidden = $("progress").hidden = !underWay;
  $("#continue").hidden = status !== "stopped" && status !== "failed";
  $("#download").hidden = $("#referrals").hidden = !list?.rows.length;
  Object.assign($("progress"), { max: plan?.patients || 1, value: done });
  showText($("#folder-name"), name || "Dropped files");
  showText($("#folder-status"), folder ? progress(folder, done) : "");
  showText($("#folder-error"), error);
  showText($("#tally"), list?.rows.length ? `${list.tally}.` : "");
  redraw($("#folder-notes"), [plan, model], () => plan && notes(plan, model));
  redraw(
    $("#referrals tbody"),
    [list, order],
    () => list && sorted(list.rows, order).map(tableRow),
  );
  for (const [by, { first }] of Object.entries(ORDERS)) {
    const ascending = (first === "ascending") !== order?.reversed;
    $(`#by-${by}`).ariaSort = order?.by !== by ? null : ascending ? "ascending" : "descending";
  }
}

function progress({ status, plan, facts, files }, done) {
  if (!plan)
    return status === "running"
      ? `Reading files: ${facts.size} of ${files.size}.`
      : "Not screened.";
  const count = `${done} of ${plan.patients} patients screened`;
  if (status === "done") return `Finished: ${count}.`;
  if (status === "running") return `${count}…`;
  const cause = status === "interrupted" ? "Waiting for the server" : "Stopped";
  return `${cause}: ${count}. The list is incomplete.`;
}

function notes({ ignored, notes }, { rules, name, checksum }) {
  const items = ignored.map(({ name, reason }) =>
    element("li", {}, text("strong", name), `: ${reason}`),
  );
  const leftOut = element(
    "details",
    { id: "left-out", open: items.length <= 5 },
    text("summary", `Files left out: ${items.length}`),
    element("ul", {}, items),
  );
  return [
    ...notes.map((note) => text("p.remark.warning", note)),
    items.length && leftOut,
    ...rules.map((rule) => text("p.note", rule)),
    text("p.note.printed", `Binocula model ${name}, checksum ${checksum}`),
  ];
}

function sorted(rows, { by, reversed }) {
  const ordered = rows.toSorted(ORDERS[by].compare);
  return reversed ? ordered.reverse() : ordered;
}

/** A row keeps its element while the list grows, so that a click or the focus stays with it. */
function tableRow(row) {
  if (tableRows.has(row)) return tableRows.get(row);
  const open = button(row.patient || row.images, () => openRecord(row), "button.link");
  Object.assign(open, { id: `row-${row.number}`, ariaLabel: `Record of ${open.textContent}` });
  const made = element(
    "tr",
    {},
    element("th", { scope: "row" }, open, text("span.note", whereabouts(row))),
    element(
      "td.decision",
      {},
      sign(row.refer),
      DECISIONS[row.refer] ?? row.headline,
      row.attention && text("span.tag", "Check"),
    ),
    element("td.risk", {}, row.risk_text),
    element(
      "td.advice",
      {},
      row.attention && text("strong", row.headline),
      row.advice.map((line) => text("p", line)),
    ),
  );
  made.dataset.refer = row.refer;
  tableRows.set(row, made);
  return made;
}

/** Two children of different classes may have one ID. */
function whereabouts({ images, visit }) {
  const subfolder = images.split("; ")[0].split("/").slice(0, -1).join("/");
  return [subfolder, visit].filter(Boolean).join(", ");
}

function download() {
  const { name, plan, list } = state.folder;
  const parts = ["referrals", name, list.rows.length < plan.patients && "incomplete"];
  const href = URL.createObjectURL(new Blob([list.csv], { type: "text/csv" }));
  element("a", { href, download: `${parts.filter(Boolean).join("-")}.csv` }).click();
  URL.revokeObjectURL(href);
}
