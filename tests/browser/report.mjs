/* Cases of tests/report.bats. */
import assert from "node:assert/strict";
import { statSync, truncateSync, writeFileSync } from "node:fs";
import { heapsip } from "./browser.mjs";
import { MB, allocated, live, sampled, writeHistory } from "./profiles.mjs";
import { AWKWARD_NAMES, CONTROL_NAMES, assertHolds, colourOf, frame, shareOf, textOf, tooltipOf } from "./reader.mjs";

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

/* For 20 minutes: `leak` gains 5 MB a minute, `cache` holds 50 MB from the start, and `spike` 200 MB in minute 10. */
function serverAt(minute, leak = "leak@leak.c:7") {
    const rows = [
        ...times(10 * minute, (i) => sampled(["main", leak], 1000 + i, { born: 6 * i + 3, size: 100 })),
        ...times(100, (i) => sampled(["main", "cache@cache.c:3"], 1 + i, { born: 1, size: 50000 })),
        ...times(minute === 10 ? 400 : 0, (i) => sampled(["main", "spike"], 5000 + i, { born: 590 })),
        allocated(["main", leak], 5 * MB * minute),
        allocated(["main", "cache@cache.c:3"], 50 * MB),
        allocated(["main", "render@render.c:9"], 600 * MB * minute),
    ];
    const rss = (100 + 5 * minute + (minute === 10 ? 200 : 0)) * MB;
    const facts = { rss, rss_files: 20 * MB, rss_stacks: 4 * MB, memory_limit: 400 * MB };
    return { seconds: 60 * minute, reason: minute === 20 ? "final" : "periodic", rows, facts };
}

function report(moments, ...options) {
    heapsip("report", writeHistory("server", moments), "-o", "report.html", ...options);
    return "report.html";
}

const serverHistory = (leak) => times(20, (i) => serverAt(i + 1, leak));
const plain = (texts) => texts.map((text) => text.replace(/\s+/g, " ").trim());
const chosen = (page) => page.getByLabel("Moment").evaluate((list) => list.selectedOptions[0].text);
const card = (page, title) => textOf(page, `.card:has(h2:text-is("${title}"))`);

async function pointAt(page, minute) {
    await page.locator(".timeline").scrollIntoViewIfNeeded();
    const { x, y, width } = await page.locator(".timeline .grid").first().boundingBox();
    await page.mouse.move(x + (width * minute) / 20, y - 50);
}

export async function verdict(open) {
    const file = report(serverHistory());
    const page = await open(file, { javaScriptEnabled: false });
    assert.equal(await page.locator("section").first().getAttribute("id"), "verdict");
    assertHolds(await textOf(page, "article.leak"), "leak leak.c:7", "Holds 100.0 MB", "Grows by 300.0 MB an hour");
    assertHolds(await textOf(page, ".remark"), "400.0 MB", "40.0 min");
    assertHolds(await textOf(page, ".findings"), "spike spike");
    assert.equal(await textOf(page, ".churn tr:nth-child(2)"), "render render.c:9 12.0 GB 10.0 MB 12000000 1.0 kB 0 B");

    const scripted = await open(file);
    await scripted.locator(".findings").getByRole("button", { name: "spike" }).click();
    assertHolds(await textOf(scripted, ".matches"), "Matched: 200.0 MB");
    await scripted.locator(".churn").getByRole("button", { name: "render" }).click();
    assertHolds(await textOf(scripted, ".matches"), "Matched: 12.0 GB");
}

export async function moments(open) {
    const file = report(serverHistory());
    const page = await open(file);
    assert.deepEqual(await page.locator(".timeline .event").allTextContents(), ["process ended", "peak, 300.0 MB"]);
    assert.equal(await textOf(page, ".total"), "150.0 MB");
    await pointAt(page, 10);
    assertHolds(
        await textOf(page, ".tooltip:visible"),
        "Live 300.0 MB",
        "spike 200.0 MB",
        "leak 50.0 MB",
        "RSS 350.0 MB",
    );
    await page.mouse.down();
    await page.mouse.up();
    assert.equal(await shareOf(page, "spike"), 67);

    await pointAt(page, 10);
    await page.mouse.down();
    await pointAt(page, 16);
    await page.mouse.up();
    assert.equal(await textOf(page, ".total"), "-170.0 MB (300.0 MB → 130.0 MB)");
    assert.ok((await colourOf(frame(page, "spike"))).blue > 200);
    assertHolds(await tooltipOf(page, "leak"), "+30.0 MB +60.0% 95% interval ± 7.6 MB");

    const again = await open(file, { fragment: await page.evaluate(() => location.hash) });
    await again.getByLabel("Compare with").selectOption({ index: 1 });
    assert.equal(await textOf(again, ".total"), "+75.0 MB (55.0 MB → 130.0 MB)");
    await again.getByLabel("Moment").selectOption({ index: 0 });
    await again.getByLabel("Compare with").selectOption({ index: 6 });
    assert.equal(await textOf(again, ".total"), "+25.0 MB (55.0 MB → 80.0 MB)", "time runs forwards");
    await again.getByLabel("Moment").selectOption({ index: 15 });
    await again.getByLabel("Sample type").selectOption("alloc_space");
    assertHolds(await tooltipOf(again, "render"), "+9.0 GB");
}

