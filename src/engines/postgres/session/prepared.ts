// Planning a check of the catalog takes several times as long as running it, and each tick sends the same checks.

/** Bounds the memory of the session. Where more statements than this take turns, none is prepared. */
const MAX_STATEMENTS = 128;

/**
 * The prepared statements of one of our own sessions. A session is closed after any failure, so all that is noted here
 * has reached the server.
 */
export class PreparedStatements {
  readonly #processId: number | undefined;
  /** By text, with the least recently used first. One that was used only once has no name. */
  readonly #names = new Map<string, string | undefined>();
  #count = 0;
  #isDirect = false;

  /** `processId` is the one that the server named at login. */
  constructor(processId: number | undefined) {
    this.#processId = processId;
  }

  /** Takes the value of `pg_backend_pid()`. A pooler names another process, and may lend our statements to its other clients. */
  noteBackend(processId: number): void {
    this.#isDirect = processId === this.#processId;
  }

  /**
   * Statements that give the rows of `select`, and that must be sent next. EXECUTE takes its snapshot before its locks,
   * so a table that is rewritten meanwhile looks empty to it. Use it only where that can give no wrong result.
   */
  reuse(select: string): string {
    const isKnown = this.#names.has(select);
    let name = this.#names.get(select);
    const statements: string[] = [];
    if (isKnown && this.#isDirect && name === undefined) {
      name = `tidemark_${++this.#count}`;
      statements.push(`PREPARE ${name} AS ${select}`);
    }
    this.#names.delete(select);
    this.#names.set(select, name);
    if (this.#names.size > MAX_STATEMENTS) {
      const [oldest, oldestName] = this.#names.entries().next().value as [string, string | undefined];
      this.#names.delete(oldest);
      if (oldestName !== undefined) statements.push(`DEALLOCATE ${oldestName}`);
    }
    return [...statements, name === undefined ? select : `EXECUTE ${name}`].join("; ");
  }
}
