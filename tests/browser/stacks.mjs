/* Cases of tests/viewer.bats: how stacks are read and searched. */
import assert from "node:assert/strict";
import { heapsip } from "./browser.mjs";
import { draw } from "./drawing.mjs";
import { MB, live } from "./profiles.mjs";
import { assertHolds, click, crumbs, frame, shareOf, textOf, tooltipOf } from "./reader.mjs";

const standard = (name) => `std::${name}@/usr/include/c++/12/vector:1`;
const gem = (name) => `${name}@/gems/rails-7/lib/rails.rb:1`;
const CHURN = [
    ...["vector<char>::resize", "vector<int>::resize", "string::append"].flatMap((name) => [
        live(["main", "from_a", "churn", standard(name), standard("fill")], 15 * MB),
        live(["main", "from_b", "churn", standard(name)], 5 * MB),
    ]),
    live(["main", "from_c", "churn", "helper"], 15 * MB),
    live(["main", "minor"], 25 * MB),
];

const labels = (page) => page.locator(".picture .frame text:first-of-type").allTextContents();
const sharesOf = (page, ...names) => Promise.all(names.map((name) => shareOf(page, name)));
const press = (page, name) => page.getByRole("button", { name }).click();

async function matched(page, text) {
    await page.getByLabel("Search").fill(text);
    return textOf(page, ".matches");
}

export async function callers(open, format) {
    const page = await open(draw(format, { rows: CHURN }), { fragment: "#callers=1" });
    assert.deepEqual((await labels(page)).slice(0, 4), ["all", "churn", "minor", "helper"]);
    const { rows } = JSON.parse(heapsip("top", "--json", "profile.pb.gz"));
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    assert.equal(rows.find((row) => row.function === "churn").as_site, 60 * MB);
    assert.equal(await textOf(page, ".total"), "60.0 MB (60.0% of all)");
    assert.deepEqual(await sharesOf(page, "from_a", "from_b"), [75, 25]);
}

export async function oneFunction(open, format) {
    const file = draw(format, { rows: CHURN });
    const page = await open(file);
    const showsAllCallers = async (shown) => {
        assert.deepEqual(await crumbs(shown), ["all", "churn"]);
        assert.equal(await textOf(shown, ".total"), "75.0 MB (75.0% of all)");
        assert.deepEqual(await sharesOf(shown, "from_a", "from_b", "from_c"), [60, 20, 20]);
    };
    await click(page, "from_b");
    await click(page, "churn");
    await press(page, "Callers");
    await showsAllCallers(page);
    await showsAllCallers(await open(file, { fragment: await page.evaluate(() => location.hash) }));
    await page.bringToFront();
    await page.locator(".breadcrumb button").first().click();
    assert.equal(await shareOf(page, "minor"), 25, "the root leads back to all sites");
    await frame(page, "churn").first().click({ force: true });
    await press(page, "Who calls it?");
    await showsAllCallers(page);

    await press(page, "Callers");
    await matched(page, "std::fill");
    await press(page, "Callers");
    assert.equal(await textOf(page, ".total"), "45.0 MB (45.0% of all)", "a function inside the site can be chosen");
}

export async function fold(open, format) {
    const middleware = (count) => Array.from({ length: count }, (_, i) => gem(`call${i}`));
    const hosted = (name) => `${name}@/venv/site-packages/shop/views.py:1`;
    const flask = (name) => `${name}@/venv/site-packages/flask/app.py:1`;
    const rows = [
        live([...middleware(90), "index@app/c.rb:1", gem("where"), gem("load"), gem("cast")], 30 * MB),
        live([...middleware(70), "index@app/c.rb:2", gem("where"), gem("each"), "title@app/m.rb:1"], 30 * MB),
        live([gem("boot"), gem("require"), gem("compile")], 20 * MB),
        live([flask("wsgi"), flask("dispatch"), hosted("view"), hosted("cart"), hosted("price")], 20 * MB),
    ];
    const page = await open(draw(format, { rows }));
    assert.ok((await page.locator(".picture").boundingBox()).height > 1800);
    await press(page, "Fold libraries");
    assert.deepEqual(await labels(page), [
        ...["all", "⋯ call0", "⋯ boot", "⋯ wsgi", "index", "compile", "view"],
        ...["⋯ where", "cart", "title", "price"],
    ]);
    assert.deepEqual(await sharesOf(page, "index", "where", "title"), [60, 60, 30]);
    assertHolds(await tooltipOf(page, "call0"), "up to 89 more", "60.0 MB");
    await page.keyboard.press("c");
    await click(page, "title");
    assert.deepEqual(await labels(page), ["title", "⋯ each", "index", "⋯ call69"]);
}

