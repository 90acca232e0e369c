/* Starts a report: ties the timeline, the choice of moments, the flame graph and the charts together. */
/* global html, embedded, view, themeButton, formatBytes, formatValue, Graph, Viewer, Timeline, sumOf, describeMoment,
   chartsOf, FEWEST_FOR_AREAS */

const RECORDING_LABELS = new Map([
    ["heaps", "Heaps"],
    ["mappings", "Direct mappings (mmap)"],
]);

/** @param {string} name */
function readRecording(name) {
    /** @type {Recording} */
    const recording = JSON.parse(embedded(name));
    for (const moment of recording.moments) if (["peak", "final"].includes(moment.reason)) moment.key = moment.reason;
    return { name, recording, graph: new Graph(name) };
}

class Explorer {
    /** @param {HTMLElement} parent */
    constructor(parent) {
        this.recordings = [...RECORDING_LABELS.keys()].filter(embedded).map(readRecording);
        const largestLeak = document.querySelector("article.leak .site");
        this.usualView = largestLeak?.getAttribute("data-heap") === "mmap" ? "mappings" : "heaps";
        this.tabs = html("div", { class: "controls" });
        this.remark = html("p", { class: "faint" });
        this.timeline = new Timeline((after, before) => view.set({ at: after.key, since: before?.key ?? "" }));
        this.after = html("select", { class: "control", "aria-label": "Moment" });
        this.before = html("select", { class: "control", "aria-label": "Compare with" });
        this.heading = html("h2");
        this.charts = html("div", { class: "charts" });
        const choice = html("div", { class: "controls" }, "At", this.after, "compared with", this.before);
        this.flames = html("section", { id: "flames" }, html("div", { class: "heading" }, this.heading, choice));
        const title = html("div", { class: "heading" }, html("h2", {}, "Live bytes by site"), this.tabs);
        parent.append(html("section", {}, title, this.remark, this.timeline.element), this.flames, this.charts);
        /** @type {Recording | null} The one that the controls were filled for. */
        this.listed = null;

        this.after.addEventListener("change", () => view.set({ at: this.after.value }));
        this.before.addEventListener("change", () => view.set({ since: this.before.value }));
        for (const site of document.querySelectorAll("button.site"))
            site.addEventListener("click", () => this.find(site));
        addEventListener("resize", () => this.update());
        view.watch(() => this.update());
        new Viewer(this.flames, () => {
            const { graph, before, after } = this.chosen();
            return { graph, before: before?.index ?? -1, after: after.index };
        });
        this.update(); // the page has grown, so a scroll bar may have narrowed it
    }

    chosen() {
        const { name, recording, graph } =
            this.recordings.find((one) => one.name === (view.get("view") || this.usualView)) ?? this.recordings[0];
        const moment = (/** @type {string} */ key) => recording.moments.find((one) => one.key === view.get(key));
        const usual = recording.moments.find((one) => one.isUsual) ?? recording.moments[recording.moments.length - 1];
        return { name, recording, graph, after: moment("at") ?? usual, before: moment("since") };
    }

    update() {
        const { name, recording, after, before } = this.chosen();
        if (recording !== this.listed) this.list(name, recording);
        this.after.value = after.key;
        this.before.value = before?.key ?? "";
        this.heading.textContent = before ? "What changed" : "Flame graph";
        this.timeline.show(recording, after, before);
        const distance = (/** @type {Moment} */ moment) => Math.abs(moment.seconds - after.seconds);
        const { moments } = this.recordings[0].recording;
        const ofHeaps = moments.includes(after)
            ? after
            : moments.reduce((a, b) => (distance(b) <= distance(a) ? b : a));
        this.charts.replaceChildren(...chartsOf(recording, after, ofHeaps));
    }

    /**
     * @param {string} name
     * @param {Recording} recording
     */
    list(name, recording) {
        const { moments, profileCount } = recording;
        this.listed = recording;
        const options = () =>
            moments.map((one) =>
                html("option", { value: one.key }, `${describeMoment(one)}: ${formatBytes(sumOf(one.live))}`),
            );
        this.after.replaceChildren(...options());
        this.before.replaceChildren(html("option", { value: "" }, "nothing"), ...options());
        const thinned =
            moments.length < profileCount
                ? ` This page holds ${moments.length} of ${formatValue(profileCount, "count")} profiles.`
                : "";
        this.remark.textContent = `Click a moment for its flame graph; drag from one to another for their diff.${thinned}`;
        if (moments.length < FEWEST_FOR_AREAS) this.remark.append(" Record with a shorter --every to get a curve.");
        if (this.recordings.length > 1)
            this.tabs.replaceChildren(...this.recordings.map((one) => Explorer.tab(one.name, one.name === name)));
        for (const section of document.querySelectorAll("[data-recording]"))
            section.toggleAttribute("hidden", section.getAttribute("data-recording") !== name);
    }

    /**
     * @param {string} name
     * @param {boolean} isChosen
     */
    static tab(name, isChosen) {
        const tab = html(
            "button",
            { class: "control", "aria-pressed": String(isChosen) },
            RECORDING_LABELS.get(name) ?? name,
        );
        tab.addEventListener("click", () => view.set({ view: name, zoom: "" }));
        return tab;
    }

    /**
     * Searches the flame graph for a site, at a moment and of a type in which it shows.
     * @param {Element} site
     */
    find(site) {
        const search = site.getAttribute("title") ?? "";
        if (site.closest(".churn")) {
            view.set({
                search,
                zoom: "",
                heap: "",
                type: "alloc_space",
                at: this.chosen().recording.moments.at(-1)?.key ?? "",
                since: "",
            });
        } else {
            view.set({
                search,
                zoom: "",
                heap: "",
                type: "",
                since: "",
                view: site.getAttribute("data-heap") === "mmap" ? "mappings" : "heaps",
            });
            const { moments, sites } = this.chosen().recording;
            const part = sites.findIndex((candidate) => candidate.name === search);
            const highest = moments.reduce((a, b) => ((b.live[part] ?? 0) >= (a.live[part] ?? 0) ? b : a));
            view.set({ at: part < 0 ? "" : highest.key }, false);
        }
        this.flames.scrollIntoView();
    }
}

document.querySelector("header")?.append(themeButton());
new Explorer(document.getElementById("explorer") ?? document.body);
