/* Usage: node run.mjs [--firefox] FILE[,FILE]... CASE[,CASE]... FORMAT...
 * Runs functions that a FILE.mjs exports, once for each format. It fails if one throws, or if a page has a fault. */
import assert from "node:assert/strict";
import { parseArgs } from "node:util";
import { launch, openFile } from "./browser.mjs";

const { values, positionals } = parseArgs({ options: { firefox: { type: "boolean" } }, allowPositionals: true });
const [files, names, ...formats] = positionals;
const cases = Object.assign({}, ...(await Promise.all(files.split(",").map((file) => import(`./${file}.mjs`)))));
const browser = await launch(values.firefox ? "firefox" : "chromium");
const faults = [];
try {
    for (const name of names.split(",")) {
        for (const format of formats) {
            console.log(`${name} as ${format}`);
            await cases[name]((path, options) => openFile(browser, path, { faults, ...options }), format);
            for (const context of browser.contexts()) await context.close();
        }
    }
} finally {
    await browser.close();
    assert.deepEqual(faults, []);
}
