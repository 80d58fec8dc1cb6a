import { at } from "./world.js";

/** A time as a column of this unit holds it, plus some of its smallest steps. */
export function inUnit(unit, time, steps = 0) {
  if (unit === "yyyymmdd") return BigInt(at(time).slice(0, 10).replaceAll("-", "")) + BigInt(steps);
  return BigInt(Date.parse(at(time))) * { us: 1000n, ns: 1_000_000n }[unit] + BigInt(steps);
}
