/* Run by benchmarks/viewer.bench. Each time is a median, and ends when Chromium has painted the result. */
import { statSync } from "node:fs";
import { heapsip, launch, openFile } from "./browser.mjs";
import { manyStacks, writeProfile } from "./profiles.mjs";

const RUNS = 5;
const median = (numbers) => numbers.sort((a, b) => a - b)[numbers.length >> 1];

/* Runs in the page. Gives the milliseconds from `start` to the end of the next frame. */
function untilPainted(start) {
    return new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));
}

async function timeOf(page, event, action) {
    await page.evaluate(
        (name) => addEventListener(name, ({ timeStamp }) => (window.began = timeStamp), { capture: true, once: true }),
        event,
    );
    await action();
    return page.evaluate(untilPainted, await page.evaluate(() => window.began));
}

async function measure(browser, file) {
    const page = await openFile(browser, file);
    const times = { open: await page.evaluate(untilPainted, 0) };
    const { x, y, width } = await page.locator(".picture").boundingBox();
    times.hover = await timeOf(page, "mousemove", () => page.mouse.move(x + width / 4, y + 70));
    times.zoom = await timeOf(page, "mouseup", () => page.mouse.click(x + width / 4, y + 70));
    times.reset = await timeOf(page, "keydown", () => page.keyboard.press("Escape"));
    times.callers = await timeOf(page, "keydown", () => page.keyboard.press("c"));
    await page.keyboard.press("/");
    times.search = await timeOf(page, "keydown", () => page.keyboard.press("7"));
    await page.close();
    return times;
}

const rows = [...manyStacks(100000)];
writeProfile("new.pb.gz", { rows });
writeProfile("old.pb.gz", { rows: rows.filter((_, i) => i % 3) });
heapsip("flamegraph", "new.pb.gz", "-o", "flamegraph.html");
heapsip("flamegraph", "new.pb.gz", "-o", "flamegraph.svg");
heapsip("diff", "old.pb.gz", "new.pb.gz", "-o", "diff.html");

const browser = await launch();
console.log(
    `100,000 distinct stacks in Chromium ${browser.version()}; ms until painted, median of ${RUNS} (target: open in 1,000)`,
);
const table = {};
for (const file of ["flamegraph.html", "flamegraph.svg", "diff.html"]) {
    const runs = [];
    while (runs.length < RUNS) runs.push(await measure(browser, file));
    const times = Object.keys(runs[0]).map((step) => [step, Math.round(median(runs.map((run) => run[step])))]);
    table[file] = { MB: Number((statSync(file).size / 1e6).toFixed(1)), ...Object.fromEntries(times) };
}
console.table(table);
await browser.close();
