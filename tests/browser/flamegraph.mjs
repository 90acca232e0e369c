/* Cases of tests/viewer.bats. `format` is "html" or "svg". */
import assert from "node:assert/strict";
import { heapsip } from "./browser.mjs";
import { LONG_NAME, SERVER, draw, drawDiff, stillBoxes } from "./drawing.mjs";
import { MB, allocated, live, manyStacks, sampled } from "./profiles.mjs";
import {
    AWKWARD_NAMES,
    CONTROL_NAMES,
    assertHolds,
    click,
    colourOf,
    crumbs,
    frame,
    shareOf,
    textOf,
    tooltipOf,
} from "./reader.mjs";

export async function zoom(open, format) {
    const page = await open(draw(format, { rows: SERVER }));
    assert.deepEqual([await shareOf(page, "serve"), await shareOf(page, "parse")], [60, 40]);
    await click(page, "serve");
    assert.deepEqual([await shareOf(page, "serve"), await shareOf(page, "parse")], [100, 67]);
    assert.equal(await frame(page, "load").count(), 0);
    assert.equal(await textOf(page, ".total"), "60.0 MB (60.0% of all)");
    await click(page, "copy");
    assert.deepEqual(await crumbs(page), ["all", "main", "serve", "reply", "copy"]);
    await page.getByRole("button", { name: "main" }).click();
    assert.equal(await shareOf(page, "load"), 10);
    await page.evaluate(() => history.back());
    await frame(page, "load").waitFor({ state: "detached" });
    assert.equal((await crumbs(page)).at(-1), "copy");
}

export async function search(open, format) {
    const page = await open(draw(format, { rows: SERVER }));
    const matched = async (text) => {
        await page.getByLabel("Search").fill("");
        await page.keyboard.type(text);
        return textOf(page, ".matches");
    };
    assert.equal(await matched("COPY"), "Matched: 30.0 MB, 30.0% of all");
    assert.deepEqual(await page.locator(".match text:first-of-type").allTextContents(), ["copy", "copy"]);
    assert.equal(await matched("serve|parse"), "Matched: 60.0 MB, 60.0% of all", "nested matches count once");
    assert.equal(await matched("insert(int"), "Matched: 30.0 MB, 30.0% of all", "it need be no regular expression");
    assert.equal(await matched("absent"), "No match");
    await matched("copy");
    await page.keyboard.press("Enter");
    assert.deepEqual(await crumbs(page), ["all", "main", "serve", "reply", "copy"]);
}

export async function tooltip(open, format) {
    const leak = Array.from({ length: 20 }, (_, i) => sampled(["main@main.c:9", "leak@leak.c:7"], i + 1));
    const page = await open(draw(format, { rows: [...SERVER, ...leak] }));
    const top = JSON.parse(heapsip("top", "--json", "profile.pb.gz")).rows;
    for (const name of ["leak", "main"]) {
        const { low, high } = top.find((row) => row.function === name);
        assertHolds(
            await tooltipOf(page, name),
            `95% interval ${(low / MB).toFixed(1)} MB to ${(high / MB).toFixed(1)} MB`,
        );
    }
    assertHolds(
        await tooltipOf(page, "serve"),
        "serve.c:10 serve.c:11",
        "Live bytes 60.0 MB 54.5% of all",
        "Live objects 60,000",
        "Allocated bytes 100.0 MB",
    );
    assertHolds(await tooltipOf(page, LONG_NAME), LONG_NAME, "store.h:9");
    assert.equal(await page.getByLabel(LONG_NAME).locator("text").first().textContent(), "Store<…>::insert(…)");
}

export async function views(open, format) {
    const file = draw(format, { rows: SERVER });
    const page = await open(file);
    await page.getByLabel("Sample type").selectOption("alloc_space");
    assert.equal(await shareOf(page, "churn"), 90);
    await page.getByLabel("Sample type").selectOption("inuse_objects");
    await page.getByLabel("Heap", { exact: true }).selectOption("malloc");
    assert.equal(await textOf(page, ".total"), "70,000");
    await page.getByRole("button", { name: "Callers" }).click();
    await click(page, "copy");
    assert.deepEqual([await shareOf(page, "reply"), await shareOf(page, "load")], [67, 33]);
    await page.getByLabel("Search").fill("a&b=c|load");

    const again = await open(file, { fragment: await page.evaluate(() => location.hash) });
    assert.deepEqual(await crumbs(again), ["all", "copy"]);
    assert.equal(await textOf(again, ".total"), "30,000 (42.9% of all)");
    assert.equal(await textOf(again, ".matches"), "Matched: 10,000, 14.3% of all");
    const stale = await open(file, { fragment: "#type=gone&heap=gone&zoom=zz.%&search=&theme=blue" });
    assert.equal(await textOf(stale, ".total"), "100.0 MB");
    assert.equal(await textOf(await open(draw(format, { rows: SERVER }, "--type", "alloc_space")), ".total"), "1.0 GB");
}

