/* Chromium, as found on PATH or in $CHROMIUM, and the built command. */
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export function heapsip(...words) {
    return execFileSync(`${process.env.BUILD}/bin/heapsip`, words, { encoding: "utf8", maxBuffer: 1 << 30 });
}

export function launch() {
    const onPath = process.env.PATH.split(":").map((folder) => `${folder}/chromium`);
    const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
    if (!executablePath) throw new Error("chromium is not on PATH; run `make deps`, or set CHROMIUM");
    return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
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
