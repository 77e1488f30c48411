// What the office adds to a station's page: the way back, and how far the page can be believed.

import { fill, h, icon, notice, unbroken, update } from "./dom.js";
import { byId } from "./frame.js";
import { compareAddress, said } from "./shared.js";
import { additions, historyCard } from "./station-page.js";
import { moment, seconds } from "./times.js";
import { t } from "./words.js";

const back = h("a.button", { href: "../../" });
const doubts = h("section.notices", { id: "copy", "aria-live": "polite" });
const links = h("p.links");
let stationId;

document.head.append(...["office", "review"].map((name) => h("link", { rel: "stylesheet", href: `static/${name}.css` })));
byId("language").before(back);
byId("alerts").before(doubts);
byId("footer").before(links);

additions.push({
  build(station) {
    stationId = station.id;
    fill(back, icon("earlier"), t("network"));
  },
  show({ doubts: texts, lacks, current_to, has_status, standing }) {
    byId("health").hidden = !has_status;
    update(doubts, texts.map((text) => notice("warning", said(text))), lacks.length > 0 && notice("info", lacks.map((text) => h("p", null, said(text)))));
    byId("subtitle").append(...unbroken(current_to ? ` · ${t("copyTo", { time: moment(seconds(current_to)) })}` : ""));
    const channel = historyCard.channel ?? Object.keys(standing.status.channels)[0];
    update(
      links,
      channel && h("a.button", { href: `../../${compareAddress([`${stationId}/${channel}`])}` }, t("compareThis")),
      h("a.button", { href: `../../#${new URLSearchParams({ report: stationId })}` }, t("monthlyReport")),
    );
  },
});
