/* Run by benchmarks/fleet.bench. */
import { readFileSync, statSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { heapsip, launch } from "./browser.mjs";
import { manyStacks, writeFleet } from "./profiles.mjs";

const [WORKERS, PROFILES, STACKS] = [100, 28, 1000];
const stacks = [...manyStacks(STACKS)].map((row) => row.stack);
const folder = writeFleet(stacks, WORKERS, PROFILES);
/* Field 16 of proc(5) and the next, in hundredths of a second. */
function secondsOfChildren() {
    const fields = readFileSync("/proc/self/stat", "utf8").split(") ")[1].split(" ");
    return (Number(fields[13]) + Number(fields[14])) / 100;
}
heapsip("report", folder, "-o", "report.html");
const making = secondsOfChildren();

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1240, height: 800 } });
const session = await page.context().newCDPSession(page);
await session.send("Performance.enable");
await page.goto(pathToFileURL("report.html").href);
await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
const { metrics } = await session.send("Performance.getMetrics");
const opening = metrics.find(({ name }) => name === "ThreadTime").value;
await browser.close();
console.log(`report on a week of ${WORKERS} workers, each with ${PROFILES} profiles of ${STACKS} stacks`);
console.log(`  size ${(statSync("report.html").size / 1e6).toFixed(1)} MB (target: under 10)`);
console.log(
    `  CPU: ${making.toFixed(1)} s to make it, and ${opening.toFixed(2)} s of Chromium's page thread to open it`,
);
