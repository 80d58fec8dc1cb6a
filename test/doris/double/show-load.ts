import type { Execution, Statement } from "./session.js";
import { texts } from "./show.js";
import type { Tokens } from "./tokens.js";
import { wallClock } from "./values.js";

/** Only the one form that Tidemark sends. A load here ends a second after it starts. */
export function parseShowLoad(t: Tokens): Statement {
  t.expect("from");
  const database = t.name();
  t.expect("where", "state", "=");
  t.take("string");
  t.expect("order", "by", "createtime", "desc", "limit");
  const limit = Number(t.take("number"));
  const run = ({ cluster, session }: Execution) => {
    const loads = cluster.labels.visible(database).toReversed().slice(0, limit);
    const rows = loads.map(({ label, startedAt }) => [label, wallClock(startedAt + 1000, session.zone)]);
    return texts(["Label", "LoadFinishTime"], rows);
  };
  return { kind: "show load", run };
}
