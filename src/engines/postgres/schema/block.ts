/** An anonymous PL/pgSQL block. `body` is all of it but the last END. */
export function block(body: string): string {
  let tag = "$block$";
  while (body.includes(tag)) tag = tag.replace(/\$$/, "_$$");
  return `DO ${tag} ${body} END ${tag}`;
}
