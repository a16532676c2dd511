const root = document.documentElement;
const MINUTE = 60_000;

function showLocalTimes(scope) {
  for (const time of scope.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

// Makes `shown` look like `fresh`, and keeps every node that it can. The focus, a selection, the
// scroll positions and what is unfolded all belong to those nodes.
function update(shown, fresh) {
  if (!(shown instanceof Element)) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
  // A node with an id is known by that. The others are matched in their order.
  const kept = wanted.map((node) => {
    const at = old.findIndex((it) => it.nodeName === node.nodeName && it.id === node.id);
    return at < 0 ? null : old.splice(at, 1)[0];
  });
  for (const node of old) node.remove();
  wanted.forEach((node, at) => {
    if (kept[at]) update(kept[at], node);
    const [placed, there] = [kept[at] ?? node, shown.childNodes[at] ?? null];
    if (placed !== there) shown.insertBefore(placed, there);
  });
}

// The newest column of a grid is its last, so a grid that shows its end goes on doing so.
const isAtEnd = (grid) => grid.scrollLeft + grid.clientWidth >= grid.scrollWidth - 1;
const showEnd = (grid) => (grid.scrollLeft = grid.scrollWidth);
const grids = () => [...document.querySelectorAll(".scroll")];

function sayStale(reason) {
  const stale = document.getElementById("stale");
  stale.hidden = !reason;
  stale.textContent = reason ? `Not updating: ${reason}` : "";
}

let isRefreshing = false;
async function refresh() {
  if (document.hidden || isRefreshing) return;
  isRefreshing = true;
  // A slow answer is still welcome, so the warning comes long before the request is given up.
  const request = new AbortController();
  const timers = [
    setTimeout(() => sayStale("the server does not answer."), MINUTE / 3),
    setTimeout(() => request.abort(), 5 * MINUTE),
  ];
  try {
    const reply = await fetch(location.pathname, { signal: request.signal });
    const text = await reply.text();
    if (!reply.ok) return sayStale(text.trim() || `the server answered ${reply.status}.`);
    const fresh = new DOMParser().parseFromString(text, "text/html");
    const scrolledBack = grids().filter((grid) => !isAtEnd(grid));
    showLocalTimes(fresh);
    for (const part of ["main", ".project", "title"]) update(document.querySelector(part), fresh.querySelector(part));
    grids().filter((grid) => !scrolledBack.includes(grid)).forEach(showEnd);
    sayStale("");
  } catch {
    sayStale("the server does not answer.");
  } finally {
    timers.forEach(clearTimeout);
    isRefreshing = false;
  }
}

// A browser may refuse a page its storage. The theme then lasts until the page is closed.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

const [theme, chosen] = [document.getElementById("theme"), withStorage((it) => it.getItem("lexops-theme"))];
if (chosen === "light" || chosen === "dark") root.dataset.theme = chosen;
theme.hidden = false;
theme.addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  withStorage((it) => it.setItem("lexops-theme", root.dataset.theme));
});

showLocalTimes(document);
grids().forEach(showEnd);
if ("live" in root.dataset) {
  setInterval(refresh, MINUTE);
  document.addEventListener("visibilitychange", refresh);
}