export async function keyboard(open, format) {
    const page = await open(draw(format, { rows: SERVER }));
    const press = async (...keys) => {
        for (const key of keys) await page.keyboard.press(key);
    };
    await press("ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight");
    assert.equal(await textOf(page, ".tooltip .name"), "load");
    await press("ArrowUp", "ArrowDown", "ArrowLeft", "Enter");
    assert.deepEqual(await crumbs(page), ["all", "main", "serve"]);
    await press("Backspace");
    assert.deepEqual(await crumbs(page), ["all", "main"]);
    await press("Escape", "/", "c", "o", "p");
    assert.equal(await textOf(page, ".matches"), "Matched: 30.0 MB, 30.0% of all");
    await press("Escape", "c", "t");
    assert.equal(await page.evaluate(() => location.hash), "#callers=1&type=inuse_objects");
}

export async function colours(open, format) {
    const stack = [
        "main@main.c:1",
        "parse@/usr/include/json/parse.h:1",
        "std::vector<int>::resize@/usr/include/c++/12/vector:1",
    ];
    const file = draw(format, { rows: [live(stack, MB)] });
    const page = await open(file, { colorScheme: "dark" });
    const [user, library, runtime] = await Promise.all(stack.map((name) => colourOf(frame(page, name.split("@")[0]))));
    assert.ok(
        user.red - user.blue > 100 && library.blue - library.red > 80 && Math.abs(runtime.red - runtime.blue) < 20,
    );
    const brightness = async (shown) => (await colourOf(shown.locator(".page"), "backgroundColor")).green;
    assert.ok((await brightness(page)) < 40);
    await page.getByRole("button", { name: "Light" }).click();
    assert.equal(await brightness(page), 255);
    assert.ok((await brightness(await open(file, { fragment: "#theme=dark" }))) < 40);
}

export async function names(open, format) {
    const all = [...AWKWARD_NAMES.map((name) => [name, name]), ...CONTROL_NAMES];
    const everything = `${all.map(([name]) => name).join("")}\ufffe\uffff`;
    const rows = all.map(([name]) => live([`${name}@${everything}:1`], MB, { heap: name }));
    const types = [
        ["a", "b"],
        ["c", "d"],
        [everything, everything],
        ["e", everything],
    ];
    const file = draw(format, { rows, types, facts: { name: everything, note: everything, pid: everything } });
    const page = await open(file);
    for (const [, text] of all) {
        assertHolds(await tooltipOf(page, text), text);
        assertHolds(await textOf(page, "h1"), text);
        assertHolds(await textOf(page, ".note"), text);
        await click(page, text);
        assert.equal(await page.locator(".breadcrumb button").last().getAttribute("title"), text);
        await page.keyboard.press("Escape");
    }
    assert.equal(await page.locator("[onclick]").count(), 0);
    if (format !== "svg") return;
    const box = await stillBoxes(open, file);
    for (const [, text] of all) assert.equal(box(text).share, 11);
}

export async function still(open) {
    const box = await stillBoxes(open, draw("svg", { rows: SERVER }));
    assert.equal(box("parse").title, "parse (40.0 MB, 40.0%)\nparse.c:42");
    assert.deepEqual(
        [box("main").share, box("serve").share, box(LONG_NAME).share, box("churn")],
        [100, 60, 30, undefined],
    );
    const page = await open(draw("svg", { rows: [...manyStacks(300), live(["名前".repeat(99)], MB)] }), {
        javaScriptEnabled: false,
    });
    const fits = await page.locator(".frame:has(text)").evaluateAll((frames) =>
        frames.map((one) => {
            const [rect, name, amount] = [...one.querySelectorAll("rect, text")].map((part) =>
                part.getBoundingClientRect(),
            );
            return name.right <= (amount?.left ?? rect.right) && (amount ?? name).right <= rect.right;
        }),
    );
    assert.ok(fits.length > 20 && fits.every(Boolean), "labels stay inside their boxes");
}

