export const STYLE = `
:root { color-scheme: light dark; --page: #f5f7f9; --card: #fff; --line: #dde3e9; --text: #17212b; --soft: #5a6775;
  --link: #0b62a4; --good: #17734a; --bad: #b9251c; --warn: #8a5a00; --done: #8fcfb4; --owed: #f0a92e;
  --repaired: #5a4bd1; --behind: #b7c0ca; }
@media (prefers-color-scheme: dark) {
  :root { --page: #10161c; --card: #182129; --line: #2b3743; --text: #e4eaf0; --soft: #99a7b5; --link: #72b9f0;
    --good: #5fcf9b; --bad: #ff8d85; --warn: #f0b95a; --done: #2d7a5b; --repaired: #ada3ff; --behind: #4d5966; }
}
* { box-sizing: border-box; }
body { margin: 0 auto; max-width: 1240px; padding: 20px 24px 32px; background: var(--page); color: var(--text);
  font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; }
a { color: var(--link); text-decoration: none; }
a:hover { text-decoration: underline; }
header, nav, form, .bar { display: flex; flex-wrap: wrap; align-items: center; gap: 6px; }
header, .bar { justify-content: space-between; gap: 10px; margin-bottom: 14px; }
h1 { margin: 0; font-size: 22px; overflow-wrap: anywhere; }
h2 { margin: 0; font-size: 15px; }
section > h2 { margin-bottom: 10px; }
section { margin-top: 22px; }
nav a, input, button { padding: 4px 11px; border: 1px solid var(--line); border-radius: 6px; background: var(--card);
  color: inherit; font: inherit; }
nav a[aria-current] { border-color: var(--link); color: var(--link); font-weight: 600; }
.card { margin: 0; overflow-x: auto; border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
div.padded, p.card, dl { padding: 14px; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 9px 14px; text-align: left; white-space: nowrap; }
thead th, dt, .soft { color: var(--soft); font-size: 12.5px; font-weight: 400; }
tbody { border-top: 1px solid var(--line); }
tbody th { font-weight: 600; }
.number { text-align: right; }
.wide { width: 36%; min-width: 200px; }
.error { color: var(--bad); font: 12.5px/1.5 ui-monospace, monospace; white-space: pre-wrap; overflow-wrap: anywhere; }
td.error { padding-top: 0; }
p.error { margin-bottom: 10px; border-color: var(--bad); }
.state { padding: 2px 9px; border-radius: 10px; background: color-mix(in srgb, currentColor 13%, transparent);
  color: var(--soft); font-size: 12.5px; font-weight: 600; vertical-align: middle; white-space: nowrap; }
.ok, .success { color: var(--good); }
.failing, .failure { color: var(--bad); }
.stale, .catching { color: var(--warn); }
dl { display: grid; grid-template-columns: repeat(auto-fill, minmax(180px, 1fr)); gap: 14px; }
dd { margin: 0; font-weight: 600; overflow-wrap: anywhere; }
svg { display: block; width: 100%; height: 14px; border-radius: 3px; background: var(--page); }
.padded svg { height: 24px; margin: 3px 0 10px; }
.axis { display: flex; justify-content: space-between; }
.legend { display: flex; flex-wrap: wrap; gap: 4px 16px; margin: 10px 0 0; }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; border-radius: 2px; }
.done { fill: var(--done); background: var(--done); }
.owed { fill: var(--owed); background: var(--owed); }
.gap { fill: var(--warn); background: var(--warn); }
.held { fill: var(--bad); background: var(--bad); }
.repaired { fill: var(--repaired); background: var(--repaired); }
.behind { fill: var(--behind); background: var(--behind); }
footer { margin-top: 22px; }
`;
