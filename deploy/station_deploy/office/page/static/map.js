// The stations on a grid of degrees with a scale bar. There is no base map, so it needs no internet.

import { Fold, arrange, fill, h, heading, icon, update } from "./dom.js";
import { keyEntry } from "./plot.js";
import { NEED_SHAPES, URGENT_FIRST, nameOf, said, stationAddress, stationLink } from "./shared.js";
import { t } from "./words.js";

const KM_A_DEGREE = 111.2;
const FILLED = 0.74; // the share of the frame that the stations span
const LONE_DEGREES = 0.02; // a lone station gets a map of about 2 km
const MOST_ZOOM = 4096;
const [DOT_PX, SMALL_DOT_PX, MANY] = [22, 14, 60]; // among more than MANY stations, those that are fine get small dots
const [LINE_PX, LETTER_PX, LONGEST_NAME] = [16, 7, 28];
const MOST_NAMES = 40;

export class NetworkMap {
  #card;
  #frame = h("div.map", { pointerdown: (event) => this.#drag(event) });
  #grid = h("div", { "aria-hidden": true });
  #dots = h("div");
  #key = h("ul.key");
  #unplaced = h("p.unplaced");
  #fold = new Fold(() => this.#draw());
  #tools = h("div.segments");
  #stations = [];
  #zoom = 1;
  #shift = [0, 0]; // of the view's middle from that of the stations, in degrees of latitude east and north
  #pxADegree = 1;

