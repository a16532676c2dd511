const root = document.documentElement;

function settle() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
  // The last night is the one that matters most.
  for (const grid of document.querySelectorAll(".scroll")) grid.scrollLeft = grid.scrollWidth;
}

async function refresh() {
  const stale = document.getElementById("stale");
  try {
    const reply = await fetch(location.pathname);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    for (const { id } of document.querySelectorAll("details[open]")) fresh.querySelector(`#${id}`)?.setAttribute("open", "");
    document.querySelector("main").replaceChildren(...fresh.children);
    settle();
    stale.hidden = true;
  } catch {
    stale.hidden = false;
  }
}

const theme = document.getElementById("theme");
theme.hidden = false;
theme.addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
});

settle();
if ("live" in root.dataset) setInterval(() => document.hidden || refresh(), 60_000);
