#pragma once

namespace drypod::html {

inline constexpr const char* kStyleSheet = R"css(
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2330; --faint: #5d6778; --rule: #d5dae3;
  --wash: #f4f6f9; --error: #c62828; --warning: #946200; --first: #1f66c9; --second: #b05c00;
  --signal: #e2f4e6; --wait: #f1e9fb; --dma: #e2eefc; --marked: #fff4d1; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #14181f; --ink: #e4e8ef; --faint: #9aa4b5; --rule: #39414f; --wash: #1d232d;
    --error: #ff7a70; --warning: #e7b44a; --first: #6aa9ff; --second: #f2a24b;
    --signal: #1b3524; --wait: #30264a; --dma: #1a2f4b; --marked: #40371a; } }
body { max-width: 1200px; margin: 0 auto; padding: 16px 24px 64px; background: var(--paper);
  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
section { margin-top: 32px; border-top: 1px solid var(--rule); }
h1 { font-size: 24px; margin-bottom: 0; }
h2 { font-size: 19px; }
h3 { font-size: 15px; margin: 24px 0 6px; }
a { color: inherit; }
code, .source th { font: 13px/1.5 ui-monospace, monospace; }
small, .key, caption, figcaption, .source th { color: var(--faint); }
.key, .explanation { margin: 4px 0; }
.error { color: var(--error); }
.warning { color: var(--warning); }
.scroll { overflow-x: auto; }
.sites { list-style: none; padding: 0; }
.sites small { display: block; margin-left: 28px; }
.badge { display: inline-block; min-width: 18px; margin-right: 4px; border-radius: 9px;
  background: var(--first); color: var(--paper); font: bold 12px/18px system-ui, sans-serif;
  text-align: center; }
.badge.even { background: var(--second); }
table { border-collapse: collapse; }
caption { text-align: left; }
.source { width: 100%; margin-bottom: 8px; background: var(--wash); }
.source td, .source th { padding: 0 6px; white-space: pre; }
.source th { text-align: right; }
.source td:last-child { width: 100%; }
.source .marked { background: var(--marked); }
.waiters td, .waiters th { padding: 3px 18px 3px 0; border-bottom: 1px solid var(--rule);
  text-align: left; }
.timeline { position: relative; }
.timeline > * { position: absolute; }
.timeline > svg { z-index: 1; pointer-events: none; }
.lane { width: 236px; top: 4px; border-bottom: 2px solid var(--ink); font-weight: bold;
  white-space: nowrap; }
.event { box-sizing: border-box; width: 236px; height: 50px; padding: 2px 6px; overflow: hidden;
  border: 1px solid var(--rule); border-radius: 5px; background: var(--wash);
  font-size: 12px; line-height: 15px; }
.event .badge { float: left; }
.event span { display: block; max-height: 30px; overflow: hidden; }
.event small { display: block; font-size: 11px; }
.event.signal { background: var(--signal); }
.event.wait { background: var(--wait); }
.event.dma { background: var(--dma); }
.event.gap { padding-top: 16px; border: 0; background: none; color: var(--faint); text-align: center; }
.event.marked { border: 2px solid var(--error); padding-block: 1px; }
path { fill: none; }
path.link { stroke: var(--faint); stroke-width: 1.3; marker-end: url(#arrow); opacity: .75; }
path.cycle, path.missing { stroke: var(--error); stroke-width: 2; marker-end: url(#alarm); }
path.missing { stroke-dasharray: 5 4; marker-start: url(#alarm); }
#arrow path { fill: var(--faint); }
#alarm path { fill: var(--error); }
.waits rect { fill: var(--wait); stroke: var(--rule); }
.waits text { fill: var(--ink); font-size: 12px; text-anchor: middle; dominant-baseline: central; }
.buffer { margin: 0; }
.buffer svg { max-width: 100%; border: 1px solid var(--faint); background: var(--wash);
  shape-rendering: crispEdges; }
.buffer path { stroke: var(--ink); vector-effect: non-scaling-stroke; }
.buffer ul { list-style: none; margin: 4px 0; padding: 0; }
.buffer i { display: inline-block; width: 24px; height: 12px; margin-right: 8px; }
.first { fill: var(--first); background: var(--first); opacity: .55; }
.second { fill: var(--second); background: var(--second); opacity: .55; }
.apart { fill: var(--faint); background: var(--faint); }
.overlap { fill: var(--error); background: var(--error); opacity: .7; }
)css";

// The heads of the arrows, which the style sheet names.
inline constexpr const char* kArrowHeads =
    R"(<svg width="0" height="0" aria-hidden="true"><defs>)"
    R"(<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">)"
    R"(<path d="M0 0L8 4L0 8z"/></marker>)"
    R"(<marker id="alarm" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto-start-reverse">)"
    R"(<path d="M0 0L8 4L0 8z"/></marker></defs></svg>)";

}  // namespace drypod::html
