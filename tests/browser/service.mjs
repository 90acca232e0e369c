/* Cases of tests/service_pages.bats. */
import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { heapsip } from "./browser.mjs";
import { MB, allocated, live, sampled, writeFleet, writeHistory } from "./profiles.mjs";
import { assertHolds, textOf } from "./reader.mjs";

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const START = 1798227000n * 1000000000n;
const PHONE = { hasTouch: true, isMobile: true, viewport: { width: 360, height: 700 } };

function writeProcess(pid, began, moments, last = {}) {
    const id = pid.toString(16).padStart(16, "0");
    const facts = { pid, process: id, parent_pid: pid === 1 ? 0 : 1, started: START + BigInt(began * 1e9) };
    const end = { ...moments.at(-1), reason: "final", facts: { ...moments.at(-1).facts, end: "exit", ...last } };
    return writeHistory(
        `out/server.20261225T193000Z.${pid}.${id}`,
        [...moments.slice(0, -1), end].map((moment) => ({ ...moment, facts: { ...facts, ...moment.facts } })),
    );
}

function minutes(count, cached, leaked) {
    return times(count, (i) => ({
        seconds: 60 * (i + 1),
        rows: [
            ...times(2 * cached, (j) => sampled(["main", "load_the_whole_catalog@catalog.c:3"], 1 + j)),
            ...times(2 * leaked * (i + 1), (j) =>
                sampled(["main", "leak@leak.c:7"], 1000 + j, { born: (30 * j) / leaked }),
            ),
            allocated(["main", "render@render.c:9"], 600 * MB * (i + 1)),
        ],
        facts: { rss: (10 + cached + leaked * (i + 1)) * MB, memory_limit: 900 * MB },
    }));
}

/* Beside a large parent and a sound worker, a leaking worker is killed after 10 minutes, and another takes its place. */
function serviceReport(...options) {
    writeProcess(1, 0, minutes(25, 200, 0));
    writeProcess(2, 1, minutes(24, 20, 0));
    writeProcess(3, 1, minutes(10, 20, 5), { end: "oom", signal: 9 });
    writeProcess(4, 602, minutes(14, 20, 5));
    heapsip("report", "out", "-o", "report.html", ...options);
    return "report.html";
}

export async function service(open) {
    const page = await open(serviceReport());
    assert.equal(await textOf(page, "#verdict h2"), heapsip("leaks", "out").split("\n")[0]);
    assertHolds(
        await textOf(page, "#verdict"),
        "2 of 3 workers",
        "server (pid 3): After 10.0 min, it was killed by the out-of",
    );
    const row = /^3 server leak 70.0 MB 80.0 MB (29|30)\d.\d MB an hour 1 10.0 min out of memory$/;
    assert.match(await textOf(page, '[data-row="3"]'), row);
    assertHolds(await textOf(page, '[data-row="1"]'), "no leak 200.0 MB");
    assert.equal(await page.locator(".overview .line").count(), 4);
    assert.equal(await page.locator(".overview .line.leak").count(), 2);
    assert.equal(await textOf(page, ".total"), "90.0 MB", "it opens on a leaking worker, and not the largest process");

    await page.locator(".overview .death").click({ force: true });
    assertHolds(await textOf(page, "h2.process:visible"), "server 3 leak");
    assertHolds(await page.locator(".timeline").textContent(), "out of memory");
    await page.getByLabel("Compare with").selectOption({ index: 1 });
    assert.equal(await textOf(page, ".total"), "+45.0 MB (25.0 MB → 70.0 MB)");

    await page.locator('[data-row="2"] a').press("Enter");
    assert.equal(await textOf(page, ".total"), "20.0 MB");
    assertHolds(await textOf(page, ".churn:visible"), "render render.c:9 14.4 GB");
    await page.locator("article .site").click();
    assertHolds(await textOf(page, ".matches"), "Matched: 70.0 MB");
}

export async function part(open) {
    assertHolds(await textOf(await open(serviceReport("--pid", "2")), ".limits"), "limited to --pid 2");
    heapsip("report", writeProcess(2, 1, minutes(24, 20, 0)), "-o", "one.html");
    assertHolds(await textOf(await open("one.html"), ".limits"), "limited to one of 4 processes");
}

/* Nothing sticks out of the page or is cut, and no two labels of a chart overlap. */
async function assertFits(page) {
    const faults = await page.evaluate(() => {
        const boxes = (selector) =>
            [...document.querySelectorAll(selector)]
                .filter((one) => one.getClientRects().length)
                .map((one) => ({ text: one.textContent, box: one.getBoundingClientRect() }));
        const outside = boxes("td, select, button, p, h2, .chart text").filter(
            ({ box }) => box.left < 0 || box.right > 360,
        );
        const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        const labels = boxes(".chart .time, .chart .event");
        const crossed = labels.filter((one) => labels.some((other) => other !== one && meet(one.box, other.box)));
        return [...outside, ...crossed].map(({ text }) => text);
    });
    assert.deepEqual(faults, []);
}

