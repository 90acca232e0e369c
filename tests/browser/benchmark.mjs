/* Run by benchmarks/viewer.bench. Each time is a median, and ends when Chromium has painted the result. */
import { statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { heapsip, launch } from "./browser.mjs";
import { allocated, manyStacks, sampled, writeHistory, writeProfile } from "./profiles.mjs";

const RUNS = 3;
const WEEK_PROFILES = 168;
const median = (numbers) => numbers.sort((a, b) => a - b)[numbers.length >> 1];

/* Runs in the page. Gives the milliseconds from `start` to the end of the next frame. */
function untilPainted(start) {
    return new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));
}

/* By step: the milliseconds until it is painted, and those for which the page's thread ran, which load changes less. */
async function measure(browser, file) {
    const page = await browser.newPage({ viewport: { width: 1240, height: 800 } });
    const session = await page.context().newCDPSession(page);
    await session.send("Performance.enable");
    const threadTime = async () =>
        1000 * (await session.send("Performance.getMetrics")).metrics.find(({ name }) => name === "ThreadTime").value;
    await page.goto(pathToFileURL(file).href);
    const elapsed = { open: await page.evaluate(untilPainted, 0) };
    const busy = { open: await threadTime() };
    const time = async (step, event, action) => {
        await page.evaluate(
            (name) =>
                addEventListener(name, ({ timeStamp }) => (window.began = timeStamp), { capture: true, once: true }),
            event,
        );
        const before = await threadTime();
        await action();
        elapsed[step] = await page.evaluate(untilPainted, await page.evaluate(() => window.began));
        busy[step] = (await threadTime()) - before;
    };
    await page.locator(".picture").evaluate((picture) => picture.scrollIntoView());
    const { x, y, width } = await page.locator(".picture").boundingBox();
    await time("hover", "mousemove", () => page.mouse.move(x + width / 4, y + 70));
    await time("zoom", "mouseup", () => page.mouse.click(x + width / 4, y + 70));
    await time("reset", "keydown", () => page.keyboard.press("Escape"));
    await time("callers", "keydown", () => page.keyboard.press("c"));
    await time("fold", "keydown", () => page.keyboard.press("f"));
    await page.keyboard.press("/");
    await time("search", "keydown", () => page.keyboard.press("7"));
    await page.close();
    return { elapsed, busy };
}

const rows = [...manyStacks(100000)];
writeProfile("new.pb.gz", { rows });
writeProfile("old.pb.gz", { rows: rows.filter((_, i) => i % 3) });
heapsip("flamegraph", "new.pb.gz", "-o", "flamegraph.html");
heapsip("flamegraph", "new.pb.gz", "-o", "flamegraph.svg");
heapsip("diff", "old.pb.gz", "new.pb.gz", "-o", "diff.html");

/* 1,000 stacks that all go on allocating, 1,000 live samples of which a tenth are new each time, and a leak. */
function* week() {
    const stacks = rows.slice(0, 1000).map((row) => row.stack);
    for (let step = 1; step <= WEEK_PROFILES; step++) {
        const seconds = (step * 7 * 86400) / WEEK_PROFILES;
        const held = stacks.map((stack, i) => {
            const renewed = step - ((step + i) % 10);
            return sampled(stack, 1000 * (renewed + 10) + i, { born: Math.max(0, (seconds * renewed) / step) });
        });
        const leak = Array.from({ length: step }, (_, i) =>
            sampled(["main", "leak"], i + 1, { born: (seconds * i) / step }),
        );
        yield { seconds, rows: [...stacks.map((stack) => allocated(stack, step * 1e7)), ...held, ...leak] };
    }
}
writeHistory("week", week());
const start = performance.now();
heapsip("report", "week", "-o", "report.html");
console.log(
    `report on a week in ${WEEK_PROFILES} profiles of 1,000 stacks: ${((performance.now() - start) / 1000).toFixed(1)} s`,
);

const browser = await launch();
console.log(
    `100,000 distinct stacks, and that report, in Chromium ${browser.version()}; ms until painted (and of CPU), median of ${RUNS} (target: open in 1,000)`,
);
const table = {};
for (const file of ["flamegraph.html", "flamegraph.svg", "diff.html", "report.html"]) {
    const runs = [];
    while (runs.length < RUNS) runs.push(await measure(browser, file));
    const middle = (kind, step) => Math.round(median(runs.map((run) => run[kind][step])));
    const times = Object.keys(runs[0].busy).map((step) => [
        step,
        `${middle("elapsed", step)} (${middle("busy", step)})`,
    ]);
    table[file] = { MB: Number((statSync(file).size / 1e6).toFixed(1)), ...Object.fromEntries(times) };
}
console.table(table);
await browser.close();
