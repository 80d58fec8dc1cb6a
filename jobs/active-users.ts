import { approxCountDistinct, count, defineRollup } from "tidemark";

// Active users by country and by browser, from page_views(viewed_at, user_id, country, browser).
// A user who changes browser counts once in a country: each level merges sets of users, and never adds up counts.
export default defineRollup({
  name: "active_users",
  source: { table: "page_views", timeColumn: "viewed_at", retention: "90d" },
  target: "active_users_1h",
  grain: "1h",
  dimensions: ["country", "browser"],
  measures: { users: approxCountDistinct("user_id"), views: count() },
  levels: [
    { grain: "1d", table: "active_users_by_country_1d", dimensions: ["country"] },
    { grain: "1d", table: "active_users_by_browser_1d", dimensions: ["browser"] },
    { grain: "1w", table: "active_users_1w", dimensions: [] },
    { grain: "1mo", table: "active_users_1mo", dimensions: [] },
  ],
});