/* A peak is written later than the moment that it shows. */
export async function peak(open) {
    const history = serverHistory();
    const [spike] = history.splice(9, 1);
    history.splice(15, 0, { ...spike, reason: "peak" });
    const page = await open(report(history), { fragment: "#at=peak&since=6" });
    assert.equal(await page.getByLabel("Moment").evaluate((select) => select.selectedIndex), 9);
    assertHolds(await tooltipOf(page, "leak"), "+20.0 MB +66.7% 95% interval ± 6.2 MB");
}

export async function charts(open) {
    const history = serverHistory();
    history[4].facts.rss = 2000 * MB;
    history[19].facts.note = "The `gc` heap is unseen.";
    const page = await open(report(history));
    assertHolds(await textOf(page, "main > .note"), "The gc heap is unseen.");
    assert.equal(await textOf(page, "main > .note code"), "gc");
    assertHolds(
        await card(page, "What RSS is made of"),
        "heaps 150.0 MB 75.0%",
        "stacks 4.0 MB",
        "memory 20.0 MB",
        "keeps 26.0 MB",
    );
    assertHolds(await card(page, "Block sizes"), "64 B to 256 B 100.0 MB", "16 KiB to 64 KiB 50.0 MB");
    assertHolds(await card(page, "Block ages"), "0 to 2.5 min 12.5 MB", "17.5 min to 20.0 min 62.5 MB");
    assert.deepEqual(
        await page.locator(".card .legend").allInnerTexts().then(plain),
        times(2, () => "leak leak cache"),
    );
    const fills = (selector) =>
        page.locator(selector).evaluateAll((all) => all.map((one) => getComputedStyle(one).fill));
    const ofSites = await fills(".timeline + .legend rect");
    assert.deepEqual(
        (await fills(".residency rect")).filter((fill) => ofSites.includes(fill)),
        [],
    );
    await page.getByLabel("Moment").selectOption({ index: 4 });
    assertHolds(await card(page, "What RSS is made of"), "2.0 GB", "Most of RSS is unseen");

    const unseen = times(20, (i) => ({ seconds: 60 * (i + 1), rows: [], facts: { rss: (i + 1) * 100 * MB } }));
    heapsip("report", writeHistory("unseen", unseen), "-o", "unseen.html");
    const blind = await open("unseen.html");
    assert.equal(await blind.locator("#verdict").getAttribute("class"), "leaking");
    assertHolds(await textOf(blind, "#verdict"), "grows by 6.0 GB an hour", "no sampled site accounts for it");
    assert.match(await textOf(blind, "article.unexplained"), /does not sample.*6.0 GB an hour.*What to try:.*pmap/);
    assert.equal(await blind.getByRole("button", { name: "RSS" }).getAttribute("aria-pressed"), "true");
    await pointAt(blind, 10);
    assertHolds(await textOf(blind, ".tooltip:visible"), "keeps 1.0 GB");
}

export async function mappings(open) {
    const mapped = (minute) =>
        times(16 * minute, (i) => sampled(["main", "add_segment"], 9000 + i, { born: 3.75 * i + 1, heap: "mmap" }));
    writeHistory(
        "server/mmap",
        serverHistory()
            .map((at, i) => ({ ...at, rows: mapped(i + 1), facts: { view: "mmap" } }))
            .slice(1),
    );
    const page = await open(report(serverHistory()));
    assert.equal(await textOf(page, ".total"), "160.0 MB", "it opens on the view of the largest leak");
    await page.getByRole("button", { name: "Heaps" }).click();
    assert.equal(await textOf(page, ".total"), "150.0 MB", "no byte counts twice");
    await page.getByRole("button", { name: "Direct mappings" }).click();
    assertHolds(await tooltipOf(page, "add_segment"), "160.0 MB 100.0% of all");
    assertHolds(await textOf(page, ".timeline + .legend"), "add_segment");
    await page.getByLabel("Moment").selectOption({ index: 2 });
    const moment = (await chosen(page)).split(":")[0];
    await page.getByRole("button", { name: "Heaps" }).click();
    assert.equal((await chosen(page)).split(":")[0], moment, "the moment stays");
    assert.equal(await textOf(await open(report([], "--heap", "mmap")), ".total"), "160.0 MB");
    const focused = await open(report([], "--focus", "cache"));
    assert.equal(await textOf(focused, ".total"), "50.0 MB");
    assertHolds(await textOf(focused, ".limits"), "limited to --focus cache");
    assertHolds(await card(focused, "What RSS is made of"), "heaps 150.0 MB");
}

