/* The browsers, as found on PATH or in $CHROMIUM and $FIREFOX, and the built command. */
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import playwright from "playwright-core";

export function heapsip(...words) {
    return execFileSync(`${process.env.BUILD}/bin/heapsip`, words, { encoding: "utf8", maxBuffer: 1 << 30 });
}

function findProgram(name, variable) {
    const onPath = process.env.PATH.split(":").map((folder) => `${folder}/${name}`);
    const path = process.env[variable] ?? onPath.find(existsSync);
    if (!path) throw new Error(`${name} is not on PATH; run \`make deps\`, or set ${variable}`);
    return path;
}

/* Playwright's `firefox` needs a patched build. Its driver for WebDriver BiDi takes a stock one. */
export function launch(name = "chromium") {
    if (name === "firefox")
        return playwright._bidiFirefox.launch({ executablePath: findProgram("firefox-esr", "FIREFOX") });
    const executablePath = findProgram("chromium", "CHROMIUM");
    return playwright.chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/* `faults` collects script errors, dialogs, and requests for anything but the file itself. */
export async function openFile(browser, file, { fragment = "", faults = [], ...options } = {}) {
    const page = await browser.newPage({ viewport: { width: 1240, height: 800 }, ...options });
    const url = pathToFileURL(file).href;
    page.setDefaultTimeout(60000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("request", (request) => request.url().startsWith(url) || faults.push(`request: ${request.url()}`));
    await page.goto(url + fragment);
    return page;
}
