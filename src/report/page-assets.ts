export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --ink: #1a2230; --soft: #566174; --rule: #e0e4ea; --well: #eff2f6;
  --ok: #15805d; --failed: #c22f3b; --unknown: #9a5b00; --idle: #667185; --accent: #2a62c9;
  --ok-fill: #3aa886; --warned-fill: #c2b535; --throttled-fill: #f0a92b; --errors-fill: #cf3545; --paused-fill: #7a68d638;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #10141b; --card: #191f29; --ink: #e6eaf0; --soft: #9ca8ba; --rule: #2d3644; --well: #232b38;
    --ok: #52c9a2; --failed: #ff858d; --unknown: #f2b84e; --idle: #9ca8ba; --accent: #7fabff;
    --ok-fill: #2f9c7b; --errors-fill: #f0606d; --paused-fill: #9c8cf040;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif; }
main { max-width: 1040px; margin: auto; padding: 28px 20px 40px; display: grid; gap: 16px; }
main > *, .details > * { min-width: 0; }
h1, h2, p, figure, dl, dd, ul { margin: 0; padding: 0; }
h1 { font-size: clamp(21px, 3.4vw, 30px); line-height: 1.25; letter-spacing: -.015em; margin: 4px 0 14px; text-wrap: balance; }
h2 { font-size: 16px; margin-bottom: 8px; overflow-wrap: anywhere; }
h2 .soft { font-weight: 400; margin-left: 4px; }
p, li, td { overflow-wrap: break-word; }
section, .figures > div { background: var(--card); border: 1px solid var(--rule); border-radius: 10px; padding: 16px 18px; }
.soft, dt, th, footer { color: var(--soft); font-size: 13px; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
.outcomes { display: block; width: 100%; height: 10px; border-radius: 5px; margin-bottom: 8px; }
header .why { margin-top: 10px; }
.ok { --fill: var(--ok-fill); --tone: var(--ok); }
.failed, .errors, .invalid { --fill: var(--errors-fill); --tone: var(--failed); }
.unknown, .throttled { --fill: var(--throttled-fill); --tone: var(--unknown); }
.warned { --fill: var(--warned-fill); }
.skipped { --fill: var(--idle); --tone: var(--idle); }
.pending { --fill: #8c97a866; --tone: var(--idle); }
.paused { --fill: var(--paused-fill); }
rect { fill: var(--fill); }
.key { color: var(--soft); font-size: 13px; white-space: nowrap; }
.keys, figcaption { display: flex; flex-wrap: wrap; gap: 0 14px; align-items: baseline; }
.key::before { content: ""; display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 3px; background: var(--fill); }
.key.resumed::before { width: 0; border-radius: 0; border-left: 2px dotted var(--ink); }
.next { border-left: 4px solid var(--accent); }
.next.warned { border-left-color: var(--fill); }
.next li { list-style: none; margin-top: 10px; }
.next .choice { margin: 6px 0 0 20px; list-style: disc; }
code span { display: inline-block; }
code { font: 13px/1.5 ui-monospace, SFMono-Regular, Menlo, Consolas, monospace; background: var(--well); border-radius: 5px; padding: 3px 7px; display: inline-block; overflow-wrap: anywhere; user-select: all; }
.figures { display: flex; flex-wrap: wrap; gap: 10px; }
.figures > div { flex: 1 1 auto; min-width: 145px; padding: 12px 14px; }
.value { font-size: 24px; font-weight: 650; line-height: 1.3; }
.figures > .flagged { border-color: var(--throttled-fill); }
.flagged dd { color: var(--unknown); }
figure + figure { margin-top: 34px; }
figcaption b { font-size: 14px; font-weight: 600; margin-right: auto; }
.chart { display: block; width: calc(100% - 48px); margin: 14px 0 26px 48px; overflow: visible; }
.chart svg { overflow: visible; }
.chart text { fill: var(--soft); font-size: 11px; }
.chart .paused { shape-rendering: crispEdges; }
.grid { stroke: var(--rule); }
line.resumed { stroke: var(--ink); stroke-dasharray: 2 3; }
.line { fill: none; stroke: var(--accent); stroke-width: 1.6; stroke-linejoin: round; vector-effect: non-scaling-stroke; }
.area { fill: var(--accent); opacity: .13; }
.tip { fill: transparent; }
.tip:hover { fill: #8884; }
.details { display: flex; flex-wrap: wrap; gap: inherit; }
.details:empty { display: none; }
.details > * { flex: 1 1 440px; }
.scroll { overflow: auto; }
.tall { max-height: 500px; border-bottom: 1px solid var(--rule); scrollbar-gutter: stable; }
table { width: 100%; border-collapse: collapse; font-size: 14px; }
th, td { padding: 6px 14px 6px 0; text-align: left; vertical-align: top; }
th:last-child, td:last-child { padding-right: 0; }
th { position: sticky; top: 0; background: var(--card); font-weight: 500; white-space: nowrap; }
td { border-top: 1px solid var(--rule); }
td[class]:not(.n, .long, .prose) { color: var(--tone); font-weight: 600; width: 90px; }
.n { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; width: 1%; }
.n + :not(.n) { padding-left: 6px; }
.long, .prose { overflow-wrap: anywhere; min-width: 200px; }
.url { width: 32%; color: var(--soft); font-size: 13px; }
.scroll + p { margin-top: 8px; }
.search { display: flex; flex-wrap: wrap; gap: 4px 12px; align-items: baseline; margin-bottom: 6px; }
input { flex: 0 1 340px; min-width: 0; font: inherit; font-size: 16px; color: inherit; background: var(--page); border: 1px solid var(--idle); border-radius: 7px; padding: 5px 10px; }
[hidden] { display: none; }
@media (max-width: 560px) {
  main { padding: 18px 10px; gap: 12px; }
  section { padding: 14px 12px; }
  table { font-size: 13px; }
  th, td { padding-right: 8px; }
  figcaption b { flex-basis: 100%; }
  tr:has(.prose):not([hidden]) { display: flex; flex-wrap: wrap; padding: 5px 0; }
  tr:has(td.prose) { border-top: 1px solid var(--rule); }
  tr:has(.prose) > *:not(.prose) { flex: 0 1 auto; width: auto; min-width: 78px; text-align: left; }
  tr:has(.prose) > * { border: 0; padding-block: 1px; position: static; }
  .prose { flex-basis: 100%; }
  .n + :not(.n) { padding-left: 0; }
  th.prose { display: none; }
}
@media print { .tall { max-height: none; } .search { display: none; } figure, tr { break-inside: avoid; } }
`;

/** Shows the rows that hold every word typed. The page is whole without it. */
export const SCRIPT = `
for (const search of document.querySelectorAll('.search')) {
  const input = search.querySelector('input');
  const rows = [...search.parentNode.querySelectorAll('tbody tr')];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(' ').toLowerCase());
  input.addEventListener('input', () => {
    const words = input.value.toLowerCase().split(' ').filter(Boolean);
    rows.forEach((row, at) => { row.hidden = !words.every((word) => texts[at].includes(word)); });
    const shown = rows.filter((row) => !row.hidden).length;
    search.querySelector('output').value = words.length ? shown + ' of ' + rows.length + ' rows match' : '';
  });
  search.hidden = false;
}
`;