  constructor(card) {
    this.#card = card;
    fill(this.#frame, this.#grid, this.#dots);
    new ResizeObserver(() => requestAnimationFrame(() => this.#draw())).observe(this.#frame);
  }

  build() {
    const tool = (name, content, factor) => h("button", { "aria-label": t(name), title: t(name), click: () => this.#zoomBy(factor) }, content);
    fill(this.#tools, tool("zoomOut", icon("zoomOut"), 1 / 2), tool("zoomIn", icon("zoomIn"), 2), tool("all", t("all"), 0));
    fill(this.#card, heading(t("map"), this.#tools), this.#frame, this.#key, this.#unplaced, this.#fold.button);
  }

  /** `stations` are those that the table's filter lets through, of `total`. */
  show(stations, total) {
    if (stations.length !== this.#stations.length) [this.#zoom, this.#shift] = [1, [0, 0]];
    this.#stations = [...stations].sort((a, b) => URGENT_FIRST.indexOf(a.needs) - URGENT_FIRST.indexOf(b.needs) || (a.id < b.id ? -1 : 1));
    const present = URGENT_FIRST.filter((needs) => stations.some((station) => station.place && station.needs === needs));
    update(
      this.#key,
      present.map((needs) => keyEntry(icon(NEED_SHAPES[needs]), t(`needs.${needs}`))),
      stations.length < total && keyEntry(null, h("b", null, t("filtered", { count: stations.length, total }))),
    );
    this.#draw();
  }

  #zoomBy(factor) {
    this.#zoom = Math.max(1, Math.min(this.#zoom * factor, MOST_ZOOM));
    if (this.#zoom === 1) this.#shift = [0, 0];
    this.#draw();
  }

  /** The whole network needs no dragging, so there a finger scrolls the page. */
  #drag(down) {
    if (this.#zoom === 1 || down.target.closest("a")) return;
    const [east, north] = this.#shift;
    this.#frame.setPointerCapture(down.pointerId);
    this.#frame.onpointermove = ({ clientX, clientY }) => {
      this.#shift = [east - (clientX - down.clientX) / this.#pxADegree, north + (clientY - down.clientY) / this.#pxADegree];
      this.#draw();
    };
    this.#frame.onlostpointercapture = () => (this.#frame.onpointermove = null);
  }

  #draw() {
    const [placed, unplaced] = [true, false].map((has) => this.#stations.filter((station) => Boolean(station.place) === has));
    const named = unplaced.slice(0, this.#fold.shown(unplaced.length, 8, t("showAll", { count: unplaced.length }), t("fewer")));
    update(
      this.#unplaced,
      unplaced.length > 0 && h("span.quiet", null, t(placed.length ? "unplaced" : "nonePlaced", { count: unplaced.length })),
      named.map((station) => h("span", null, icon(NEED_SHAPES[station.needs]), stationLink(station))),
    );
    this.#frame.hidden = this.#tools.hidden = !placed.length;
    this.#frame.classList.toggle("zoomed", this.#zoom > 1);
    const size = [this.#frame.clientWidth, this.#frame.clientHeight];
    if (!size[0]) return;
    const view = projection(placed.map((station) => station.place), size, this.#zoom, this.#shift);
    this.#pxADegree = view.pxADegree;
    update(this.#grid, graticule(view, size));
    const dots = laidOut(placed, view, size).reverse(); // the most urgent is drawn last, on top. A keyboard uses the table
    arrange(this.#dots, dots, ({ station }) => station.id, () => h("a", { tabindex: -1 })).forEach((element, at) => {
      const { station, x, y, small, side } = dots[at];
      element.className = `dot ${NEED_SHAPES[station.needs]}${small ? " small" : ""}`;
      element.title = element.ariaLabel = [nameOf(station), t(`needs.${station.needs}`), ...station.reasons.map(said)].join(" · ");
      if (station.has_copy) element.href = stationAddress(station);
      positioned(element, { left: x, top: y });
      update(element, icon(NEED_SHAPES[station.needs]), side && h(`span.${side}`, null, shortName(station)));
    });
  }
}

function positioned(element, pixels) {
  for (const [name, value] of Object.entries(pixels)) element.style[name] = `${value.toFixed(1)}px`;
  return element;
}

/** Equirectangular, with the same scale both ways at the middle latitude. */
function projection(places, [width, height], zoom, shift) {
  const ends = (values) => [Math.min(...values), Math.max(...values)];
  const length = ([low, high]) => high - low;
  const longitudes = places.map(([, east]) => east);
  const straddles = length(ends(longitudes.map((east) => (east + 360) % 360))) < length(ends(longitudes)) - 1; // 180°
  const unwrapped = (east) => (straddles ? (east + 360) % 360 : east);
  const [across, up] = [ends(longitudes.map(unwrapped)), ends(places.map(([north]) => north))];
  const squeeze = Math.max(Math.cos(((up[0] + up[1]) / 2) * (Math.PI / 180)), 0.01);
  const pxADegree = zoom * FILLED * Math.min(width / Math.max(length(across) * squeeze, LONE_DEGREES), height / Math.max(length(up), LONE_DEGREES));
  const [east, north] = [(across[0] + across[1]) / 2 + shift[0] / squeeze, (up[0] + up[1]) / 2 + shift[1]];
  const x = (longitude) => width / 2 + (longitude - east) * squeeze * pxADegree;
  const y = (latitude) => height / 2 - (latitude - north) * pxADegree;
  return { east, north, squeeze, pxADegree, x, y, place: ([latitude, longitude]) => [x(unwrapped(longitude)), y(latitude)] };
}

/** The largest of 1, 2, 5, 10, 20 and so on that is no larger. */
function roundBelow(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return Number((power * [5, 2, 1].find((digit) => digit * power <= value * 1.000001)).toPrecision(1));
}

function graticule({ east, north, squeeze, pxADegree, x, y }, [width, height]) {
  const lines = (middle, degrees, most) => {
    const step = roundBelow(degrees / most);
    const first = Math.ceil((middle - degrees / 2) / step);
    return Array.from({ length: Math.floor((middle + degrees / 2) / step) - first + 1 }, (_, at) => Number(((first + at) * step).toFixed(8)));
  };
  const label = (degrees, [positive, negative]) => `${Number(Math.abs(degrees).toFixed(8))}°${degrees < 0 ? negative : positive}`;
  const km = roundBelow(((width / 4) * KM_A_DEGREE) / pxADegree);
  return [
    lines(east, width / pxADegree / squeeze, width / 190).map((each) => positioned(h("span.meridian", null, label(((each + 540) % 360) - 180, "EW")), { left: x(each) })),
    lines(north, height / pxADegree, 2).filter((each) => Math.abs(each) <= 90).map((each) => positioned(h("span.parallel", null, label(each, "NS")), { top: y(each) })),
    positioned(h("span.bar", null, km < 1 ? `${Math.round(km * 1000)} m` : `${km} km`), { width: (km / KM_A_DEGREE) * pxADegree }),
  ];
}

function shortName(station) {
  const letters = [...nameOf(station)];
  return letters.length > LONGEST_NAME ? `${letters.slice(0, LONGEST_NAME - 1).join("")}…` : letters.join("");
}

/** The dots in sight, the most urgent first. Those of one site stand side by side, and a name is given where there is room. */
function laidOut(stations, view, [width, height]) {
  const sharing = new Map();
  const all = stations.map((station) => {
    const [x, y] = view.place(station.place);
    const site = station.place.map((degrees) => degrees.toFixed(4)).join();
    const earlier = sharing.get(site) ?? 0;
    sharing.set(site, earlier + 1);
    return { station, x: x + (earlier % 4) * 0.8 * DOT_PX, y: y + Math.floor(earlier / 4) * 0.8 * DOT_PX };
  });
  const dots = all.filter(({ x, y }) => x > 0 && x < width && y > 0 && y < height);
  const taken = dots.map((dot) => {
    dot.small = dots.length > MANY && ["ok", "unknown"].includes(dot.station.needs);
    const radius = (dot.small ? SMALL_DOT_PX : DOT_PX) / 2;
    return [dot.x - radius, dot.y - radius, dot.x + radius, dot.y + radius];
  });
  const isFree = ([left, top, right, bottom]) =>
    left > 0 && top > 0 && right < width && bottom < height && !taken.some((box) => left < box[2] && right > box[0] && top < box[3] && bottom > box[1]);
  for (const dot of dots.slice(0, MOST_NAMES).filter(({ small }) => !small)) {
    const { x, y } = dot;
    const long = [...shortName(dot.station)].reduce((sum, letter) => sum + (letter > "\u2e80" ? 1.8 : 1) * LETTER_PX, 0);
    const gap = DOT_PX / 2 + 1;
    const boxes = {
      east: [x + gap, y - LINE_PX / 2, x + gap + long, y + LINE_PX / 2],
      west: [x - gap - long, y - LINE_PX / 2, x - gap, y + LINE_PX / 2],
      north: [x - long / 2, y - gap - LINE_PX, x + long / 2, y - gap],
      south: [x - long / 2, y + gap, x + long / 2, y + gap + LINE_PX],
    };
    dot.side = Object.keys(boxes).find((side) => isFree(boxes[side]));
    if (dot.side) taken.push(boxes[dot.side]);
  }
  return dots;
}
