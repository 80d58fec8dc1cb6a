import { dorisDouble } from "../support/databases.js";
import { dorisOnly } from "./doris-only.js";
import { conformance } from "./suite.js";

conformance(dorisDouble);
dorisOnly(dorisDouble);
