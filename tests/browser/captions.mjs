/* Cases of tests/viewer.bats: what a flame graph says of itself, with scripts and without. */
import assert from "node:assert/strict";
import { heapsip } from "./browser.mjs";
import { SERVER, draw, drawDiff, stillBoxes } from "./drawing.mjs";
import { MB, allocated, live } from "./profiles.mjs";
import { assertHolds, crumbs, frame, textOf, tooltipOf } from "./reader.mjs";

const notesOf = (page) => page.locator(".note").allTextContents();

async function stillText(open, file) {
    const page = await open(file, { javaScriptEnabled: false });
    return (await page.locator("#still text").allTextContents()).join("");
}

export async function filters(open, format) {
    const file = draw(format, { rows: SERVER }, "--focus", "serve", "--ignore", "copy");
    const page = await open(file);
    assert.deepEqual(await notesOf(page), ["Only the stacks that pass --focus serve --ignore copy are drawn."]);
    assert.equal(await textOf(page, ".selection"), "This is a selection: 40.0 MB of 100.0 MB (40.0%).");
    assert.deepEqual(await crumbs(page), ["the selection"]);
    assertHolds(await tooltipOf(page, "parse"), "100.0% of the selection");
    assertHolds(await stillText(open, file), "40.0 MB, selected from 100.0 MB", "--focus serve --ignore copy");

    const diff = await open(drawDiff(format, { rows: SERVER.slice(1) }, { rows: SERVER }, "--heap", "gc"));
    assertHolds(await textOf(diff, "main"), "--heap gc", "30.0 MB of 60.0 MB (50.0%) before, and 30.0 MB of 100.0 MB");
}

export async function diffNotes(open, format) {
    const types = [["inuse_space", "bytes"]];
    const old = { types, rows: [{ stack: ["main"], values: [MB] }], facts: { note: "The gc heap is unseen." } };
    const file = drawDiff(format, old, { rows: SERVER, facts: { note: "Names are missing." } });
    const page = await open(file);
    const printed = heapsip("diff", "old.pb.gz", "new.pb.gz").match(/^Note.*/gm);
    const lone = "Not compared, since only the new profile has it: alloc_objects, alloc_space, inuse_objects.";
    assert.equal(printed.length, 2);
    assert.deepEqual(await notesOf(page), [...printed, lone]);
    assertHolds(await textOf(page, "header"), "old.pb.gz → new.pb.gz");
    assert.deepEqual(await page.getByLabel("Sample type").locator("option").allTextContents(), [
        "Live bytes (inuse_space)",
    ]);
    assertHolds(await stillText(open, file), ...printed, "old.pb.gz → new.pb.gz");

    const total = (reason) => ({ rows: [allocated(["main"], MB)], facts: { process: "a", reason } });
    const peak = await open(drawDiff(format, total("peak"), total("periodic"), "--type", "alloc_objects"));
    assertHolds(await textOf(peak, ".note"), "until it was written");
}

export async function fates(open, format) {
    const rowsOf = (sizes) => Object.entries(sizes).map(([name, size]) => live(["main", name], size * MB));
    const before = { rows: rowsOf({ left: 20, less: 20, more: 1, kept: 20 }) };
    const file = drawDiff(format, before, { rows: rowsOf({ less: 1, more: 20, came: 39, kept: 20 }) });
    const page = await open(file);
    const box = await stillBoxes(open, file);
    const colours = { left: "gone", less: "shrank3", more: "grew3", came: "new" };
    for (const [name, colour] of Object.entries(colours))
        assert.deepEqual([await frame(page, name).getAttribute("class"), box(name).colour], [colour, colour]);
    for (const text of [await page.locator(".picture").textContent(), await stillText(open, file)])
        assertHolds(text, "leftgone -20.0 MB", "camenew +39.0 MB", "less-19.0 MB");
    await page.getByLabel("Search").fill("kept");
    assert.equal(await textOf(page, ".matches"), "Matched: 0 B (20.0 MB → 20.0 MB, 32.8% → 25.0% of all)");
}

export async function notesOnce(open, format) {
    const note = `The sampling interval was widened, ${"and more ".repeat(40)}to its end.`;
    const file = draw(format, { rows: SERVER, facts: { note, sample_bytes: 1000, widest_sample_bytes: 9000 } });
    assert.deepEqual(await notesOf(await open(file)), [note]);
    const text = await stillText(open, file);
    assertHolds(text, note);
    assert.equal(text.match(/widened/g).length, 1);
    const still = await open(file, { javaScriptEnabled: false });
    const line = await still.locator("#still .remark").last().boundingBox();
    assert.ok(line.y + line.height <= (await still.locator("#still .frame rect").first().boundingBox()).y);
}

export async function extremes(open, format) {
    const name = "long".repeat(1000);
    const imports = Array.from({ length: 200 }, (_, i) => `import${i}`);
    const file = draw(format, {
        rows: [live(["main", `${name}@${name}:1`], 1634 * MB), live(["main", ...imports], 20 * MB)],
    });
    const page = await open(file, { viewport: { width: 800, height: 500 } });
    assertHolds(await tooltipOf(page, name), "Live bytes 1.63 GB");
    const [tooltip, table] = [
        await page.locator(".tooltip").boundingBox(),
        await page.locator(".tooltip table").boundingBox(),
    ];
    assert.ok(table.y + table.height <= Math.min(500, tooltip.y + tooltip.height));
    assert.equal((await page.locator(".picture").boundingBox()).height, 6 * 20);
    assertHolds(await textOf(page, "main"), "Narrow stacks go deeper");
    await page.getByLabel("Search").fill("import199");
    await page.keyboard.press("Enter");
    assert.equal(await textOf(page, ".total b"), "20.0 MB");
    const box = await stillBoxes(open, file);
    assert.deepEqual([box("import3").share, box("import4")], [1, undefined]);
    assertHolds(await stillText(open, file), "inuse_space: 1.65 GB");
}

export async function towers(open, format) {
    const imports = (count) => Array.from({ length: count }, (_, i) => `load${i}@<frozen importlib._bootstrap>:1`);
    const rows = [live(["main", "keep"], 95 * MB), live(["main", ...imports(9), "setup", ...imports(50)], 5 * MB)];
    const file = draw(format, { rows });
    const rowsDrawn = ["all", "main", ...imports(9), "setup", ...imports(3)].length;
    assert.equal((await (await open(file)).locator(".picture").boundingBox()).height, rowsDrawn * 20);
    const still = await open(file, { javaScriptEnabled: false });
    assert.equal(await still.locator("#still .frame").count(), rowsDrawn + 1);
}
