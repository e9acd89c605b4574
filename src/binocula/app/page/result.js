// A result, as the screen and the printed record share it. Its words and numbers are the server's.

import { button, element, text } from "./dom.js";
import { state } from "./state.js";

const SIGNS = { yes: "▲", no: "○", "photograph again": "↻", above: "▲", below: "▽" };
const SOURCES = { typed: "Typed", "other eye estimated": "Partly estimated" };
const LEVELS = { refused: "Refused. ", warning: "Warning. " };

/** A shape for a decision or a side of the threshold, so that colour is not needed. */
export const sign = (kind) => element("span.sign", { ariaHidden: true }, SIGNS[kind]);

export function resultOnScreen({ result, heatMap }, { id, chooseHeatMap, actions, photographs }) {
  const printing = button("Print the record", () => print(), "button.primary");
  printing.id = `${id}-print`;
  return [
    verdict(result),
    element(
      "div.actions",
      {},
      printing,
      actions,
      heatMapChoice(`${id}-heat-map`, heatMap, chooseHeatMap),
    ),
    risks(result),
    heatMap && element("p.key", {}, element("i"), state.model.heat_map_key),
    eyes(result, { photographs, heatMap }),
    entered(result),
  ];
}

export function verdict({ refer, headline, reasons, notes, eyes }) {
  const heading = element("h2", {}, sign(refer), headline);
  const warned = eyes.some(({ state }) => state === "warning");
  const card = element(
    "div.card.verdict",
    {},
    heading,
    text("p", reasons.join(" ")),
    warned && text("p.remark.warning", "Read the warning below before you act on this."),
    notes.map(note),
  );
  card.classList.toggle(
    "unsettled",
    refer !== "yes" && eyes.some(({ state }) => state === "refused"),
  );
  card.dataset.refer = refer;
  return card;
}

export function risks({ risks, rules }) {
  if (!risks.length) return null;
  const meaning = rules.map((rule) => text("p.note", rule));
  return element("div.card.risks", {}, risks.map(figure), meaning);
}

export function eyes(result, shown) {
  return element(
    "div.eyes",
    {},
    result.eyes.map((each) => eye(each, shown)),
  );
}

export function entered({ entered, confirmed }) {
  const items = entered.map(({ label, text: typed, note }) =>
    element("li", {}, `${label}: `, text("strong", typed), " ", text("span.note", note)),
  );
  items.push(...confirmed.map((sentence) => text("li", sentence)));
  if (!items.length) return null;
  return element("div.entered", {}, text("h3", "Entered by hand"), element("ul", {}, items));
}

function eye({ view, label, photographs, notes, figures }, shown) {
  const pictures = photographs.map((photograph) => picture(photograph, label, shown));
  const card = element(
    "div.card.eye",
    {},
    text("h3", label),
    element("div.photographs", {}, pictures),
    !photographs.length && text("p.note", "No photograph."),
    notes.filter(isAlert).map(note),
    figures.map(figure),
    notes.filter((each) => !isAlert(each)).map(note),
  );
  card.dataset.eye = view;
  return card;
}

function picture({ name, picture, heat_maps: heatMaps }, label, { photographs, heatMap }) {
  const map = heatMaps?.find((each) => each.name === heatMap);
  if (!map && !photographs) return null;
  const [src, alt] = map ? [map.picture, `Heat map of ${map.label}, ${label}`] : [picture, label];
  return element("figure", {}, src && element("img.frame", { src, alt }), text("figcaption", name));
}

const isAlert = ({ level }) => level in LEVELS;

function note({ level, cause, action }) {
  if (!isAlert({ level })) return text("p.note", `${cause} ${action}`);
  return element(
    `p.remark.${level}`,
    {},
    text("strong", LEVELS[level]),
    cause,
    " ",
    text("b", action),
  );
}

function figure({ name, label, text: value, detail, source, note, flag, scale }) {
  const row = element(
    "div.figure",
    {},
    element(
      "div.line",
      {},
      text("span", label),
      text("span.tag", SOURCES[source]),
      text("strong", value),
    ),
    scale && source !== "typed" && bar(scale),
    detail && element("p.detail", {}, flag && sign(flag), detail),
    text("p.note", note),
  );
  Object.assign(row.dataset, { name, flag: flag ?? "" });
  return row;
}

function bar({
  min,
  max,
  value,
  low,
  high,
  mark,
  min_text: from,
  max_text: to,
  mark_text: marked,
}) {
  const share = (at) => Math.min(1, Math.max(0, (at - min) / (max - min)));
  const placed = (selector, start, end = start, words = "") => {
    const part = element(selector, {}, words);
    part.style.setProperty("--from", share(start));
    part.style.setProperty("--to", share(end));
    return part;
  };
  const hasMark = mark !== null && mark >= min && mark <= max;
  return element(
    "div.scale",
    { ariaHidden: true },
    text("span", from),
    element(
      "div.track",
      {},
      placed("i.band", low ?? min, high ?? value),
      hasMark && [placed("i.mark", mark), placed("span.marked", mark, mark, marked)],
      placed("i.point", value),
    ),
    text("span", to),
  );
}

function heatMapChoice(id, chosen, choose) {
  const { targets, outcomes } = state.model;
  const mapped = targets.filter(({ name }) => outcomes.includes(name));
  const options = [
    new Option("Off", ""),
    ...mapped.map(({ name, label }) => new Option(label, name)),
  ];
  const select = element("select", { id, onchange: () => choose(select.value) }, options);
  select.value = chosen;
  return element("div.heat-map", {}, element("label", { htmlFor: id }, "Heat map"), select);
}
