/* Starts a report: chooses the process and the view, and leads from the verdict and the list of processes to them. */
/* global html, view, themeButton, selectSite, readService, VIEW_LABELS, usualMoment, Overview, Explorer */

const OVERVIEW_CAPTIONS = new Map([
    ["heaps", "The live bytes"],
    ["mappings", "The directly mapped bytes"],
    ["rss", "The RSS"],
]);

/**
 * Its link leads to a part of this page, or on a server to a page of its own.
 * @param {Element | null} row Of the list of processes.
 */
function follow(row) {
    row?.querySelector("a")?.click();
}

class HeapReport {
    /** @param {Service} service */
    constructor(service) {
        this.service = service;
        const list = document.querySelector("#service .heading");
        const details = document.getElementById("explorer");
        this.hasDetails = Boolean(details);
        if (list) this.addOverview(list);
        const tabs = this.tabs(() => [this.subject().process]);
        this.explorer = details && new Explorer(details, () => this.subject(), tabs);
        for (const site of document.querySelectorAll("button.site"))
            site.addEventListener("click", () => this.find(site));
        for (const link of document.querySelectorAll("a[data-show]"))
            link.addEventListener("click", (event) => {
                event.preventDefault();
                this.open(this.processOf(link.getAttribute("data-show")));
            });
        for (const row of document.querySelectorAll("[data-row]"))
            row.addEventListener("click", ({ target }) => {
                if (!(target instanceof HTMLAnchorElement)) follow(row);
            });
        view.watch(() => this.showSections());
    }

    /** @param {string | null} key */
    processOf(key) {
        return this.service.processes.find((process) => process.key === key) ?? this.service.processes[0];
    }

    /**
     * The one that is asked for, if any of these has it.
     * @param {Process[]} processes
     */
    viewOf(processes) {
        const names = [view.get("view"), this.service.usualView, ...VIEW_LABELS.keys()];
        const isThere = (/** @type {string} */ name) =>
            VIEW_LABELS.has(name) && processes.some((one) => one.recordings[name]);
        return names.find(isThere) ?? "heaps";
    }

    subject() {
        const process = this.processOf(view.get("process"));
        return { process, name: this.viewOf([process]) };
    }

    /** @param {() => Process[]} processes Whose views to offer. */
    tabs(processes) {
        const buttons = [...VIEW_LABELS].map(([name, label]) => {
            const button = html("button", { class: "control", value: name }, label);
            button.addEventListener("click", () => view.set({ ...this.explorer?.keysToStay(), view: name, zoom: "" }));
            return button;
        });
        const tabs = html("div", { class: "controls" }, ...buttons);
        view.watch(() => {
            for (const button of buttons) {
                button.hidden = !processes().some((process) => process.recordings[button.value]);
                button.ariaPressed = String(button.value === this.viewOf(processes()));
            }
            tabs.hidden = buttons.filter((button) => !button.hidden).length < 2;
        });
        return tabs;
    }

    /** @param {Element} heading */
    addOverview(heading) {
        const { processes, origin } = this.service;
        const overview = new Overview(this.service, ({ key }) => follow(document.querySelector(`[data-row="${key}"]`)));
        const caption = html("p", { class: "faint" });
        const since =
            origin > 0 ? ` since ${new Date(1000 * origin).toJSON()?.slice(0, 19).replace("T", " ")} UTC` : "";
        heading.append(this.tabs(() => processes));
        heading.after(caption, overview.element);
        const update = () => {
            const name = this.viewOf(processes);
            caption.textContent = `${OVERVIEW_CAPTIONS.get(name)} of each process${since}. Click a line or a name to see that process.`;
            overview.show(name, this.hasDetails ? this.subject().process : undefined);
        };
        view.watch(update);
        new ResizeObserver(() => requestAnimationFrame(update)).observe(heading);
    }

    showSections() {
        const { process, name } = this.subject();
        for (const section of document.querySelectorAll("[data-process]")) {
            const recording = section.getAttribute("data-recording");
            const isOfView = !recording || recording === (name === "rss" ? "heaps" : name);
            section.toggleAttribute("hidden", section.getAttribute("data-process") !== process.key || !isOfView);
        }
        for (const row of document.querySelectorAll("[data-row]"))
            row.ariaCurrent = String(this.hasDetails && row.getAttribute("data-row") === process.key);
    }

    /** @param {Process} process */
    open(process) {
        if (process !== this.subject().process) view.set({ process: process.key, at: "", since: "", zoom: "", of: "" });
        document.querySelector("[data-process]:not([hidden])")?.scrollIntoView();
    }

    /**
     * Searches the flame graph for a site, in the process, at a moment and of a type in which it shows.
     * @param {Element} site
     */
    find(site) {
        const [name, file, heap, key, link] = ["title", "data-file", "data-heap", "data-in", "data-link"].map(
            (attribute) => site.getAttribute(attribute) ?? "",
        );
        const changes = { ...selectSite(name, file), heap: "", at: "", since: "", type: heap ? "" : "alloc_space" };
        if (site.hasAttribute("data-caller")) changes.site = "";
        const place = heap ? { process: key, view: heap === "mmap" ? "mappings" : "heaps" } : undefined;
        if (link) return location.assign(`${link}#${new URLSearchParams({ ...changes, ...place })}`);
        view.set({ ...changes, ...place });
        if (heap && !site.closest("article")) view.set({ at: this.heightOf(name, file) }, false);
        this.explorer?.flames.scrollIntoView();
    }

    /**
     * The key of the moment at which a site held most; "" if the usual one is as good.
     * @param {string} name
     * @param {string} file
     */
    heightOf(name, file) {
        const subject = this.subject();
        const recording = subject.process.recordings[subject.name];
        const part = recording.sites.findLastIndex((site) => site.name === name && site.file === file);
        const held = (/** @type {Moment} */ moment) => (moment.index === undefined ? 0 : (moment.live[part] ?? 0));
        const usual = usualMoment(recording);
        const highest = recording.moments.reduce((best, next) => (held(next) > held(best) ? next : best), usual);
        return highest === usual ? "" : highest.key;
    }
}

function startReport() {
    // A proxy may give the server's `/` as `/prefix`, and relative links would then lead out of it.
    const isServed = location.protocol.startsWith("http"); // and no saved copy
    if (isServed && document.querySelector("[data-root]") && !location.pathname.endsWith("/"))
        history.replaceState(history.state, "", `${location.pathname}/${location.search}${location.hash}`);
    document.querySelector("header")?.append(themeButton());
    const service = readService();
    if (service.processes.length) new HeapReport(service);
}

startReport();
