import { mkdir, open, readFile, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { LIMITS } from "../define/limits.js";
import { badUsage, describeError } from "../errors.js";
import { printable } from "../observe/text.js";
import { Diagnostics } from "./diagnostics.js";
import { sameName } from "./expression.js";
import { cutOverSteps, renderJobFile } from "./job-file.js";
import { DeclaredTables, fullName, mayBeSameTable } from "./tables.js";
import { excerpt, splitStatements, type Statement } from "./tokens.js";
import { oldJobName, type Rollup, translate } from "./translate.js";

interface ImportedJob {
  name: string;
  /** The job file that was written. */
  file: string;
  target: string;
  /** The steps that retire the old job, in order. */
  cutOver: string[];
  /** Where the new job differs from the old, and the old job's faults. */
  notes: string[];
}

interface Translation {
  readonly rollup: Rollup;
  readonly file: string;
  readonly notes: string[];
}

const MAX_PROBLEMS_SHOWN = 50;

/** Writes a job file for each Doris CREATE JOB in `sqlFile`: all of them, or none. */
export async function importJobs(
  sqlFile: string,
  jobsFolder: string,
): Promise<{ jobs: ImportedJob[]; skipped: string[] }> {
  const sql = await readSql(sqlFile);
  const lexing = new Diagnostics();
  const statements = lexing.attempt(() => splitStatements(sql)) ?? [];
  let problems = describeRefusals("the file", lexing);

  const tables = new DeclaredTables();
  const others = statements.filter((statement) => oldJobName(statement) === undefined && !tables.record(statement));
  const translations: Translation[] = [];
  let database: string | undefined;
  for (const statement of statements) {
    if (sameName(statement.tokens[0]?.text, "use")) database = statement.tokens.at(-1)?.value;
    const oldName = oldJobName(statement);
    const diagnostics = new Diagnostics();
    refuseHiddenJob(statement, diagnostics);
    const rollup =
      oldName === undefined ? undefined : diagnostics.attempt(() => translate(statement, tables, diagnostics));
    if (rollup) {
      if (database) diagnostics.note(`The old job was created after USE ${database}: the connection must name it too.`);
      // With a dot in it, the name could pass for a declaration file or a test.
      const file = join(jobsFolder, `${rollup.name.replaceAll(".", "_")}.ts`);
      const translation = { rollup, file, notes: diagnostics.notes };
      refuseClashes(translation, translations, statement.line, diagnostics);
      translations.push(translation);
    }
    problems = problems.concat(describeRefusals(oldName === undefined ? "the file" : `job ${oldName}`, diagnostics));
  }

  if (problems.length > 0) {
    const lines = [`cannot import ${sqlFile}:`, ...problems.slice(0, MAX_PROBLEMS_SHOWN)].map((line) =>
      printable(line),
    );
    if (problems.length > MAX_PROBLEMS_SHOWN) lines.push(`and ${problems.length - MAX_PROBLEMS_SHOWN} more.`);
    throw badUsage(lines.join("\n  "), "Nothing was written: change the file and import it again.");
  }
  if (translations.length === 0) {
    throw badUsage(
      printable(`${sqlFile} holds no CREATE JOB`),
      "Put the INSERT after CREATE JOB name ON SCHEDULE EVERY 1 MINUTE DO.",
    );
  }
  await writeAll(translations, jobsFolder);
  return {
    jobs: translations.map(({ rollup, file, notes }) => ({
      name: rollup.name,
      file,
      target: fullName(rollup.target.table),
      cutOver: cutOverSteps(rollup, file),
      notes,
    })),
    skipped: others.map(describeStatement),
  };
}

async function readSql(sqlFile: string): Promise<string> {
  const shown = printable(sqlFile);
  const unreadable = (error: NodeJS.ErrnoException): never => {
    const cause = error.code === "ENOENT" ? "there is no such file" : printable(error.message);
    throw badUsage(`cannot read ${shown}: ${cause}`, "Give the path of a file that holds a CREATE JOB statement.");
  };
  const stats = await stat(sqlFile).catch(unreadable);
  if (!stats.isFile()) unreadable(new Error("it is not a file"));
  if (stats.size > LIMITS.importFileBytes) {
    throw badUsage(`${shown} is larger than 1 MB`, "Keep only its CREATE JOB and CREATE TABLE statements.");
  }
  const bytes = await readFile(sqlFile).catch(unreadable);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    throw badUsage(`${shown} is not UTF-8 text`, "Save it as UTF-8.");
  }
}

/** A missing `;` would otherwise let a job be skipped with the statement before it. */
function refuseHiddenJob({ tokens }: Statement, diagnostics: Diagnostics): void {
  const hidden = tokens.find(
    ({ text }, at) => at > 0 && sameName(text, "create") && sameName(tokens[at + 1]?.text, "job"),
  );
  if (hidden) diagnostics.refuse(hidden.line, "a CREATE JOB inside another statement", "Put a ; before it.");
}

function refuseClashes(job: Translation, earlier: Translation[], line: number, diagnostics: Diagnostics): void {
  const { table } = job.rollup.target;
  const namesake = earlier.find(({ file }) => sameName(file, job.file));
  if (namesake) diagnostics.refuse(line, `the same file name as job ${namesake.rollup.oldName}`, "Rename one of them.");
  const sharer = earlier.find(({ rollup }) => mayBeSameTable(rollup.target.table, table));
  if (sharer) {
    const construct = `the target ${fullName(table)}, which job ${sharer.rollup.oldName} also writes`;
    diagnostics.refuse(
      line,
      construct,
      "Two jobs cannot share a target: keep one, and let its `sweeps` catch late rows.",
    );
  }
}

function describeRefusals(subject: string, { refusals }: Diagnostics): string[] {
  return refusals
    .toSorted((one, other) => one.line - other.line)
    .map(({ line, message, remedy }) => `${subject}, line ${line}: cannot translate ${message}. ${remedy}`);
}

/** Stops before any string, which could be a password. */
function describeStatement({ tokens, line }: Statement): string {
  const end = tokens.findIndex(({ kind, text }) => kind === "string" || /^(?:[(=]|select|values)$/i.test(text));
  return printable(`line ${line}: ${excerpt(tokens.slice(0, end < 0 ? 8 : Math.min(end, 8)))}`);
}

async function writeAll(translations: readonly Translation[], jobsFolder: string): Promise<void> {
  const written: string[] = [];
  try {
    await mkdir(jobsFolder, { recursive: true });
    for (const { rollup, file } of translations) {
      const handle = await open(file, "wx");
      written.push(file);
      await handle.writeFile(renderJobFile(rollup)).finally(() => handle.close());
    }
  } catch (error) {
    await Promise.all(written.map((file) => rm(file)));
    const { code, syscall, path } = error as NodeJS.ErrnoException;
    if (code === "EEXIST" && syscall === "open") {
      throw badUsage(
        printable(`${path} already exists`),
        "Nothing was written: move that file away, or rename the job.",
      );
    }
    throw badUsage(
      printable(`cannot write to ${jobsFolder}: ${describeError(error)}`),
      "Nothing was written: give a folder that you can write to.",
    );
  }
}
