import { CommanderError } from "commander";
import { describeErrorPrivately, type ErrorCode, TidemarkError } from "../errors.js";
import { printJson, warn, withoutPasswords } from "./output.js";

export const EXIT_DIFFERENCES = 3;

/** BUSY is not a failure: another runner is working on that job. */
export function exitCodeOf(outcomes: readonly { readonly errorCode?: ErrorCode | undefined }[]): number {
  const codes = outcomes.map(({ errorCode }) => errorCode).filter((code) => code !== undefined && code !== "BUSY");
  if (codes.includes("BAD_JOB") || codes.includes("BAD_USAGE")) return 2;
  return codes.length > 0 ? 1 : 0;
}

/** Ends a command that could not produce its result. */
export function fail(error: unknown, asJson: boolean): void {
  const isMisuse = error instanceof CommanderError;
  const errorCode = isMisuse ? "BAD_USAGE" : error instanceof TidemarkError ? error.code : "FAILED";
  const message = withoutPasswords(describeErrorPrivately(error));
  if (!isMisuse) warn(`error: ${message}`);
  if (asJson) printJson({ error: message, errorCode });
  process.exitCode = exitCodeOf([{ errorCode }]) || 1;
}
