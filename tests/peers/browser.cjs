// Opens a page in Chromium, and prints what a reader would meet: browser.cjs NODE_MODULES CHROMIUM URL FOLDER
// It leaves a screenshot of each view in the folder. A request to anywhere else is reported, and never sent.
const [modules, executablePath, url, folder] = process.argv.slice(2);
const { chromium } = require(`${modules}/playwright-core`);

const VIEWS = {
  light: { colorScheme: "light", viewport: { width: 1160, height: 800 } },
  dark: { colorScheme: "dark", viewport: { width: 1160, height: 800 } },
  phone: { colorScheme: "light", viewport: { width: 390, height: 800 }, isMobile: true },
};

async function look(browser, name) {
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
  await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const seen = await page.evaluate(() => ({
    headline: document.querySelector("h1").innerText,
    text: document.querySelector("main").textContent,
    grid: [...document.querySelectorAll(".grid tbody tr")].map((row) => [...row.children].map((cell) => cell.textContent).join(" ")),
    charts: document.querySelectorAll("svg .line").length,
    planted: document.querySelectorAll("main img, main script, main marquee").length,
    lease: { text: document.querySelector("#lease").textContent, hover: document.querySelector("#lease time")?.title },
    width: document.documentElement.scrollWidth,
    showsLastNight: (document.querySelector(".grid th:last-child")?.getBoundingClientRect().right ?? 0) <= innerWidth,
    isLive: "live" in document.documentElement.dataset,
  }));
  seen.background = await background();
  await page.click("#theme");
  seen.toggled = await background();
  if (seen.isLive) {
    await page.evaluate(() => document.querySelector("h1").remove());
    await page.clock.fastForward(60_000);
    await page.waitForSelector("h1");
  }
  await page.close();
  return { ...seen, faults };
}

(async () => {
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  const views = {};
  for (const name of Object.keys(VIEWS)) views[name] = await look(browser, name);
  await browser.close();
  console.log(JSON.stringify(views));
})();
