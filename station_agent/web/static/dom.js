// Building the page. Text only ever becomes text nodes, so markup in a name stays a name.

const CIRCLE = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13";

// Outlines on a 16 by 16 grid. Each state has a shape of its own, so that colour is never the only sign.
export const SHAPES = {
  good: `${CIRCLE}M5 8.2l2 2 4-4.2`,
  info: `${CIRCLE}M8 7.5v3.5M8 5v.1`,
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  critical: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8h-5.4l-3.8-3.8v-5.4zM8 4.5v4M8 11v.1",
  stale: `${CIRCLE}M8 4.5V8l2.5 1.5`,
  suspect: "M8 3l5.5 10h-11z",
  failed: "M3.5 3.5l9 9M12.5 3.5l-9 9",
  missing: "M8 3.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9",
  none: "M4 8h8",
  rejected: "M8 2.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11M4.1 11.9l7.8-7.8",
  undetected: "M8 13L2.5 3h11z",
  beyond: "M3 13l5-4.5 5 4.5M3 7.5L8 3l5 4.5",
  correction: "M2.5 13.5l1-3.5L11 2.5 13.5 5 6 12.5z",
  rising: "M8 13V3M4 7l4-4 4 4",
  falling: "M8 3v10M4 9l4 4 4-4",
  dip: "M8 2l6 6-6 6-6-6z",
  maintenance: "M2 7l5-5M2 14L14 2M9 14l5-5",
  download: "M8 2v8M4.5 7L8 10.5 11.5 7M2.5 13.5h11",
  earlier: "M10 3L5 8l5 5",
  later: "M6 3l5 5-5 5",
  zoomIn: "M3 8h10M8 3v10",
  zoomOut: "M3 8h10",
  theme: "M14 9.5A6.2 6.2 0 1 1 6.5 2a5.4 5.4 0 0 0 7.5 7.5z",
};

export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Children may be nested lists. Those that are false, null or empty are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Leaves the element alone when nothing changed, which keeps a selection and spares a screen reader. */
export function update(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

/**
 * Keeps one child for each item, by its key. A child that stays is never taken out of the page,
 * so a list that someone has scrolled or is about to press holds still.
 */
export function arrange(parent, items, keyOf, create) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const keys = new Set(items.map(keyOf));
  for (const [key, child] of old) if (!keys.has(key)) child.remove();
  let next = parent.firstElementChild;
  return items.map((item) => {
    const child = old.get(keyOf(item)) ?? create(item);
    child.dataset.key = keyOf(item);
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
    return child;
  });
}

/** A button that folds a long list. It hides itself while the list is short. */
export class Fold {
  open = false;
  button = h("button.more", { type: "button", click: () => this.#toggle() });
  #redraw;

  constructor(redraw) {
    this.#redraw = redraw;
  }

  /** How many of so many items to show. Folding away just one or two would save no room. */
  shown(count, most, showAll, showFewer) {
    this.button.hidden = count <= most + 2;
    this.button.setAttribute("aria-expanded", this.open);
    update(this.button, this.open ? showFewer : showAll);
    return this.open || this.button.hidden ? count : most;
  }

  #toggle() {
    this.open = !this.open;
    this.#redraw();
    if (!this.open) this.button.scrollIntoView({ block: "nearest", behavior: "instant" });
  }
}

export const onPhone = matchMedia("(max-width: 640px)");

export function drawing(className, viewBox, outline) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("class", className);
  svg.setAttribute("viewBox", viewBox);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", outline);
  svg.append(path);
  return svg;
}

export const icon = (shape) => drawing(`icon ${shape}`, "0 0 16 16", SHAPES[shape]);

/** The text, with each date and each number and its unit kept on one line. */
export const unbroken = (text) => text.split(/(\d{4}-\d\d(?:-\d\d)?|\d[\d.]* \S{1,5}(?= ))/).map((part, at) => (at % 2 ? h("span.whole", null, part) : part));

export const badge = (shape, text) => h(`span.badge.${shape}`, null, icon(shape), h("span", null, unbroken(text)));

export const notice = (shape, ...content) => h(`div.notice.${shape}`, null, icon(shape), h("div", null, content));

export const heading = (title, ...aside) => h("div.heading", null, h("h2", null, title), aside);

/** One figure of a summary. */
export const entry = (name, figure, ...remarks) =>
  h("div", null, h("dt", null, unbroken(name)), h("dd", null, figure), remarks.map((remark) => remark && h("dd.remark", null, remark)));

export function table(headings, rows) {
  const cells = (tag, row) => h("tr", null, row.map((cell) => h(tag, null, cell)));
  return h("table", null, h("thead", null, cells("th", headings)), h("tbody", null, rows.map((row) => cells("td", row))));
}
