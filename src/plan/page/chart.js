// Numbers for people, and rates over time.
"use strict";

/** How many seconds a chart goes back. */
const SPAN = 120;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const whole = (count) => count.toLocaleString("en");
const percent = (share) => `${Math.round(100 * share)}%`;
const perSecond = (rate) => `${compact(rate < 10 ? rate.toFixed(1) : rate)}/s`;

function size(bytes) {
  // From 999.5 of a unit on, three digits would round to 1,000.
  const [factor, unit] = [[1e12, "TB"], [1e9, "GB"], [1e6, "MB"], [1e3, "kB"]].find(([factor]) => bytes >= 0.9995 * factor) ?? [1, "B"];
  return `${(bytes / factor).toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`;
}

function timeSpan(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => Math.abs(seconds) >= size) ?? [0.001, "ms"];
  return `${(seconds / size).toLocaleString("en", { maximumFractionDigits: 1 })} ${unit}`;
}

/** Each of `points` has a `time` in seconds, and the rates `in` and `out`. */
function drawChart(points) {
  const [width, top, bottom] = [348, 22, 92];
  const last = points.at(-1);
  const span = Math.min(SPAN, Math.max(10, last.time - points[0].time));
  const highest = Math.max(1, ...points.flatMap((point) => [point.in, point.out]));
  const place = (point, side) => [width * (1 - (last.time - point.time) / span), bottom - ((bottom - top) * point[side]) / highest];
  const line = (side) => svg("polyline", { class: side, points: points.map((point) => place(point, side)).join(" ") });
  const label = (x, y, anchor, text, kind = "") => svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} 110`, role: "img", "aria-label": "Records a second, over time" },
    ...[top, bottom].map((y) => svg("line", { x1: 0, x2: width, y1: y, y2: y })),
    line("in"),
    line("out"),
    label(0, 14, "start", `peak ${perSecond(highest)}`),
    label(width - 110, 14, "end", `— in ${perSecond(last.in)}`, "in"),
    label(width, 14, "end", `╌ out ${perSecond(last.out)}`, "out"),
    label(0, 107, "start", `${timeSpan(Math.round(span))} ago`),
    label(width, 107, "end", "now"),
  );
}
