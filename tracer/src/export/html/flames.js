"use strict";
// Draws what flames.rs encodes. Names reach the page only as text, never as markup.
const ROW_PIXELS = 18;
const THINNEST_SHARE = 0.001;
const byId = (id) => document.getElementById(id);
const [opening, ...trees] = JSON.parse(byId("data").textContent).filter(Boolean);
const [kind, moment, slider, since, search] =
  ["kind", "moment", "slider", "since", "search"].map(byId);
let zoomed = 0;

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 999.5; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit > 0 && bytes < 99.95 ? 1 : 0)} ${units[unit]}`;
}

function prepare(tree) {
  tree.frames = [{ name: "all", style: "marker", children: [] }];
  for (let at = 0; at < tree.nodes.length; at += 2) {
    const [parent, [name, style]] = [tree.nodes[at], tree.names[tree.nodes[at + 1]]];
    tree.frames[parent].children.push(tree.frames.length);
    tree.frames.push({ name, style, parent, children: [] });
  }
  const name = (node) => tree.frames[node].name;
  const byName = (a, b) => (name(a) > name(b)) - (name(a) < name(b));
  tree.frames.forEach((frame) => frame.children.sort(byName));
}

// Each frame's own bytes at a moment.
function ownBytes(tree, index) {
  const own = new Float64Array(tree.frames.length);
  for (const changes of tree.changes.slice(0, index + 1)) {
    for (let at = 0; at < changes.length; at += 2) own[changes[at]] = changes[at + 1];
  }
  return own;
}

// What each frame holds with its callees, or what the stacks under it that grew have gained.
function widths(tree) {
  const before = ownBytes(tree, since.selectedIndex - 1);
  const held = ownBytes(tree, moment.selectedIndex).map((own, at) => Math.max(own - before[at], 0));
  for (let node = held.length - 1; node > 0; node--) held[tree.frames[node].parent] += held[node];
  return held;
}

function draw() {
  const tree = trees[kind.selectedIndex];
  const held = widths(tree);
  while (zoomed > 0 && held[zoomed] === 0) zoomed = tree.frames[zoomed].parent;
  const wanted = search.value.toLowerCase();
  const boxes = document.createDocumentFragment();
  let rows = 0;
  const box = (node, depth, left, width) => {
    const { name, style } = tree.frames[node];
    const element = boxes.appendChild(document.createElement("button"));
    element.className = wanted && name.toLowerCase().includes(wanted) ? "found" : style;
    element.textContent = width > 0.3 ? `${name}  ${size(held[node])}` : name;
    element.title = `${name}\n${size(held[node])}, ${(100 * held[node] / held[0]).toFixed(1)}%`;
    element.dataset.bytes = held[node];
    element.style.cssText = `top:${depth * ROW_PIXELS}px;left:${100 * left}%;width:${100 * width}%`;
    element.onclick = () => {
      zoomed = node;
      draw();
    };
    rows = Math.max(rows, depth + 1);
    return element;
  };
  const branch = (node, depth, left) => {
    const width = held[node] / held[zoomed];
    if (!(width >= THINNEST_SHARE)) return;
    box(node, depth, left, width);
    for (const child of tree.frames[node].children) {
      branch(child, depth + 1, left);
      left += held[child] / held[zoomed];
    }
  };
  const callers = [];
  for (let node = zoomed; node > 0; ) callers.unshift((node = tree.frames[node].parent));
  callers.forEach((node, depth) => box(node, depth, 0, 1).classList.add("caller"));
  branch(zoomed, callers.length, 0);
  byId("graph").replaceChildren(boxes);
  byId("graph").style.height = `${rows * ROW_PIXELS}px`;
  slider.value = moment.selectedIndex;
  const verb = since.selectedIndex > 0 ? "The stacks that grew gained" : "Stacks hold";
  byId("summary").textContent = `${verb} ${size(held[0])} of ${tree.memory} memory.`;
  byId("folded").textContent = tree.thinnest
    ? `To keep this file small, frames that never hold ${size(tree.thinnest)} count as their ` +
      "caller's. The SVG export of an epoch has them."
    : "";
}

for (const tree of trees) {
  prepare(tree);
  kind.add(new Option(tree.memory));
}
for (const label of opening.labels) {
  moment.add(new Option(label));
  since.add(new Option(label));
}
moment.selectedIndex = opening.moment;
since.selectedIndex = (opening.since ?? -1) + 1;
slider.max = opening.labels.length - 1;
slider.addEventListener("input", () => (moment.selectedIndex = slider.value));
kind.addEventListener("input", () => (zoomed = 0));
slider.form.addEventListener("input", draw);
slider.form.addEventListener("submit", (event) => event.preventDefault());
if (trees.length > 0) draw();
