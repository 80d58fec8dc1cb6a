import { count, defineRollup, first, last, max, min, ratio, sql, stddev, sum } from "tidemark";

// A candle for each symbol, by minute, hour and day, from trades(traded_at, symbol, price, volume).
export default defineRollup({
  name: "price_candles",
  source: { table: "trades", timeColumn: "traded_at" },
  target: "candles_1m",
  dimensions: ["symbol"],
  measures: {
    open_price: first<number>("price"),
    high_price: max<number>("price"),
    low_price: min<number>("price"),
    close_price: last<number>("price"),
    trades: count(),
    volume: sum("volume"),
    // The mean price, weighted by volume.
    vwap: ratio(sum(sql`price * volume`), sum("volume")),
    spread: stddev("price"),
    price_of_largest_trade: last<number>("price", { by: "volume" }),
  },
  levels: { "1h": "candles_1h", "1d": "candles_1d" },
});
