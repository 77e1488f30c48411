// A station's own page, served from its copy. It takes the place of the station's file of this name.

import "./office-words.js";
import "./copy.js";
import "./review.js";
import { start } from "./station-page.js";

start();
