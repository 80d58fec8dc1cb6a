import { createTidemark } from "tidemark";
import { expect, onTestFinished, test } from "vitest";

const open = (connection) => createTidemark({ connections: { default: connection }, jobs: [] });

test.each([
  ["postgres://127.0.0.1:1/db", { sessionVariables: { work_mem: "1GB" } }],
  ["mysql://127.0.0.1:1/db", { workloadGroup: "etl" }],
  ["embedded:./never-opened", { computeGroup: "etl" }],
])("%s refuses %o by name, before it connects", async (url, options) => {
  const tidemark = await open({ url, ...options });
  onTestFinished(() => tidemark.close());
  await expect(tidemark.sql("SELECT 1")).rejects.toThrow(`sets "${Object.keys(options)[0]}", which only Doris takes`);
});

test.each([
  [{ sessionVariables: { "GLOBAL query_timeout": 1 } }, "is not the name of a variable"],
  [{ sessionVariables: { exec_mem_limit: null } }, "must be text, a number, true or false"],
  [{ workloadGroup: "" }, "is not a group's name"],
])("%o is refused", async (options, fault) => {
  await expect(open({ url: "doris://127.0.0.1:1/db", ...options })).rejects.toThrow(fault);
});