export async function phone(open) {
    const page = await open(serviceReport(), PHONE);
    await assertFits(page);
    await page.locator('[data-row="3"] td').first().tap();
    assert.equal(await textOf(page, ".total"), "70.0 MB");
    await page.locator(".timeline").tap({ position: { x: 195, y: 150 } });
    assert.equal(await textOf(page, ".total"), "45.0 MB");

    const failed = {
        ...allocated(["main", "load_a_huge_image_from_disk@images.c:12"], 3e9, { "heapsip.failed": 3e9 }),
    };
    const rows = [live(["main", "build"], 80 * MB)];
    const short = [
        { seconds: 1.9, reason: "peak", rows },
        { seconds: 1.95, reason: "alloc-failed", rows: [...rows, failed], facts: { failed_size: 3e9 } },
        { seconds: 2, reason: "final", rows },
    ];
    heapsip("report", writeHistory("short", short), "-o", "short.html");
    await assertFits(await open("short.html", PHONE));
}

export async function fleet(open) {
    const stacks = times(1000, (i) => ["main", `route${i % 40}`, `site${i}`]);
    heapsip("report", writeFleet(stacks, 100, 6), "-o", "fleet.html");
    assert.ok(statSync("fleet.html").size < 10 * MB);
    const page = await open("fleet.html");
    assert.equal(await page.locator(".overview .line.leak").count(), 10);
    assert.equal(await page.locator(".overview .line").count(), 100);
    await page.locator("[data-row]").last().click();
    assert.equal(await textOf(page, ".total"), "100.0 MB", "even the last worker has a flame graph");
    assert.match(await textOf(page, "#explorer"), /This page holds [1-3] of 6 profiles/);
}

/* On a running service behind a proxy at $SITE, whose leaking worker's id is in the file `ready`. */
export async function served(open) {
    const [leaking, sound] = ["ready", "sound"].map((file) => readFileSync(file, "utf8").trim());
    const page = await open(process.env.SITE, PHONE);
    assertHolds(await textOf(page, "#verdict h2"), "leaks");
    assert.match(await textOf(page, `[data-row="${leaking}"]`), /staged_heap leak .* an hour \d+ .* running/);
    assertHolds(await textOf(page, `[data-row="${sound}"]`), "8.4 MB");
    await assertFits(page);

    await page.locator("article .site").first().click();
    await page.waitForURL(/report\?process=/);
    assertHolds(await textOf(page, ".matches"), "Matched");
    const age = async () => (await page.getByLabel("Moment").inputValue()).slice(0, -1);
    const before = Number(await age());
    await page.reload();
    assert.ok(Number(await age()) > before, "a reload moves on to the newest moment");
    await page.getByLabel("Moment").selectOption({ index: 0 });
    await page.reload();
    assertHolds(await textOf(page, ".notices"), "This is an earlier moment");

    const download = async () => {
        const [file] = await Promise.all([
            page.waitForEvent("download"),
            page.getByText("download", { exact: true }).click(),
        ]);
        assert.equal(file.suggestedFilename(), `staged_heap.${leaking}.pb.gz`);
        assert.ok(JSON.parse(heapsip("top", "--json", await file.path())).total > 0);
    };
    await download();
    process.kill(Number(leaking), "SIGKILL");
    for (let tries = 0; tries < 100 && !(await page.locator(".fate.bad").count()); tries++) await page.reload();
    assertHolds(await textOf(page, "[data-process] .fate.bad"), "killed by SIGKILL");
    await download();

    await page.getByRole("link", { name: "All processes" }).click();
    await page.locator(`[data-row="${sound}"] a`).first().click();
    assertHolds(await textOf(page, "h2.process"), `staged_heap ${sound}`);
    assert.equal(await page.locator("#verdict").getAttribute("class"), "leaking", "a sound worker's page is not green");
    await page.locator("[data-process]").getByRole("link", { name: "flame graph" }).click();
    assertHolds(await textOf(page, ".total"), "8.4 MB");
}

/* The same, before any profile is written. */
export async function young(open) {
    const page = await open(process.env.SITE);
    await page.getByRole("link", { name: "report", exact: true }).click();
    assertHolds(await textOf(page, "header .fate"), "It has been running for");
    assert.equal(await textOf(page, ".total"), "8.4 MB");

    const saved = await open("front.html");
    assert.equal(await saved.locator("button.theme").count(), 1, "a saved front page still runs its script");
}