export async function short(open) {
    const peak = { seconds: 1.9, reason: "peak", rows: [live(["main", "build"], 80 * MB)] };
    const final = { seconds: 2, reason: "final", rows: [allocated(["main", "build"], 80 * MB)] };
    const page = await open(report([peak, final]));
    assert.equal(await textOf(page, "#verdict h2"), heapsip("leaks", "server").split("\n")[0]);
    assertHolds(await tooltipOf(page, "build"), "Live bytes 80.0 MB");
    assertHolds(await page.locator(".timeline").textContent(), "1.90 s", "2.00 s", "peak, 80.0 MB", "process ended");
    assertHolds(await card(page, "Block sizes"), "256 B to 1 KiB 80.0 MB");
    await page.getByLabel("Moment").selectOption("final");
    assertHolds(await textOf(page, ".nothing:visible"), "Nothing to draw");
    heapsip("report", writeHistory("idle", [{ seconds: 0, reason: "final", rows: [] }]), "-o", "idle.html");
    assertHolds(await textOf(await open("idle.html"), ".nothing:visible"), "Nothing to draw");
}

export async function names(open) {
    const name = [...AWKWARD_NAMES, ...CONTROL_NAMES.map(([raw]) => raw)].join("");
    const text = [...AWKWARD_NAMES, ...CONTROL_NAMES.map(([, shown]) => shown)].join("");
    const history = serverHistory(`${name}@${name}:1`);
    for (const { facts } of history) Object.assign(facts, { name, command: name, note: name, pid: name });
    const page = await open(report(history));
    for (const selector of ["h1", "header code", "main > .note"]) assertHolds(await textOf(page, selector), text);
    assertHolds(await page.title(), text);
    assertHolds(await textOf(page, "article.leak h3 .place"), text.slice(text.lastIndexOf("/") + 1));
    await page.locator("article.leak .site").click();
    assertHolds(await textOf(page, ".matches"), "Matched: 100.0 MB");
    assert.equal(await page.locator("[onclick]").count(), 0);
}

export async function week(open) {
    const rowsAt = (hour) => times(20, (i) => live(["main", `site${i}`], i ? MB : hour * MB));
    const file = report(times(7 * 24 * 6, (i) => ({ seconds: 600 * (i + 1), rows: rowsAt(Math.ceil((i + 1) / 6)) })));
    const page = await open(file);
    assert.ok(statSync(file).size < MB);
    assert.equal(await textOf(page, ".total"), "187.0 MB");
    assert.match(await textOf(page, "#explorer"), /This page holds [34]\d\d of 1,008 profiles/);
    assertHolds(await page.locator(".timeline").textContent(), "7 d");
}

export async function ends(open) {
    const cases = [
        [{ end: "exit", exit_status: 3 }, "exited with status 3", "exit 3"],
        [{ end: "signal", signal: 11 }, "was killed by SIGSEGV", "SIGSEGV"],
        [{ end: "exec", executed: "sleep" }, "replaced itself with sleep", "exec"],
        [{ oom_kills: 1, memory_limit: 64 * MB }, "was probably killed by the out-of-memory", "probably out of memory"],
    ];
    for (const [facts, words, label] of cases) {
        const page = await open(report([{ seconds: 2, reason: "final", rows: [], facts }]));
        assertHolds(await textOf(page, "header .fate"), words);
        assert.deepEqual(await page.locator(".timeline .event").allTextContents(), [label]);
    }
}

/* On the reports of two real runs, in the current folder. */
export async function realEnds(open) {
    const killed = await open("killed.html");
    assertHolds(
        await textOf(killed, ".fate.bad"),
        "was killed by the out-of-memory (OOM) killer, at the limit of 67.1 MB",
    );
    assertHolds(await killed.locator(".timeline").textContent(), "out of memory", "memory limit, 67.1 MB");
    const refused = await open("refused.html");
    assertHolds(await textOf(refused, ".fate.bad"), "SIGABRT", "3.0 GB refused to overreach (puppet.c:");
    await refused.locator(".timeline .event", { hasText: "3.0 GB refused to overreach" }).click();
    assertHolds(await chosen(refused), "3.0 GB refused");
}

