/* The browsers, as found on PATH or in $CHROMIUM and $FIREFOX, and the built command. */
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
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

/* Firefox's driver cannot turn scripts off, so it gets a copy without them. */
function withoutScripts(file) {
    const copy = file.replace(/\.\w+$/, ".still$&");
    writeFileSync(copy, readFileSync(file, "utf8").replace(/<script\b.*?<\/script>/gs, ""));
    return copy;
}

/* `faults` collects script errors, dialogs, and requests for anything but the file itself and one that it `embeds`.
 * `file` may be a URL, and then all below it is expected too. */
export async function openFile(browser, file, { fragment = "", embeds = file, faults = [], ...options } = {}) {
    const page = await browser.newPage({ viewport: { width: 1240, height: 800 }, ...options });
    const needsCopy = options.javaScriptEnabled === false && browser.browserType() !== playwright.chromium;
    const url = file.startsWith("http://") ? file : pathToFileURL(needsCopy ? withoutScripts(file) : file).href;
    const isExpected = (address) => [url, pathToFileURL(embeds).href].some((start) => address.startsWith(start));
    page.setDefaultTimeout(60000);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("request", (request) => isExpected(request.url()) || faults.push(`request: ${request.url()}`));
    await page.goto(url + fragment);
    return page;
}
