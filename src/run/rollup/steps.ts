import { formatTableName } from "../../define/job.js";
import type { Level } from "../../plan/level.js";
import type { AdoptionReport, PlanStep } from "../report.js";
import { commonSteps, isTaken, type PlannedLevel } from "../steps.js";
import { refusalOf } from "./carry/survey.js";
import type { Preview } from "./preview.js";
import { dueViews } from "./views.js";

export function stepsOf(
  { inspection, context, survey, candidate }: Preview,
  adoptions: readonly AdoptionReport[],
): PlanStep[] {
  const { tables, change, statements, stored } = inspection;
  const { job, levels, schema, cursor } = tables;
  const stepOf = (level: Level): PlannedLevel["step"] => {
    if (change?.rekeyed.includes(level.name)) {
      const needs = survey?.needs.filter((need) => need.level === level) ?? [];
      return { kind: "rebuild", severity: refusalOf(job.name, needs) ? "destructive" : "rebuild" };
    }
    if (schema.missing.includes(level)) return { kind: "create", severity: "safe" };
    if (change?.newRows) return { kind: "recompute", severity: "rebuild" };
    const isRenamed = candidate?.predecessor !== undefined;
    return isTaken(level.name, stored, adoptions, isRenamed) ? { kind: "adopt", severity: "safe" } : undefined;
  };
  const planned = levels.map((level) => ({ name: level.name, step: stepOf(level) }));
  const safe = (kind: PlanStep["kind"], target: string): PlanStep => ({ kind, target, severity: "safe" });
  return [
    ...(cursor?.sourceChanges.length ? [safe("track", formatTableName(job.source.table))] : []),
    ...commonSteps(planned, change?.changes ?? [], statements, adoptions),
    ...dueViews(tables, context.progress, false).map(([name]) => safe("view", name)),
  ];
}
