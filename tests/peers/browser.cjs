// Opens a page in Chromium, and prints what a reader would meet: browser.cjs NODE_MODULES CHROMIUM TASK URL FOLDER
// The task `look` leaves a screenshot of each view in the folder, and `wait` stays on a served page while it
// refreshes. A request to anywhere else is reported, and never sent.
const [modules, executablePath, task, url, folder] = process.argv.slice(2);
const { chromium } = require(`${modules}/playwright-core`);

const VIEWS = {
  light: { colorScheme: "light", viewport: { width: 1160, height: 800 } },
  dark: { colorScheme: "dark", viewport: { width: 1160, height: 800 } },
  phone: { colorScheme: "light", viewport: { width: 390, height: 800 }, isMobile: true },
};

async function open(browser, name) {
  const page = await browser.newPage({ ...VIEWS[name], locale: "en-GB", timezoneId: "Asia/Tokyo", deviceScaleFactor: 1.5 });
  const faults = [];
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.message));
  await page.route("**", (route) => {
    if (route.request().url() === url) return route.continue();
    faults.push(route.request().url());
    return route.abort();
  });
  await page.clock.install();
  await page.goto(url);
  return { page, faults };
}

async function look(browser, name) {
  const { page, faults } = await open(browser, name);
  await page.evaluate(() => document.querySelector(".releases details")?.setAttribute("open", ""));
  await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const seen = await page.evaluate(() => ({
    headline: document.querySelector("h1").innerText,
    text: document.querySelector("main").textContent,
    grid: [...document.querySelectorAll(".grid tbody tr")].map((row) => [...row.children].map((cell) => cell.textContent).join(" ")),
    charts: document.querySelectorAll("svg .line").length,
    planted: document.querySelectorAll("main img, main script, main marquee").length,
    lease: { text: document.querySelector("#lease")?.textContent, hover: document.querySelector("#lease time")?.title },
    width: document.documentElement.scrollWidth,
    showsLastNight: (document.querySelector(".grid th:last-child")?.getBoundingClientRect().right ?? 0) <= innerWidth,
    isLive: "live" in document.documentElement.dataset,
  }));
  seen.background = await background();
  await page.click("#theme");
  seen.toggled = await background();
  await page.reload();
  seen.reloaded = await background();
  await page.close();
  return { ...seen, faults };
}

async function wait(browser) {
  const { page } = await open(browser, "phone");
  // So low that the top of every list is out of view.
  await page.setViewportSize({ width: 390, height: 300 });
  const place = () =>
    page.evaluate(() => ({
      focus: document.activeElement.tagName,
      isSame: document.activeElement === window.focused,
      open: document.querySelectorAll("details[open]").length,
      selected: String(getSelection()),
      isScrolled: scrollY > 0,
      // Where the focus is in the window, which must not change when more is added above it.
      top: Math.round(document.activeElement.getBoundingClientRect().top),
      grid: document.querySelector(".scroll")?.scrollLeft,
    }));
  await page.evaluate(() => {
    window.focused = [...document.querySelectorAll("summary, a[href]")].at(-1);
    window.focused.closest("details")?.setAttribute("open", "");
    getSelection().selectAllChildren([...document.querySelectorAll("h3")].at(-1));
    window.focused.focus();
    document.querySelector(".scroll")?.scrollTo(40, 0);
  });
  // From here on, only this script moves the page's clock.
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 5_000);
  const before = await place();

  // The server's own page, with a new headline and one more release in front of the others.
  const fresh = (await (await fetch(url)).text())
    .replace("</h1>", " again</h1>")
    .replace(/<ol class="releases"[^>]*>/, '$&<li id="new"><div><h3>v9</h3></div></li>');
  const requests = [];
  await page.route(url, (route) => requests.push(route));
  const nextRequest = async () => {
    await page.clock.fastForward(60_000);
    while (requests.length === 0) await new Promise((resolve) => setTimeout(resolve, 10));
    return requests.shift();
  };
  const warning = async (state) => (await page.waitForSelector("#stale", { state }), page.textContent("#stale"));
  const answer = (route) => route.fulfill({ contentType: "text/html; charset=utf-8", body: fresh });

  await answer(await nextRequest());
  await page.waitForSelector("h1:has-text('again')");
  const after = await place();

  const [hung, warnings] = [await nextRequest(), []];
  await page.clock.fastForward(30_000);
  warnings.push(await warning("visible"));
  await answer(hung);
  warnings.push(await warning("hidden"));
  await (await nextRequest()).fulfill({ status: 503, body: "it is <b>broken</b>\n" });
  warnings.push(await warning("visible"));
  await answer(await nextRequest());
  warnings.push(await warning("hidden"));
  return { before, after, warnings };
}

(async () => {
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  const seen = task === "wait" ? await wait(browser) : {};
  if (task === "look") for (const name of Object.keys(VIEWS)) seen[name] = await look(browser, name);
  await browser.close();
  console.log(JSON.stringify(seen));
})();
