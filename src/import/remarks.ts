import { printable } from "../observe/text.js";

/** A construct that has no faithful translation. Thrown to give up on one part of a job. */
export class Untranslatable extends Error {
  readonly line: number;
  readonly remedy: string;

  constructor(line: number, construct: string, remedy: string) {
    super(construct);
    this.line = line;
    this.remedy = remedy;
  }
}

export const USE_QUERY = "Remove it, or write this job by hand with `query`.";

/** What reading one job turned up. Refusals are gathered, so that one message can name them all. */
export class Remarks {
  readonly refusals: Untranslatable[] = [];
  readonly notes: string[] = [];

  refuse(line: number, construct: string, remedy: string): void {
    this.refusals.push(new Untranslatable(line, construct, remedy));
  }

  note(text: string): void {
    this.notes.push(printable(text));
  }

  attempt<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof Untranslatable)) throw error;
      this.refusals.push(error);
      return undefined;
    }
  }
}