export async function namesakes(open, format) {
    const rows = [live(["main", "load@a.py:1", "first"], 60 * MB), live(["main", "load@b.py:1", "second"], 40 * MB)];
    const page = await open(draw(format, { rows }));
    await frame(page, "load").last().click({ force: true });
    assert.deepEqual(await labels(page), ["load", "second"]);
}

export async function packages(open, format) {
    const stack = ["zap.New@/go/pkg/mod/go.uber.org/zap@v1.13.5/logger.go:1", "wsgi_app@flask/app.py:1"];
    const page = await open(draw(format, { rows: stack.map((one) => live([one], MB)) }));
    for (const name of ["zap.New", "wsgi_app"]) assert.match(await frame(page, name).getAttribute("class"), /^library/);
}

export async function exactNames(open, format) {
    const sizes = { "operator()": 1, "operator<<": 2, "User#valid?": 4, validate: 8, add: 16, padding: 69 };
    const rows = Object.entries(sizes).map(([name, size]) => live(["main", name], size * MB));
    const page = await open(draw(format, { rows }));
    const expected = { "operator()": 1, "valid?": 4, add: 16, "add ": 16, " validate ": 8, dd: 85, "^op|date$": 11 };
    for (const [text, size] of Object.entries(expected))
        assert.equal(await matched(page, text), `Matched: ${size}.0 MB, ${size}.0% of all`, text);
    assert.equal(await matched(page, " "), "");
}

export async function oneSite(open, format) {
    const rows = [
        live(["main", "add@a.c:1", standard("fill")], 10 * MB),
        live(["main", "add@a.c:2", "add_user@a.c:9"], 20 * MB),
        live(["main", "add@b.c:1"], 70 * MB),
    ];
    const page = await open(draw(format, { rows }), { fragment: "#search=add&file=a.c&site=1" });
    assert.equal(await textOf(page, ".matches"), "Matched: 10.0 MB, 10.0% of all");
    assert.equal(await page.locator(".frame.match").count(), 1);
    assert.equal(await matched(page, "add "), "Matched: 100.0 MB, 100.0% of all", "typing ends the selection");
}

export async function hiddenMatches(open, format) {
    const rows = [
        live(["main", "large"], 600 * MB),
        live(["main", "left", "speck"], 2000),
        live(["main", "left"], 200 * MB),
        live(["main", "right", "speck"], 1000),
        live(["main", "right", standard("outer"), standard("inner")], 200 * MB),
    ];
    const page = await open(draw(format, { rows }));
    await matched(page, "speck");
    const [beacon, left] = [
        await page.locator(".picture .beacon").boundingBox(),
        await frame(page, "left").boundingBox(),
    ];
    assert.deepEqual(
        [beacon.x, beacon.y + beacon.height].map(Math.round),
        [left.x, left.y + left.height].map(Math.round),
    );
    await click(page, "large");
    assertHolds(await textOf(page, ".matches"), "3.0 kB", "none in this zoom");
    for (const caller of ["left", "right", "left"]) {
        await press(page, "Next match");
        assert.deepEqual(await crumbs(page), ["all", "main", caller, "speck"]);
    }
    await page.keyboard.press("f");
    await matched(page, "inner");
    await page.keyboard.press("Enter");
    assert.deepEqual((await crumbs(page)).slice(-2), ["std::outer", "std::inner"], "a folded match is unfolded");
}
