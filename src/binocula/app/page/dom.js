// Building and redrawing elements. Strings become text nodes, never markup.

export const $ = (selector, root = document) => root.querySelector(selector);

/** `element("p.note", {id: "x"}, "text", child)`. Empty children are left out. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  made.append(...children.flat().filter(Boolean));
  return made;
}

/** An element that holds only text, or nothing if there is none. */
export const text = (selector, words) => (words ? element(selector, {}, words) : null);

export const button = (label, onclick, selector = "button") =>
  element(selector, { type: "button", onclick }, label);

export function showText(target, words) {
  if (target.textContent !== words) target.textContent = words;
}

export const isTyping = () => document.activeElement.matches("input[type=text], select");

const drawnFrom = new WeakMap();

/** Rebuilds the children only when one of the `sources` is another. */
export function redraw(parent, sources, build) {
  if (drawnFrom.get(parent)?.every((source, i) => source === sources[i])) return;
  drawnFrom.set(parent, sources);
  parent.replaceChildren(...[build()].flat().filter(Boolean));
}

/** If drawing takes away the focused control, its successor or its region gets the focus. */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const region = focused.parentElement?.closest("[tabindex='-1']");
  draw();
  if (focused === document.activeElement && focused.checkVisibility()) return;
  const screen = $("main > section:not([hidden])");
  const heirs = [focused, document.getElementById(focused.id), region, screen, $("main")];
  heirs.find((heir) => heir?.checkVisibility()).focus({ preventScroll: true });
}

/** Choosing the same file again must count as a choice, so the input keeps none. */
export function onChoice(input, take) {
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) take(files);
  };
}
