/* One process in detail: ties its timeline, the choice of moments, the flame graph and the charts together. */
/* global html, embedded, view, formatBytes, formatValue, Graph, Viewer, Timeline, FEWEST_FOR_AREAS, sumOf, describeTime,
   describeMoment, usualMoment, timeKey, findMoment, chartsOf */
/* exported Explorer */

/** A moment that is further than this from the time asked for, in milliseconds, is another one. */
const NEAR_ENOUGH = 20;

/** @typedef {{process: Process, name: string}} Subject A process, and the name of one of its views. */

class Explorer {
    /**
     * @param {HTMLElement} parent
     * @param {() => Subject} subject Asked after each change of `view`.
     * @param {HTMLElement} tabs
     */
    constructor(parent, subject, tabs) {
        this.subject = subject;
        /** @type {Map<string, Graph>} */
        this.graphs = new Map();
        this.title = html("h2");
        this.remark = html("p", { class: "faint" });
        this.timeline = new Timeline((after, before) => this.pick(after.key, before?.key ?? ""));
        this.after = html("select", { class: "control", "aria-label": "Moment" });
        this.before = html("select", { class: "control", "aria-label": "Compare with" });
        this.heading = html("h2");
        this.notices = html("div", { class: "notices", role: "status" });
        this.viewer = html("div");
        this.charts = html("div", { class: "charts" });
        const choice = html(
            "div",
            { class: "controls" },
            html("label", {}, "At", this.after),
            html("label", {}, "compared with", this.before),
        );
        const heading = html("div", { class: "heading" }, this.heading, choice);
        this.flames = html("section", { id: "flames" }, heading, this.notices, this.viewer);
        const title = html("div", { class: "heading" }, this.title, tabs);
        parent.append(html("section", {}, title, this.remark, this.timeline.element), this.flames, this.charts);
        /** @type {Recording | null} The one that the controls were filled for. */
        this.listed = null;

        for (const list of [this.after, this.before])
            list.addEventListener("change", () => this.pick(this.after.value, this.before.value));
        addEventListener("resize", () => this.update());
        view.watch(() => this.update());
        if (embedded("heaps-strings") || embedded("mappings-strings")) new Viewer(this.viewer, () => this.source());
        this.update(); // the page has grown, so a scroll bar may have narrowed it
    }

    /**
     * The usual moment needs no key. So on a server, a reload moves on from the newest moment to the next.
     * @param {string} at
     * @param {string} since
     */
    pick(at, since) {
        view.set({ at: at === usualMoment(this.chosen().recording).key ? "" : at, since });
    }

    /** `recording` is of sites, whatever the timeline shows. A diff runs forwards, in whichever order it was asked for. */
    chosen() {
        const { process, name } = this.subject();
        const recording = process.recordings[name].source ?? process.recordings[name];
        const at = findMoment(recording, view.get("at")).moment ?? usualMoment(recording);
        const since = findMoment(recording, view.get("since")).moment;
        const [before, after] = recording.moments.filter((moment) => moment === at || moment === since);
        return {
            process,
            name: name === "mappings" ? name : "heaps",
            recording,
            after: after ?? at,
            before: after && before,
        };
    }

    /**
     * The changes to `view` that keep the chosen moments in another view, where the same keys may mean others.
     * @returns {Record<string, string>}
     */
    keysToStay() {
        const { after, before } = this.chosen();
        const isTime = (/** @type {string} */ key) => !key || key.endsWith("s");
        if (view.get("at") && isTime(view.get("at")) && isTime(view.get("since"))) return {};
        const keyOf = (/** @type {Moment} */ moment) => (moment.reason === "peak" ? timeKey(moment) : moment.key);
        const follows = after.mark === "now" && !view.get("at");
        return { at: follows ? "" : keyOf(after), since: before ? keyOf(before) : "" };
    }

    /** Where the page has no graph of a moment, the viewer is hidden, and draws one that does not exist. */
    source() {
        const { name, after, before } = this.chosen();
        const available = embedded(`${name}-strings`) ? name : name === "heaps" ? "mappings" : "heaps";
        const graph = this.graphs.get(available) ?? new Graph(available);
        this.graphs.set(available, graph);
        return { graph, before: before?.index ?? -1, after: after.index ?? -1 };
    }

    update() {
        const { process, recording, after, before } = this.chosen();
        const charted = process.recordings[this.subject().name];
        if (recording !== this.listed) this.list(recording);
        this.after.value = after.key;
        this.before.value = before?.key ?? "";
        this.title.textContent = charted.source ? "RSS by part" : "Live bytes by site";
        this.heading.textContent = before
            ? `What changed from ${describeTime(before.elapsed)} to ${describeTime(after.elapsed)}`
            : "Flame graph";
        this.timeline.show(charted, Math.max(0, -process.began), after, before);
        this.viewer.hidden = [after, before ?? after].some((moment) => moment.index === undefined);
        this.notices.replaceChildren(...this.noticesOf(process, recording, after));
        const { heaps = recording } = process.recordings;
        const ofHeaps = heaps === recording ? after : (findMoment(heaps, timeKey(after)).moment ?? after);
        this.charts.replaceChildren(...chartsOf(recording, after, ofHeaps));
    }

    /**
     * All the ways in which the flame graph is not what a reader would take it for.
     * @param {Process} process
     * @param {Recording} recording
     * @param {Moment} after
     */
    noticesOf(process, recording, after) {
        /** @type {(Node | string)[][]} */
        const notices = [];
        for (const key of [view.get("at"), view.get("since")].filter(Boolean)) {
            const { moment, wanted, miss } = findMoment(recording, key);
            if (!moment) notices.push([`This view has no moment "${key}".`]);
            else if (miss > NEAR_ENOUGH)
                notices.push([
                    `This view has no profile at ${describeTime(wanted)}; the nearest is at ${describeMoment(moment)}.`,
                ]);
        }
        const newest = usualMoment(recording);
        if (process.isRunning && after !== newest) {
            const button = html("button", { class: "control" }, "Show the newest");
            button.addEventListener("click", () => view.set({ at: "" }));
            notices.push([`This is an earlier moment. The newest is at ${describeTime(newest.elapsed)}. `, button]);
        }
        if (this.viewer.hidden) {
            const command = html("code", {}, `heapsip report --pid ${parseInt(process.key)}`);
            notices.push(["The page had no room for this flame graph. ", command, " makes one that has."]);
        }
        return notices.map((parts) => html("p", { class: "note" }, ...parts));
    }

    /** @param {Recording} recording */
    list(recording) {
        const { moments, profileCount } = recording;
        const detailed = moments.filter((moment) => moment.details);
        this.listed = recording;
        const options = () =>
            detailed.map((one) =>
                html("option", { value: one.key }, `${describeMoment(one)}: ${formatBytes(sumOf(one.live))}`),
            );
        this.after.replaceChildren(...options());
        this.before.replaceChildren(html("option", { value: "" }, "nothing"), ...options());
        this.remark.textContent = "Click a moment for its flame graph; drag from one to another for their diff.";
        if (detailed.length < profileCount)
            this.remark.append(
                ` This page holds ${detailed.length} of ${formatValue(profileCount, "count")} profiles.`,
            );
        if (moments.length < FEWEST_FOR_AREAS) this.remark.append(" Record with a shorter --every to get a curve.");
    }
}
