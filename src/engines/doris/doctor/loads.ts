import { SECOND } from "../../../time/duration.js";
import { quote } from "../dialect.js";
import { LABEL_USED, TIMED_OUT, UNFIT_ROWS } from "../errors.js";
import { type LabelState, spendLabel } from "../lease/load.js";
import { type Assumption, expectRefusal, expectSame, onEachFrontEnd, type Sandbox } from "./sandbox.js";

const COLUMNS = "(id, k, v, seq)";
const WITH_SIGN = "(id, k, v, seq, __DORIS_DELETE_SIGN__)";
const UNSAFE = "Do not run Tidemark on this server:";

/** A table with the keys 1 and 2. */
async function filled(sandbox: Sandbox): Promise<string> {
  const { path } = await sandbox.table();
  await sandbox.load(path, `${COLUMNS} VALUES (1, 'a', 10, 5), (2, 'a', 20, 5)`);
  return path;
}

export const LOAD_ASSUMPTIONS: Readonly<Record<string, Assumption>> = {
  settings: {
    claim: "a session can ask for strict loads and consistent reads",
    otherwise: `${UNSAFE} rows could be dropped in silence.`,
    async test({ client }) {
      const rows = await client.rows("SHOW VARIABLES");
      const value = (name: string): unknown => rows.find((row) => row.Variable_name === name)?.Value;
      for (const name of ["enable_insert_strict", "enable_strong_consistency_read"])
        expectSame(name, value(name), "true");
      const optional = ["enable_insert_value_auto_cast", "cloud_partition_version_cache_ttl_ms", "group_commit"];
      return `it also has ${optional.filter((name) => value(name) !== undefined).join(", ") || "no optional setting"}`;
    },
  },
  label: {
    claim: "a load's reply gives its rows and status, and its label cannot be used again",
    otherwise: `${UNSAFE} two runners could write at once.`,
    async test(sandbox) {
      const [{ path }, label] = [await sandbox.table(), sandbox.fresh()];
      const { affectedRows, info } = await sandbox.send(path, label, `${COLUMNS} SELECT 1, 'a', 1, 1`);
      expectSame("the count of rows", affectedRows, 1);
      expectSame(`a status in ${info}`, /'status':'(VISIBLE|COMMITTED)'/i.test(info), true);
      return expectRefusal("a second load", sandbox.send(path, label, `${COLUMNS} SELECT 2, 'a', 1, 1`), LABEL_USED);
    },
  },
  race: {
    claim: "of loads that race for one label, one commits",
    otherwise: `${UNSAFE} two runners could write at once.`,
    async test(sandbox) {
      const [{ path }, label] = [await sandbox.table(), sandbox.fresh()];
      await Promise.allSettled([1, 2, 3, 4].map((n) => sandbox.load(path, `${COLUMNS} SELECT ${n}, 'a', 1, 1`, label)));
      expectSame("counting the winners", await sandbox.read(`SELECT count(*) AS n FROM ${path}`), ["1"]);
    },
  },
  transaction: {
    claim: "a load of no rows tells that a label was used, or else spends it",
    otherwise: "After a crash or a lost reply a job stays stopped.",
    async test(sandbox) {
      const [{ path }, used, unused] = [await sandbox.table(), sandbox.fresh(), sandbox.fresh()];
      const spend = (label: string): Promise<LabelState> =>
        spendLabel(sandbox.client, { database: sandbox.database, label, table: path });
      const row = `${COLUMNS} SELECT 1, 'a', 1, 1`;
      expectSame("an unused label", await spend(unused), "spent");
      await expectRefusal("a load under the spent label", sandbox.send(path, unused, row), LABEL_USED);
      await sandbox.load(path, row, used);
      expectSame("a finished load", await spend(used), "visible");
    },
  },
  "empty-load": {
    claim: "a load with no rows succeeds",
    otherwise: "Every tick that finds nothing new would fail.",
    async test(sandbox) {
      const [{ path }, label] = [await sandbox.table(), sandbox.fresh()];
      expectSame("it", await sandbox.load(path, `${COLUMNS} SELECT id, k, v, seq FROM ${path} LIMIT 0`, label), 0);
      const again = sandbox.send(path, label, `${COLUMNS} SELECT 1, 'a', 1, 1`);
      return again.then(
        () => "its label stays free",
        async () => `its label is spent: ${await expectRefusal("the next load", again, LABEL_USED)}`,
      );
    },
  },
  strict: {
    claim: "one NULL in a NOT NULL column fails a load whole, and frees its label",
    otherwise: `${UNSAFE} a value that does not fit could be cut or dropped in silence.`,
    async test(sandbox) {
      const [path, label] = [await filled(sandbox), sandbox.fresh()];
      const rows = `${COLUMNS} SELECT id, k, 0, CASE WHEN id = 1 THEN 6 END FROM ${path}`;
      await expectRefusal("such a load", sandbox.send(path, label, rows), UNFIT_ROWS);
      expectSame("the table", await sandbox.read(`SELECT id, v FROM ${path}`), ["1 10", "2 20"]);
      expectSame("the label's next load", await sandbox.load(path, `${COLUMNS} SELECT 3, 'a', 1, 1`, label), 1);
    },
  },
  "null-sign": {
    claim: "a NULL delete sign fails a load too",
    otherwise: 'An adopted target of the grain "all" would take values that do not fit. Let Tidemark create that one.',
    isMinor: true,
    async test(sandbox) {
      const path = await filled(sandbox);
      const rows = `${WITH_SIGN} SELECT id, k, v, 6, CASE WHEN id = 1 THEN 0 END FROM ${path}`;
      await expectRefusal("such a load", sandbox.send(path, sandbox.fresh(), rows), UNFIT_ROWS);
    },
  },
  "delete-sign": {
    claim: "one load can read its own table, change one row and delete another",
    otherwise: `${UNSAFE} every write has this form.`,
    async test(sandbox) {
      const path = await filled(sandbox);
      const written = await sandbox.load(path, `${WITH_SIGN} SELECT id, k, v + 1, 6, id - 1 FROM ${path}`);
      expectSame("the table", await sandbox.read(`SELECT id, v FROM ${path}`), ["1 11"]);
      expectSame("the count of rows", written ?? 2, 2);
    },
  },
  sequence: {
    claim: "a write with a lower sequence value is dropped, and one with the same wins",
    otherwise: `${UNSAFE} a runner that has lost its lease could overwrite the next one's progress.`,
    async test(sandbox) {
      const path = await filled(sandbox);
      await sandbox.load(path, `${COLUMNS} VALUES (1, 'a', 11, 4), (2, 'a', 21, 5)`);
      expectSame("the table", await sandbox.read(`SELECT id, v FROM ${path}`), ["1 10", "2 21"]);
    },
  },
  "null-keys": {
    claim: "NULL keys are equal, and differ from the empty text",
    otherwise: "Give each dimension that can be NULL a stand-in, with coalesce().",
    async test(sandbox) {
      const { path } = await sandbox.table();
      await sandbox.load(path, `${COLUMNS} VALUES (1, NULL, 1, 1), (1, '', 2, 1), (2, NULL, 3, 1)`);
      await sandbox.load(path, `${WITH_SIGN} VALUES (1, NULL, 4, 2, 0), (2, NULL, 3, 2, 1)`);
      expectSame("the table", await sandbox.read(`SELECT id, k, v FROM ${path}`), ["1  2", "1 null 4"]);
    },
  },
  text: {
    claim: "text keys keep their quotes, backslashes, letter case and spaces",
    otherwise: "Groups with such keys could merge or change.",
    async test(sandbox) {
      const { path } = await sandbox.table();
      const keys = ["a", "A", "a ", "it's", 'a"b', "a\\b", "a\\%", "a\nb", "数据🙂"];
      await sandbox.load(path, `${COLUMNS} VALUES ${keys.map((key) => `(1, ${quote(key)}, 1, 1)`).join(", ")}`);
      expectSame("the table", await sandbox.read(`SELECT k FROM ${path} GROUP BY k`), keys.sort());
    },
  },
  visibility: {
    claim: "every front end at once sees a load that is visible",
    otherwise: 'Name just one front end, and leave "hosts" out.',
    async test(sandbox) {
      const { path } = await sandbox.table();
      let version = 0;
      await onEachFrontEnd(sandbox.options, async (client, { host }) => {
        await client.rows("SELECT 1 AS one");
        await sandbox.load(path, `${COLUMNS} SELECT 1, 'a', ${++version}, 1`);
        expectSame(host, await sandbox.read(`SELECT v FROM ${path}`, client), [String(version)]);
      });
      return `${version} tried`;
    },
  },
  timeout: {
    claim: "a load that outlasts its timeout is cancelled, and writes nothing",
    otherwise: "A slow load could hold its job for hours, and its span would not be split.",
    async test(sandbox) {
      const [path, label] = [await filled(sandbox), sandbox.fresh()];
      const slow = `SELECT id, k, CAST(sleep(id + 1) AS BIGINT), 6 FROM ${path} WHERE v < 15`;
      const sent = sandbox.client.send(`INSERT INTO ${path} WITH LABEL ${label} ${COLUMNS} ${slow}`, {
        timeout: SECOND,
      });
      // A reply that never came would also speak of time.
      const text = await expectRefusal("a slow load", sent, new RegExp(`^Doris says.*(${TIMED_OUT.source})`, "is"));
      expectSame("the table", await sandbox.read(`SELECT id, v FROM ${path}`), ["1 10", "2 20"]);
      return text;
    },
  },
};
