/* What a reader sees and does on a page. */
import assert from "node:assert/strict";

export const frame = (page, name) => page.locator(".picture").getByLabel(name, { exact: true }).locator("rect");
export const textOf = async (page, selector) => (await page.locator(selector).innerText()).replace(/\s+/g, " ").trim();
export const crumbs = (page) => page.locator(".breadcrumb button").allTextContents();

/* The share of the picture's width. */
export async function shareOf(page, name) {
    const [box, whole] = [await frame(page, name).boundingBox(), await page.locator(".picture").boundingBox()];
    return Math.round((100 * box.width) / whole.width);
}

export async function click(page, name) {
    await frame(page, name).click({ force: true });
}

export async function tooltipOf(page, name) {
    await frame(page, name).hover({ force: true });
    return textOf(page, ".tooltip:visible");
}

/* As painted: {red, green, blue}. */
export async function colourOf(locator, property = "fill") {
    const colour = await locator.evaluate((element, name) => getComputedStyle(element)[name], property);
    const [red, green, blue] = colour.match(/[\d.]+/g).map(Number);
    return { red, green, blue };
}

export function assertHolds(text, ...parts) {
    for (const part of parts)
        assert.ok(text.includes(part), `${JSON.stringify(part)} is not in ${JSON.stringify(text)}`);
}

export const AWKWARD_NAMES = [
    "</script><script>alert(1)</script>",
    "]]><b onclick='x'>",
    "a & b &amp; c",
    `"double" 'single' \\back`,
    "<!--<script>",
    "%s%n $& ${x}",
    "名前 🦀",
];
/* Each with the text that stands for it. */
export const CONTROL_NAMES = [
    ["\x1b[31mred\x07", "\\x1b[31mred\\x07"],
    ["one\ntwo\u202e\u2028", "one\\x0atwo\\u202e\\u2028"],
];
