// The page on the station itself. The office has a file of this name too, which adds to the page before starting it.

import { start } from "./station-page.js";

start();
