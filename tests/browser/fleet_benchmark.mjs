/* Run by benchmarks/fleet.bench. */
import { statSync } from "node:fs";
import { heapsip, launch, openFile } from "./browser.mjs";
import { manyStacks, writeFleet } from "./profiles.mjs";

const [WORKERS, PROFILES, STACKS] = [100, 28, 1000];
const stacks = [...manyStacks(STACKS)].map((row) => row.stack);
const folder = writeFleet(stacks, WORKERS, PROFILES);
const start = performance.now();
heapsip("report", folder, "-o", "report.html");
const seconds = (performance.now() - start) / 1000;

const browser = await launch();
const page = await openFile(browser, "report.html");
const opened = await page.evaluate(() => performance.getEntriesByType("navigation")[0].loadEventEnd);
await browser.close();
console.log(`report on a week of ${WORKERS} workers, each with ${PROFILES} profiles of ${STACKS} stacks`);
console.log(`  size ${(statSync("report.html").size / 1e6).toFixed(1)} MB (target: under 10)`);
console.log(`  made in ${seconds.toFixed(1)} s, and loaded by Chromium in ${(opened / 1000).toFixed(2)} s`);