/* It frees all on the way out, a moment after its peak, as Python does. `add` has namesakes and near-namesakes. */
function scriptHistory() {
    const blocks = (stack, first, count, step = 0) =>
        times(count, (i) => sampled(["main", ...stack], first + i, { born: 1 + step * i }));
    const at = (minute) => [
        ...blocks(["serve", "add@a.py:1"], 1000, 3 * minute, 20),
        ...blocks(["start", "add@a.py:1"], 2000, 400),
        ...blocks(["add@b.py:1"], 3000, 120),
        ...blocks(["add_user@a.py:5"], 4000, 20),
        allocated(["main", "serve", "add@a.py:1"], 1.5 * MB * minute),
        allocated(["main", "render@a.py:9"], MB * minute),
    ];
    const final = { seconds: 1200.1, reason: "final", rows: at(20).filter((row) => !row.values[3]) };
    const peak = { seconds: 1200, reason: "peak", rows: at(20) };
    return [...times(19, (i) => ({ seconds: 60 * (i + 1), rows: at(i + 1) })), peak, final];
}

export async function oneTruth(open) {
    const page = await open(report(scriptHistory()));
    const [leak] = JSON.parse(heapsip("leaks", "--json", "server")).leaks;
    assert.equal(leak.bytes, 30 * MB);
    await page.locator(".timeline .event", { hasText: "peak" }).hover();
    assertHolds(
        await textOf(page, ".tooltip:visible"),
        "other stacks 200.0 MB",
        "add (b.py) 60.0 MB",
        "add (a.py) 30.0 MB",
    );
    assert.deepEqual(plain(await page.locator(".timeline + .legend span:has(.tag)").allInnerTexts()), [
        "add (a.py) leak",
    ]);
    assert.deepEqual(await page.locator(".churn .site").allTextContents(), ["render"]);
    await page.locator("article .site").click();
    assertHolds(await textOf(page, ".matches"), "Matched: 230.0 MB");

    await page.locator(".timeline .event", { hasText: "process ended" }).click();
    assertHolds(await chosen(page), "(process ended): 0 B");
    await page.locator(".timeline .event", { hasText: "peak" }).press("Enter");
    assertHolds(await chosen(page), "(peak): 300.0 MB");
}

export async function unmeasured(open) {
    const spike = (facts) => [
        { seconds: 1, reason: "peak", rows: [live(["main", "build"], 80 * MB)], facts },
        { seconds: 4, reason: "final", rows: [live(["main", "build"], MB)] },
    ];
    const old = await open(report(spike({ rss: 1.7 * MB, rss_elapsed: 3e9 })), { fragment: "#at=peak" });
    assert.equal(
        await card(old, "What RSS is made of"),
        "What RSS is made of RSS was not measured then, at 1.00 s (peak).",
    );
    const page = await open(report(spike({ rss_peak: 82 * MB })), { fragment: "#at=peak" });
    assertHolds(await card(page, "What RSS is made of"), "not measured then", "high-water mark is 82.0 MB");
}

export async function cautions(open) {
    const history = serverHistory();
    for (const { facts } of history) facts.command = "server --db-password=hunter2 'a b'";
    writeHistory("server", history);
    truncateSync("server/00000020.final.pb.gz", 100);
    const page = await open(report([]), { fragment: "#at=130s" });
    assert.equal(await textOf(page, "header code"), "server --db-password=*** 'a b'");
    assert.ok(!(await page.content()).includes("hunter2"));
    assertHolds(await textOf(page, "main > .note"), "A damaged profile was left out", "00000020.final.pb.gz");
    assertHolds(await textOf(page, ".notices"), "no profile at 2.2 min; the nearest is at 2.0 min");

    const since = await open(report([], "--since", "@1798227600"));
    assertHolds(await textOf(since, ".limits"), "--since 2026-12-25 19:40:00 UTC");
    assert.equal(await since.locator(".timeline .time").first().textContent(), "10 min");
}

export async function owner(open) {
    writeHistory("server", serverHistory());
    const found = { site: "leak", heap: "malloc", stack: [], leak_bytes: 1, time: 1, root: "g_cache", kind: "global" };
    const path = ["g_cache", "<b>next</b>", "Session"];
    writeFileSync("server/holders.json", JSON.stringify({ leaks: [{ ...found, path, bytes: 90 * MB, share: 1 }] }));
    const page = await open(report([]), { javaScriptEnabled: false });
    assertHolds(await textOf(page, "article.leak .owner"), "Held by g_cache -> <b>next</b> -> Session", "90.0 MB");
}

/* On what `make demo` left in the current folder. */
export async function demo(open) {
    const page = await open("report.html");
    assert.equal(await page.locator("article.leak .site").first().textContent(), "open_session");
    const megabytes = async (shown) =>
        Number((await tooltipOf(shown, "open_session")).match(/(?:Live bytes|After) ([\d.]+) MB/)[1]);
    const diff = await open("diff.svg");
    /* The truth is 64.2 MB, and this allows over five standard deviations. */
    for (const shown of [page, diff, await open("flamegraph.svg")])
        assert.ok(Math.abs((await megabytes(shown)) - 64) < 11);
    assert.equal(await frame(diff, "open_session").getAttribute("class"), "grew3");
}
