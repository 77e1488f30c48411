import "./office-words.js";
import "./review-overview.js";
import { frame } from "./overview.js";

frame.start();
