/* Draws the flame graphs that the cases open. `format` is "html" or "svg". */
import { execFileSync } from "node:child_process";
import { heapsip } from "./browser.mjs";
import { MB, allocated, live, writeProfile } from "./profiles.mjs";

export const LONG_NAME = "Store<std::pair<int, std::vector<char, std::allocator<char> > > >::insert(int const&)";
export const SERVER = [
    live(["main@main.c:5", "serve@serve.c:10", "parse@parse.c:42"], 40 * MB),
    live(["main@main.c:5", "serve@serve.c:11", "reply", "copy@copy.c:3"], 20 * MB),
    live(["main@main.c:6", "load", "copy@copy.c:3"], 10 * MB),
    live(["main@main.c:7", `${LONG_NAME}@store.h:9`], 30 * MB, { heap: "gc" }),
    allocated(["main@main.c:5", "serve@serve.c:10", "parse@parse.c:42"], 100 * MB),
    allocated(["main@main.c:8", "churn"], 900 * MB),
];

export function draw(format, profile, ...options) {
    heapsip("flamegraph", writeProfile("profile.pb.gz", profile), "-o", `graph.${format}`, ...options);
    if (format === "svg") execFileSync("xmllint", ["--noout", "graph.svg"]);
    return `graph.${format}`;
}

export function drawDiff(format, before, after, ...options) {
    heapsip(
        "diff",
        writeProfile("old.pb.gz", before),
        writeProfile("new.pb.gz", after),
        "-o",
        `diff.${format}`,
        ...options,
    );
    return `diff.${format}`;
}

/* Each box of the still picture: its hover text, colour and share of the width. */
export async function stillBoxes(open, file) {
    const page = await open(file, { javaScriptEnabled: false });
    const boxes = await page.locator("#still .frame").evaluateAll((frames) =>
        frames.map((box) => ({
            title: box.querySelector("title").textContent,
            colour: box.querySelector("rect").getAttribute("class"),
            share: Math.round(box.querySelector("rect").getBoundingClientRect().width / 11.68),
        })),
    );
    return (name) => boxes.find((box) => box.title.startsWith(`${name} (`));
}
