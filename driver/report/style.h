// The report's style sheet. A colour is a class, which sets `color` for HTML and SVG alike.
#pragma once

#include <string_view>

namespace autotune::driver::report {

inline constexpr std::string_view kStyle = R"css(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1b2029; --soft: #5d6675; --rule: #e1e4ea;
  --blue: #2f6fd0; --green: #13875a; --orange: #d9730d; --red: #cc3340; }
@media (prefers-color-scheme: dark) { :root { --page: #14171c; --card: #1d2128; --ink: #e4e7ec; --soft: #9aa3b2;
  --rule: #333945; --blue: #6aa3f5; --green: #45c694; --orange: #f0a050; --red: #f0707a; } }
body { margin: 0 auto; padding: 16px 20px 60px; max-width: 1240px; background: var(--page); color: var(--ink);
  font: 14px/1.4 system-ui, sans-serif; }
h1 { margin: 0 0 12px; font-size: 14px; color: var(--soft); }
h2 { margin: 0; font-size: 22px; overflow-wrap: anywhere; }
h3 { margin: 0 0 8px; font-size: 14px; }
a { color: var(--blue); overflow-wrap: anywhere; }
em { color: var(--soft); }
code, pre { font: 12px/1.45 ui-monospace, monospace; }
code span { color: var(--soft); }
pre { margin: 6px 0; padding: 8px; background: var(--page); border-radius: 4px; }
summary { cursor: pointer; overflow-wrap: anywhere; padding: 2px 0; }
article { content-visibility: auto; contain-intrinsic-size: auto 1900px; }
section + article, article + article { margin-top: 32px; }
section { min-width: 0; padding: 12px 14px; background: var(--card); border: 1px solid var(--rule); border-radius: 8px; }
.panels { display: grid; gap: 12px; grid-template-columns: repeat(2, minmax(0, 1fr)); }
@media (max-width: 900px) { .panels { grid-template-columns: minmax(0, 1fr); } }
.full { grid-column: 1 / -1; }
.stack { display: grid; gap: 12px; min-width: 0; }
.facts { margin: 2px 0 10px; color: var(--soft); }
.remark { padding: 6px 10px; border-left: 3px solid var(--orange); background: var(--card); }
.caption, .legend { margin: 6px 0 0; font-size: 12px; color: var(--soft); }
.legend span { margin-right: 14px; white-space: nowrap; display: inline-block; }
.legend i { display: inline-block; width: 9px; height: 9px; margin-right: 5px; border-radius: 50%; background: currentColor; }
.scroll { overflow: auto; }
.tall { max-height: 440px; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th { font-size: 12px; font-weight: 400; color: var(--soft); white-space: nowrap; }
th, td { padding: 3px 14px 3px 0; text-align: left; }
td { border-top: 1px solid var(--rule); }
.r { text-align: right; white-space: nowrap; }
.bar { display: block; min-width: 70px; height: 8px; border-radius: 4px; background: var(--rule); overflow: hidden; }
.bar span { display: block; height: 100%; background: currentColor; }
.chip { display: inline-block; margin: 1px 0; padding: 0 5px; border-radius: 4px; font-size: 12px; color: var(--soft);
  background: var(--page); }
.chip b { color: var(--ink); }
.chip.best { box-shadow: inset 0 0 0 1px var(--green); }
.blue { color: var(--blue); } .green { color: var(--green); } .orange { color: var(--orange); }
.red { color: var(--red); } .grey { color: var(--soft); }
svg { display: block; }
svg text { font-size: 11px; fill: var(--soft); text-anchor: middle; }
svg .end { text-anchor: end; }
svg .strong { fill: var(--ink); font-size: 12px; }
.interval { width: 160px; height: 12px; }
.grid, .axis, .edge, .line, .dots { fill: none; stroke: currentColor; }
.grid { stroke: var(--rule); } .axis, .edge { stroke: var(--soft); }
.line { stroke-width: 2; stroke-linejoin: round; } .dashed { stroke-dasharray: 5 4; stroke-width: 1.5; }
.dots { stroke-linecap: round; } .faint { stroke-opacity: 0.55; }
.graph { margin: auto; }
.graph rect { fill: var(--page); stroke: var(--soft); }
.input rect { stroke: var(--blue); } .output rect { stroke: var(--green); } .reduction rect { stroke: var(--orange); }
)css";

}  // namespace autotune::driver::report
