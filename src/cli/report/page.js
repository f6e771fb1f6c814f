// Moves the graph, and shows the panel that the address names.
"use strict";

const graph = document.getElementById("graph");
const canvas = document.getElementById("canvas");
const [whole, near] = ["whole", "near"].map((id) => document.getElementById(id));
const idOf = (link) => link.getAttribute("href").slice(1);
const nodes = new Map([...graph.querySelectorAll(".node")].map((node) => [idOf(node), node]));
const edges = [...graph.querySelectorAll(".edge")];
const entries = [...document.querySelectorAll("nav li")];
const READABLE_SCALE = 0.55;
const view = { x: 0, y: 0, scale: 1 };

function move(x, y, scale) {
  Object.assign(view, { x, y, scale });
  canvas.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

function centre(element, scale) {
  const box = element.getBBox();
  const x = graph.clientWidth / 2 - (box.x + box.width / 2) * scale;
  move(x, graph.clientHeight / 2 - (box.y + box.height / 2) * scale, scale);
}

function fit(element) {
  const box = element.getBBox();
  centre(element, Math.min(1.2, (graph.clientWidth - 30) / box.width, (graph.clientHeight - 30) / box.height));
}

function showWhole() {
  near.replaceChildren();
  whole.style.display = "";
  fit(whole);
}

function zoom(factor, x = graph.clientWidth / 2, y = graph.clientHeight / 2) {
  const scale = Math.min(3, Math.max(0.01, view.scale * factor));
  move(x - ((x - view.x) * scale) / view.scale, y - ((y - view.y) * scale) / view.scale, scale);
}

// How many steps away each node is that can be reached from `id`.
function reachable(id, from, to) {
  const next = Map.groupBy(edges, (edge) => edge.dataset[from]);
  const steps = new Map([[id, 0]]);
  for (const [one, count] of steps) {
    next.get(one)?.forEach((edge) => steps.has(edge.dataset[to]) || steps.set(edge.dataset[to], count + 1));
  }
  return steps;
}

function dimAllBut(isLit) {
  nodes.forEach((node, id) => node.classList.toggle("dim", !isLit(id)));
  edges.forEach((edge) => edge.classList.toggle("dim", !isLit(edge.dataset.from) || !isLit(edge.dataset.to)));
}

// In a large graph a node's neighbours can be screens away, so copies of them are set around it.
function showNear(above, below) {
  const columns = new Map([...below, ...[...above].map(([id, steps]) => [id, -steps])]);
  const placed = new Map();
  near.replaceChildren();
  whole.style.display = "none";
  let left = 0;
  for (const column of [-2, -1, 0, 1, 2]) {
    const ids = [...columns.keys()].filter((id) => columns.get(id) === column);
    const boxes = ids.map((id, row) => {
      const copy = near.appendChild(nodes.get(id).cloneNode(true));
      const { x, y, width, height } = copy.querySelector("rect").getBBox();
      const middle = (row - ids.length / 2) * (height + 12);
      copy.setAttribute("transform", `translate(${left - x} ${middle - y - height / 2})`);
      return placed.set(id, { left, right: left + width, middle }).get(id);
    });
    left = Math.max(left, ...boxes.map((box) => box.right + 60));
  }
  for (const edge of edges) {
    const [from, to] = [placed.get(edge.dataset.from), placed.get(edge.dataset.to)];
    if (!from || !to || from.left >= to.left) continue;
    const [copy, bend] = [edge.cloneNode(), to.left - 30];
    copy.setAttribute("d", `M${from.right} ${from.middle}C${bend} ${from.middle} ${bend} ${to.middle} ${to.left} ${to.middle}`);
    near.prepend(copy);
  }
  fit(near);
  if (view.scale < READABLE_SCALE) centre(near, READABLE_SCALE);
}

function show() {
  const target = document.getElementById(location.hash.slice(1));
  const panel = target?.closest("section") ?? document.getElementById("overview");
  document.querySelectorAll("section").forEach((section) => (section.hidden = section !== panel));
  document.querySelectorAll("nav li a, .node").forEach((link) => link.classList.toggle("chosen", idOf(link) === panel.id));
  panel.parentElement.scrollTop = 0;
  if (target?.matches("tr")) target.scrollIntoView({ block: "center" });
  if (!nodes.has(panel.id)) {
    if (near.firstChild) showWhole();
    return dimAllBut(() => true);
  }
  const [above, below] = [reachable(panel.id, "to", "from"), reachable(panel.id, "from", "to")];
  dimAllBut((id) => above.has(id) || below.has(id));
  if (isLarge) showNear(above, below);
}

const search = document.getElementById("search");
search.addEventListener("input", () => {
  const words = search.value.toLowerCase().split(" ");
  entries.forEach((entry) => (entry.hidden = !words.every((word) => entry.dataset.words.includes(word))));
  const found = new Set(entries.filter((entry) => !entry.hidden).map((entry) => idOf(entry.firstChild)));
  dimAllBut((id) => !search.value || found.has(id));
});
search.addEventListener("keydown", (event) => {
  if (event.key === "Enter") entries.find((entry) => !entry.hidden)?.firstChild.click();
});

let dragged = 0;
graph.addEventListener("pointerdown", () => (dragged = 0));
graph.addEventListener("pointermove", (event) => {
  if (event.buttons !== 1) return;
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  move(view.x + event.movementX, view.y + event.movementY, view.scale);
});
graph.addEventListener("dragstart", (event) => event.preventDefault());
graph.addEventListener("click", (event) => {
  if (dragged > 4) event.preventDefault();
  else if (event.target === graph) location.hash = "overview";
});
graph.addEventListener("wheel", (event) => {
  event.preventDefault();
  const frame = graph.getBoundingClientRect();
  zoom(Math.exp(-event.deltaY / 400), event.clientX - frame.left, event.clientY - frame.top);
});
document.getElementById("zoom-in").addEventListener("click", () => zoom(1.4));
document.getElementById("zoom-out").addEventListener("click", () => zoom(1 / 1.4));
document.getElementById("fit").addEventListener("click", showWhole);
addEventListener("hashchange", show);
showWhole();
const isLarge = view.scale < READABLE_SCALE;
show();
