/* Run by tests/viewer.bats. The viewer's format.js must give the text and the intervals that `heapsip top` gives. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { runInNewContext } from "node:vm";
import { heapsip } from "./browser.mjs";
import { sampled, writeProfile } from "./profiles.mjs";

const viewer = {};
runInNewContext(readFileSync(new URL("../../exporter/render/viewer/format.js", import.meta.url), "utf8"), viewer);

/* In every decade: the edges of units, ties that printf rounds to even, and plain values. */
const DIGITS = [1, 1.005, 1.125, 1.2, 1.25, 1.35, 1.375, 1.634, 1.728, 1.75, 3.14159, 5.4, 9.9949, 9.9994, 9.9996];
const values = Array.from({ length: 14 }, (_, power) => DIGITS.map((digits) => Math.round(digits * 10 ** (power + 2))))
    .flat()
    .filter(Number.isSafeInteger)
    .flatMap((value) => [value, -value]);

for (const unit of ["bytes", "nanoseconds", "count"]) {
    const rows = values.map((value, i) => ({ stack: [`row${i}`], values: [value] }));
    const table = heapsip("top", "-n", "0", writeProfile("numbers.pb.gz", { rows, types: [["amount", unit]] }));
    const printed = [...table.matchAll(/^ *(-?[\d.e+]+(?: [a-zA-Z]+)?) .* row(\d+)$/gm)];
    assert.equal(printed.length, values.length);
    for (const [, text, row] of printed) assert.equal(viewer.formatValue(values[row], unit).replaceAll(",", ""), text);
}

const counts = [1, 2, 3, 5, 10, 40, 300];
const rows = counts.flatMap((count) =>
    Array.from({ length: count }, (_, i) => sampled([`of${count}`], count * 1e3 + i)),
);
const top = JSON.parse(heapsip("top", "--json", writeProfile("samples.pb.gz", { rows })));
assert.equal(top.rows.length, counts.length);
for (const { flat, low, high } of top.rows) {
    const [weight, size] = [rows[0].values[3], rows[0].labels.bytes];
    const interval = viewer.intervalOf(flat, flat * (weight - size), flat);
    assert.deepEqual([Math.round(interval.low), Math.round(interval.high)], [low, high]);
}
