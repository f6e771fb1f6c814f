// Moves the graph, and shows the panel that the address names.
"use strict";

const graph = document.getElementById("graph");
const canvas = document.getElementById("canvas");
const idOf = (link) => link.getAttribute("href").slice(1);
const nodes = new Map([...graph.querySelectorAll(".node")].map((node) => [idOf(node), node]));
const edges = [...graph.querySelectorAll(".edge")];
const entries = [...document.querySelectorAll("nav li")];
const READABLE_SCALE = 0.7;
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

function fit() {
  const box = canvas.getBBox();
  centre(canvas, Math.min(1.2, (graph.clientWidth - 30) / box.width, (graph.clientHeight - 30) / box.height));
}

function zoom(factor, x = graph.clientWidth / 2, y = graph.clientHeight / 2) {
  const scale = Math.min(3, Math.max(0.01, view.scale * factor));
  move(x - ((x - view.x) * scale) / view.scale, y - ((y - view.y) * scale) / view.scale, scale);
}

function reachable(id, from, to) {
  const next = Map.groupBy(edges, (edge) => edge.dataset[from]);
  const found = new Set([id]);
  for (const one of found) next.get(one)?.forEach((edge) => found.add(edge.dataset[to]));
  return found;
}

function dimAllBut(isLit) {
  nodes.forEach((node, id) => node.classList.toggle("dim", !isLit(id)));
  edges.forEach((edge) => edge.classList.toggle("dim", !isLit(edge.dataset.from) || !isLit(edge.dataset.to)));
}

function bringIntoView(node) {
  const [box, frame] = [node, graph].map((element) => element.getBoundingClientRect());
  const isInside = box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
  if (view.scale < READABLE_SCALE / 2) centre(node, READABLE_SCALE);
  else if (!isInside) centre(node, view.scale);
}

function show() {
  const target = document.getElementById(location.hash.slice(1));
  const panel = target?.closest("section") ?? document.getElementById("overview");
  document.querySelectorAll("section").forEach((section) => (section.hidden = section !== panel));
  document.querySelectorAll("nav li a, .node").forEach((link) => link.classList.toggle("chosen", idOf(link) === panel.id));
  panel.parentElement.scrollTop = 0;
  if (target?.matches("tr")) target.scrollIntoView({ block: "center" });
  if (!nodes.has(panel.id)) return dimAllBut(() => true);
  const [above, below] = [reachable(panel.id, "to", "from"), reachable(panel.id, "from", "to")];
  dimAllBut((id) => above.has(id) || below.has(id));
  bringIntoView(nodes.get(panel.id));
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
document.getElementById("fit").addEventListener("click", fit);
addEventListener("hashchange", show);
fit();
show();
