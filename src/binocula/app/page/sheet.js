// What the printer gets: the record of the patient on screen, on one A4 page.

import { $, element, redraw, text } from "./dom.js";
import { entered, eyes, risks, verdict } from "./result.js";
import { state } from "./state.js";

const PAGE_SHAPE = 254 / 186; // height by width inside the margins; US Letter holds it too
const LARGEST_TYPE = 13; // px

export function drawSheet() {
  const { screen, model } = state;
  const result = screen === "folder" ? null : state[screen].result;
  const sheet = $("#sheet");
  redraw(sheet, [result, model], () => {
    if (result) return record(result, model);
    return text("p", "Nothing to print: no patient's result is on the screen.");
  });
}

/** A long record is set smaller, never cut. All of the sheet's sizes follow its type. */
export function fitSheet() {
  const sheet = $("#sheet");
  sheet.classList.add("measuring");
  for (let size = LARGEST_TYPE; size > 1; size *= 0.97) {
    sheet.style.fontSize = `${size}px`;
    if (sheet.offsetHeight <= sheet.offsetWidth * PAGE_SHAPE) break;
  }
  sheet.classList.remove("measuring");
}

function record(result, model) {
  const facts = [
    ["Patient ID", result.patient || "Not entered"],
    ["Visit", result.visit],
    ["Date of result", dateAndTime(result.date)],
  ].filter(([, value]) => value);
  const fact = ([term, value]) => element("div", {}, text("dt", term), text("dd", value));
  return [
    element("header", {}, text("h1", "Screening record"), element("dl", {}, facts.map(fact))),
    text("p.banner", model.simulated),
    verdict(result),
    risks(result),
    eyes(result, { photographs: true }),
    entered(result),
    element("footer", {}, text("h3", "The model and its limits"), aboutModel(model)),
  ];
}

export function aboutModel({ name, checksum, limits }) {
  return [
    element(
      "p",
      {},
      "Binocula model ",
      text("strong", name),
      ", checksum ",
      text("code", checksum),
    ),
    element(
      "ul",
      {},
      limits.map((limit) => text("li", limit)),
    ),
  ];
}

/** Local time, with the year first, so that day and month cannot be confused. */
function dateAndTime(date) {
  const local = new Date(date - date.getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 16).replace("T", " ");
}
