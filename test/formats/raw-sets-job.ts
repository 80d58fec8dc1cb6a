import { count, countDistinct, defineRollup, sql } from "../../dist/index.js";

/** The job that wrote format-1-raw-sets.sql. It was then given the dimension k, and lost the measure `gone`. */
export default defineRollup({
  name: "visits",
  source: { table: "e", timeColumn: "ts", retention: "forever" },
  target: "visits_1m",
  dimensions: ["k"],
  measures: {
    n: count(),
    users: countDistinct("email"),
    prices: countDistinct("price"),
    pairs: countDistinct(sql`(email, price)`),
  },
  levels: { "1h": "visits_1h" },
  rollingViews: { "3h": "visits_3h" },
});
