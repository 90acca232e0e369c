/* Writes profiles as docs/formats.md describes them, with no code of heapsip's. */
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

export const MB = 1e6;
const HEAP_TYPES = [
    ["alloc_objects", "count"],
    ["alloc_space", "bytes"],
    ["inuse_objects", "count"],
    ["inuse_space", "bytes"],
];
const STARTED = 1798227000n * 1000000000n;

function varint(value) {
    const bytes = [];
    if (typeof value === "number" && value >= 0) {
        for (; value > 127; value = Math.floor(value / 128)) bytes.push((value % 128) + 128);
        return [...bytes, value];
    }
    let rest = BigInt.asUintN(64, BigInt(value));
    for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) + 128);
    return [...bytes, Number(rest)];
}

const number = (field, value) => [field * 8, ...varint(value)];
const packed = (values) => [].concat(...values.map(varint));

function message(field, ...parts) {
    const body = [].concat(...parts);
    return [field * 8 + 2].concat(varint(body.length), body);
}

function indexer(first, onNew) {
    const indexes = new Map();
    return (key) => {
        if (!indexes.has(key)) onNew(key, indexes.set(key, indexes.size + first).get(key));
        return indexes.get(key);
    };
}

/* A row is {stack, values, labels}. A stack starts with its outermost frame, and a frame is "name" or "name@file:line". */
export function writeProfile(path, { rows, types = HEAP_TYPES, facts = {} }) {
    const parts = [];
    const add = (bytes) => parts.push(Buffer.from(bytes));
    const string = indexer(0, (text) => add(message(6, [...Buffer.from(text)])));
    const location = indexer(1, (frame, id) => {
        const [, name, file = "", line = 0] = frame.match(/^(.*?)(?:@(.*):(\d+))?$/s);
        add(message(5, number(1, id), number(2, string(name)), number(4, string(file))));
        add(message(4, number(1, id), message(4, number(1, id), number(2, Number(line)))));
    });
    const label = ([key, value]) =>
        message(3, number(1, string(key)), typeof value === "string" ? number(2, string(value)) : number(3, value));
    string("");
    for (const [name, unit] of types) add(message(1, number(1, string(name)), number(2, string(unit))));
    for (const { stack, values, labels = {} } of rows) {
        const locations = packed(stack.map(location).reverse());
        add(message(2, message(1, locations), message(2, packed(values)), ...Object.entries(labels).map(label)));
    }
    for (const [key, value] of Object.entries(facts)) add(number(13, string(`#heapsip ${key}=${value}`)));
    if (facts.elapsed) add(number(9, STARTED + BigInt(facts.elapsed)));
    writeFileSync(path, gzipSync(Buffer.concat(parts), { level: 1 }));
    return path;
}

/* A row of exact values: `bytes` in use, in blocks of 1 kB. */
export function live(stack, bytes, labels = {}) {
    return { stack, values: [0, 0, bytes / 1000, bytes], labels };
}

export function allocated(stack, bytes, labels = {}) {
    return { stack, values: [bytes / 1000, bytes, 0, 0], labels };
}

/* One sampled block that stands for half a megabyte. */
export function sampled(stack, id, { born = 0, size = 1000, heap = "malloc" } = {}) {
    const labels = { heap, bytes: size, "heapsip.id": id, "heapsip.born": Math.round(born * 1e9) };
    return { stack, values: [0, 0, Math.round(MB / 2 / size), MB / 2], labels };
}

/* `moments` are {seconds, reason, rows, facts}. */
export function writeHistory(folder, moments) {
    mkdirSync(folder, { recursive: true });
    let sequence = 0;
    for (const { seconds, reason = "periodic", rows, facts } of moments) {
        const elapsed = Math.round(seconds * 1e9);
        const shared = {
            format: 1,
            process: "0a1b2c3d",
            name: "server",
            pid: 7,
            started: STARTED,
            sample_bytes: MB / 2,
        };
        const path = `${folder}/${String(++sequence).padStart(8, "0")}.${reason}.pb.gz`;
        writeProfile(path, { rows, facts: { ...shared, elapsed, reason, sequence, ...facts } });
    }
    return folder;
}

/* A week of workers, in the folder that it gives. All `stacks` go on allocating, 100 MB stays live, and each tenth
 * worker leaks. Workers of a kind are copies. */
export function writeFleet(stacks, workers, profiles) {
    const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
    const period = (7 * 86400) / profiles;
    for (const leaks of [0, 40]) {
        const rowsAt = (step) => [
            ...stacks.map((stack) => allocated(stack, step * 1e11)),
            ...times(200, (i) => sampled(stacks[i], 1 + i)),
            ...times(leaks * step, (i) => sampled(["main", "leak"], 1000 + i, { born: (i * period) / leaks })),
        ];
        const facts = { pid: 7 + leaks };
        writeHistory(
            `kind${leaks}`,
            times(profiles, (i) => ({ seconds: (i + 1) * period, rows: rowsAt(i + 1), facts })),
        );
    }
    for (let i = 0; i < workers; i++) cpSync(i % 10 ? "kind0" : "kind40", `fleet/worker${i}`, { recursive: true });
    return "fleet";
}

/* Distinct stacks from a seeded walk through a call graph of 5,000 functions, 10 to 40 frames deep. */
export function* manyStacks(count) {
    let seed = 1;
    const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
    const seen = new Set();
    while (seen.size < count) {
        const calls = [0];
        for (let depth = 10 + Math.floor(random() * 31); calls.length < depth; )
            calls.push((calls.at(-1) * 31 + 1 + Math.floor(random() ** 6 * 6) * 997) % 5000);
        if (seen.has(calls.join())) continue;
        seen.add(calls.join());
        const stack = calls.map(
            (call) => `app::part${call % 40}::Class<int>::method${call}(char const*)@src/part${call % 40}.cc:${call}`,
        );
        yield live(stack, 1000 * Math.ceil(random() ** 4 * 500));
    }
}
