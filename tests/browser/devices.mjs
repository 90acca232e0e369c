/* Cases of tests/viewer.bats: small windows, fingers, mice and keys. */
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { SERVER, draw, drawDiff } from "./drawing.mjs";
import { MB, live } from "./profiles.mjs";
import { assertHolds, click, crumbs, frame, textOf, tooltipOf } from "./reader.mjs";

const PHONE = { viewport: { width: 360, height: 740 } };
const tower = (depth, name) => Array.from({ length: depth }, (_, i) => `${name}${i}`);
const overlap = (a, b) =>
    a.x < b.x + b.width - 1 && b.x < a.x + a.width - 1 && a.y < b.y + b.height - 1 && b.y < a.y + a.height - 1;
const fragmentOf = (page) => page.evaluate(() => location.hash);

export async function narrow(open, format) {
    const stack = tower(9, "a_function_with_a_long_name_");
    const page = await open(drawDiff(format, { rows: [live(stack, 100 * MB)] }, { rows: [live(stack, 900 * MB)] }));
    await click(page, stack[8]);
    await page.getByLabel("Search").fill("name_3");
    for (const width of [900, 700, 640, 360]) {
        await page.setViewportSize({ width, height: 740 });
        const parts = page.locator(".bar :is(button, select, input, .total, .matches):visible");
        const boxes = await parts.evaluateAll((all) => all.map((one) => one.getBoundingClientRect().toJSON()));
        assert.equal(boxes.length, 16);
        for (const [i, box] of boxes.entries()) {
            assert.ok(box.x >= 0 && box.right <= width, `part ${i} is inside ${width} px`);
            assert.ok(!boxes.slice(0, i).some((other) => overlap(box, other)), `part ${i} is alone at ${width} px`);
        }
    }
    await page.getByRole("button", { name: stack[5] }).click();
    assert.equal((await crumbs(page)).at(-1), stack[5]);
}

export async function touch(open, format) {
    const page = await open(draw(format, { rows: SERVER }), { ...PHONE, hasTouch: true, isMobile: true });
    const tap = (name) => frame(page, name).tap({ force: true });
    assert.equal((await page.locator(".page").boundingBox()).width, 360);
    await tap("serve");
    assertHolds(await textOf(page, ".tooltip:visible"), "serve", "60.0 MB");
    const { x, y, width, height } = await page.locator(".tooltip").boundingBox();
    assert.ok(x >= 0 && x + width <= 360 && y >= 0 && y + height <= 740);
    assert.deepEqual(await crumbs(page), ["all"]);
    await tap("parse");
    assertHolds(await textOf(page, ".tooltip:visible"), "parse.c:42");
    await tap("parse");
    assert.deepEqual(await crumbs(page), ["all", "main", "serve", "parse"]);
    await tap("parse");
    await page.locator(".tooltip").getByRole("button", { name: "Who calls it?" }).tap();
    assert.deepEqual(await crumbs(page), ["all", "parse"]);
    await tap("main");
    await page.getByRole("button", { name: "Close" }).tap();
    assert.equal(await page.locator(".tooltip:visible").count(), 0);
}

export async function mouse(open, format) {
    const page = await open(draw(format, { rows: [live(tower(99, "level"), MB)] }));
    assertHolds(await tooltipOf(page, "level10"), "level10");
    await page.evaluate(() => (document.querySelector("foreignObject .page") ?? window).scrollBy(0, 200));
    await page.locator(".tooltip .name", { hasText: "level20" }).waitFor();
}

/* Firefox's driver sends two single clicks in its place. */
export async function doubleClick(open, format) {
    const page = await open(draw(format, { rows: [live(tower(30, "level"), MB)] }));
    await frame(page, "level9").dblclick({ force: true });
    assert.equal((await crumbs(page)).at(-1), "level9");
}

export async function keys(open, format) {
    const page = await open(draw(format, { rows: SERVER }), { fragment: "#callers=0" });
    assert.equal(await page.getByRole("button", { name: "Callers" }).getAttribute("aria-pressed"), "false");
    await page.getByRole("button", { name: "Callers" }).click();
    for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
    assert.deepEqual(await crumbs(page), ["all", "parse"]);

    await page.getByLabel("Sample type").focus();
    for (const key of ["ArrowDown", "ArrowDown", "Escape", "c"]) await page.keyboard.press(key);
    assert.equal(await fragmentOf(page), "#type=alloc_space", "a list keeps its arrows, and passes the rest on");
    await page.getByLabel("Sample type").selectOption("inuse_space");
    for (const key of ["ArrowDown", "ArrowDown", "w"]) await page.keyboard.press(key);
    assert.deepEqual(await crumbs(page), ["all", "serve"]);

    const isLeftToBrowser = (modifier) =>
        document.activeElement.dispatchEvent(
            new KeyboardEvent("keydown", { key: "f", [modifier]: true, bubbles: true, cancelable: true }),
        );
    for (const modifier of ["ctrlKey", "metaKey"]) assert.ok(await page.evaluate(isLeftToBrowser, modifier));
}

export async function history(open, format) {
    const page = await open(draw(format, { rows: SERVER }));
    const theme = () => page.locator(":root").getAttribute("data-theme");
    await click(page, "serve");
    await page.getByRole("button", { name: "Dark" }).click();
    await page.evaluate(() => window.history.back());
    await frame(page, "load").waitFor();
    assert.deepEqual([await theme(), await fragmentOf(page)], ["dark", "#theme=dark"]);
    await page.evaluate(() => (location.hash = "#theme=light"));
    await page.getByRole("button", { name: "Dark" }).waitFor();
}

export async function embedded(open) {
    const file = draw("svg", { rows: [live(tower(12, "level"), MB)] });
    for (const [attribute, width] of [
        ["", 1200],
        ['width="700"', 700],
    ]) {
        writeFileSync(
            "outer.html",
            `<!DOCTYPE html><link rel="icon" href="data:,"><object data="${file}" ${attribute}></object>`,
        );
        const page = await open("outer.html", { embeds: file });
        const inner = page.frames()[1] ?? (await page.waitForEvent("frameattached"));
        await frame(inner, "level11").waitFor();
        await inner.waitForFunction(() => {
            const { scrollHeight, clientHeight, firstChild } = document.querySelector(".page");
            return scrollHeight <= clientHeight && clientHeight < firstChild.offsetHeight + 50;
        });
        assert.equal((await page.locator("object").boundingBox()).width, width);
    }
}