export async function diff(open, format) {
    const before = [
        live(["main@m.c:1", "gone"], 20 * MB),
        live(["main@m.c:2", "kept"], 30 * MB),
        live(["main@m.c:3", "grown"], 10 * MB),
    ];
    const after = [
        live(["main@m.c:12", "kept"], 30 * MB),
        live(["main@m.c:13", "grown"], 40 * MB),
        live(["main@m.c:14", "fresh"], 10 * MB),
    ];
    const file = drawDiff(format, { rows: before }, { rows: after });
    const page = await open(file);
    const all = ["gone", "kept", "grown", "fresh"];
    assert.deepEqual(await Promise.all(all.map((name) => shareOf(page, name))), [20, 30, 40, 10], "lines may move");
    const tint = async (name) =>
        colourOf(frame(page, name)).then(({ red, blue }) => Math.round((red - blue) / 140) + 0);
    assert.deepEqual(await Promise.all(all.map(tint)), [-1, 0, 1, 1]);
    assertHolds(await tooltipOf(page, "gone"), "-20.0 MB gone", "Before 20.0 MB After 0 B");
    assertHolds(await tooltipOf(page, "grown"), "+30.0 MB +300.0%");
    assert.equal(await textOf(page, ".total"), "+20.0 MB (60.0 MB → 80.0 MB)");
    if (format === "svg") {
        const box = await stillBoxes(open, file);
        for (const name of all) assert.equal(box(name).colour, await frame(page, name).getAttribute("class"));
        assert.deepEqual(
            all.map((name) => box(name).share),
            [20, 30, 40, 10],
        );
    }
    await page.getByRole("button", { name: "Changes only" }).click();
    assert.deepEqual([await shareOf(page, "grown"), await frame(page, "kept").count()], [50, 0]);
}

export async function noise(open, format) {
    const rows = (count) => Array.from({ length: count }, (_, i) => sampled(["main", "cache"], i + 1));
    const tooltipFor = async (process) => {
        const file = drawDiff(
            format,
            { rows: rows(400), facts: { process: "a" } },
            { rows: rows(416), facts: { process } },
        );
        return tooltipOf(await open(file), "cache");
    };
    assertHolds(await tooltipFor("a"), "+8.0 MB +4.0% 95% interval ± 3.9 MB Before");
    assertHolds(await tooltipFor("b"), "+8.0 MB +4.0% 95% interval ± 28.0 MB within sampling noise");

    const total = (bytes, deviation) => ({
        rows: [allocated(["main"], bytes, { "heapsip.deviation.alloc_space": deviation })],
        facts: { process: "a" },
    });
    const page = await open(drawDiff(format, total(900 * MB, 12 * MB), total(930 * MB, 13 * MB)), {
        fragment: "#type=alloc_space",
    });
    assertHolds(await tooltipOf(page, "main"), "+30.0 MB +3.3% 95% interval ± 9.8 MB Before");
}

export async function foreign(open, format) {
    const types = [
        ["waits", "count"],
        ["delay", "nanoseconds"],
    ];
    const rows = [
        { stack: ["up"], values: [1, 3e9] },
        { stack: ["down"], values: [1, -1e9] },
    ];
    const signed = await open(draw(format, { types, rows }));
    assert.deepEqual(
        [await shareOf(signed, "up"), await shareOf(signed, "down"), await textOf(signed, ".total")],
        [75, 25, "+2.0 s"],
    );
    assert.ok((await colourOf(frame(signed, "down"))).blue > 200);
    const huge = [
        { stack: ["a"], values: [(2n ** 63n - 1n) / 3n] },
        { stack: ["a"], values: [(2n ** 63n - 1n) / 3n] },
        { stack: [], values: [(2n ** 63n - 1n) / 3n] },
    ];
    assert.equal(await shareOf(await open(draw(format, { types: [["", ""]], rows: huge })), "a"), 67);
    assertHolds(await textOf(await open(draw(format, { rows: [] })), ".nothing:visible"), "Nothing to draw");
}

export async function deep(open, format) {
    const file = draw(format, {
        rows: [
            live(
                Array.from({ length: 1000 }, (_, i) => `level${i}`),
                MB,
            ),
        ],
    });
    const page = await open(file);
    await page.locator(".legend").last().scrollIntoViewIfNeeded();
    await click(page, "level999");
    assert.deepEqual((await crumbs(page)).slice(0, 3), ["all", "…", "level995"]);
    assert.equal(await shareOf(page, "level999"), 100);
    if (format === "svg") assert.equal((await stillBoxes(open, file))("level999").share, 100);
}

export async function large(open, format) {
    const rows = [...manyStacks(20000), ...Array.from({ length: 70000 }, (_, i) => live(["wide", `leaf${i}`], 4000))];
    const page = await open(draw(format, { rows }));
    const { rows: top } = JSON.parse(heapsip("top", "--json", "profile.pb.gz"));
    const { function: name, cumulative } = top.filter((row) => row.cumulative > 2 * MB && row.cumulative < 900 * MB)[0];
    await page.getByLabel("Search").fill(name);
    assertHolds(await textOf(page, ".matches"), `Matched: ${(cumulative / MB).toFixed(1)} MB`);
    assert.ok((await page.locator(".picture *").count()) < 5000);
    await page.getByLabel("Search").fill("leaf69999");
    await page.keyboard.press("Enter");
    assert.deepEqual([await crumbs(page), await textOf(page, ".total b")], [["all", "wide", "leaf69999"], "4.0 kB"]);
}
