// What `apply` would do, as a list that a program can judge.
import type { Change } from "../plan/changes.js";
import type { Progress } from "../plan/progress.js";
import type { AdoptionReport, PlanStep } from "./report.js";

/** One of a job's targets, as `plan` finds it. */
export interface PlannedLevel {
  readonly name: string;
  readonly step: Omit<PlanStep, "target"> | undefined;
}

/** Whether an existing table becomes the job's with no rows to save, so that `adoptions` lacks it. */
export function isTaken(
  name: string,
  stored: Progress | undefined,
  adoptions: readonly AdoptionReport[],
  isRenamed: boolean,
): boolean {
  return (isRenamed || !stored?.levels[name]) && !adoptions.some(({ target }) => target === name);
}

function adoptionStep({ target, rows }: AdoptionReport): PlanStep {
  return { kind: "adopt", target, severity: rows > 0 ? "destructive" : "safe" };
}

function changeStep(change: Change): PlanStep[] {
  if (change.type === "keep") return [{ kind: "remove", target: change.table, severity: "destructive" }];
  const isRetired = (change.type === "level" || change.type === "rollup") && change.how === "dropped";
  return isRetired ? [{ kind: "retire", target: change.name, severity: "safe" }] : [];
}

/** Whether a statement names this table, and not just one whose name starts the same. */
function names(statement: string, level: string): boolean {
  const name = level.slice(level.lastIndexOf(".") + 1);
  return [`"${name}"`, `\`${name}\``].some((quoted) => statement.includes(quoted));
}

/** The steps that rollups and queues share. It is empty only if there is no change, no DDL and nothing to adopt. */
export function commonSteps(
  levels: readonly PlannedLevel[],
  changes: readonly Change[],
  ddl: readonly string[],
  adoptions: readonly AdoptionReport[],
): PlanStep[] {
  const alter = (target: string): PlanStep => ({ kind: "alter", target, severity: "safe" });
  const reopen = (target: string): PlanStep => ({ kind: "reopen", target, severity: "destructive" });
  const steps = [
    ...adoptions.map(adoptionStep),
    ...levels.flatMap(({ name, step }) => {
      if (step) return { kind: step.kind, target: name, severity: step.severity };
      return ddl.some((statement) => names(statement, name)) ? alter(name) : [];
    }),
    ...changes.flatMap(changeStep),
    ...(changes.some(({ type }) => type === "reopen") ? levels.map(({ name }) => reopen(name)) : []),
  ];
  return steps.length === 0 && changes.length + ddl.length > 0 ? levels.map(({ name }) => alter(name)) : steps;
}
