import { hasCode, TidemarkError } from "../errors.js";

/** An error stops a job or makes its numbers wrong. A warning may, or makes it slow. */
export type Verdict =
  | { readonly severity: "ok"; readonly message: string; readonly remedy?: undefined }
  | { readonly severity: "warning" | "error"; readonly message: string; readonly remedy: string };

export type Checked = Verdict & { readonly check: string };

/** By name. A check that does not apply gives no verdict. */
export type Checks<Subject> = Readonly<Record<string, (subject: Subject) => Promise<Verdict | Verdict[]>>>;

export function ok(message: string): Verdict {
  return { severity: "ok", message };
}

export function warning(message: string, remedy: string): Verdict {
  return { severity: "warning", message, remedy };
}

export function fault(message: string, remedy: string): Verdict {
  return { severity: "error", message, remedy };
}

export function failure(error: unknown): Verdict {
  const message =
    error instanceof TidemarkError ? error.privateMessage : error instanceof Error ? error.message : String(error);
  if (hasCode(error, "TOO_BIG")) {
    return warning(`the check was given up: ${message}`, "Mend any other finding, and try again when the load is low.");
  }
  return fault(message, (error instanceof TidemarkError && error.hint) || "Mend that, and run the doctor again.");
}

/** One after another. A check that throws is a finding, and the rest still run. */
export async function runChecks<Subject>(checks: Checks<Subject>, subject: Subject): Promise<Checked[]> {
  const findings: Checked[] = [];
  for (const [check, run] of Object.entries(checks)) {
    const verdicts = [await run(subject).catch(failure)].flat();
    findings.push(...verdicts.map((verdict) => ({ check, ...verdict })));
  }
  return findings;
}
