/* Usage: node run.mjs FILE CASE FORMAT...
 * Runs one function that FILE.mjs exports, once for each format. It fails if that throws, or if a page has a fault. */
import assert from "node:assert/strict";
import { launch, openFile } from "./browser.mjs";

const [file, name, ...formats] = process.argv.slice(2);
const cases = await import(`./${file}.mjs`);
const browser = await launch();
const faults = [];
try {
    for (const format of formats) {
        console.log(`as ${format}`);
        await cases[name]((path, options) => openFile(browser, path, { faults, ...options }), format);
    }
} finally {
    await browser.close();
    assert.deepEqual(faults, []);
}
