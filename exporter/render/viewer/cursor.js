/* The box that the mouse, a finger or the arrow keys point at, with its outline and its tooltip. */
/* global html, placeNear */
/* exported Cursor */

/**
 * @typedef {object} CursorActions
 * @property {(box: Box) => Node[]} describe
 * @property {(box: Box) => void} open
 * @property {(box: Box) => HTMLElement[]} buttons What else a finger can do with it.
 */

class Cursor {
    /**
     * @param {Picture} picture
     * @param {CursorActions} actions
     */
    constructor(picture, actions) {
        this.picture = picture;
        this.actions = actions;
        this.tooltip = html("div", { class: "tooltip", role: "tooltip", "aria-live": "polite", hidden: "" });
        /** @type {Box | undefined} */
        this.box = undefined;
        /** @type {PointerEvent | null} Where the mouse rests, while it is what points. */
        this.mouse = null;
        this.isTouch = false;
        this.listen();
    }

    listen() {
        const { element } = this.picture;
        element.addEventListener("pointerdown", (event) => (this.isTouch = event.pointerType === "touch"));
        element.addEventListener("pointermove", (event) => {
            if (event.pointerType === "touch") return;
            this.isTouch = false;
            this.mouse = event;
            this.follow();
        });
        element.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.leave());
        element.addEventListener("blur", () => this.leave());
        element.addEventListener("click", (event) => {
            const box = this.picture.boxAt(event);
            if (this.isTouch && box !== this.box) this.tap(box);
            // The second half of a double click would hit whatever the first has moved under the mouse.
            else if (box && (this.isTouch || event.detail < 2)) this.actions.open(box);
        });
        this.tooltip.addEventListener("mousedown", (event) => event.preventDefault()); // the picture keeps the focus
        this.tooltip.addEventListener("click", () => this.leave());
        document.addEventListener("scroll", () => this.follow(), { capture: true, passive: true });
    }

    /** @param {Box | undefined} box */
    point(box) {
        this.tooltip.hidden = !box;
        if (box === this.box) return;
        this.box = box;
        this.picture.mark(box);
        this.tooltip.classList.toggle("tapped", this.isTouch);
        this.tooltip.replaceChildren(...(box ? this.actions.describe(box) : []));
        if (box && this.isTouch) this.tooltip.append(html("div", { class: "controls" }, ...this.actions.buttons(box)));
    }

    leave() {
        this.mouse = null;
        this.point(undefined);
    }

    /** After the picture was laid out anew. */
    renew() {
        this.point(undefined);
        this.follow();
    }

    /** Brings the tooltip up to date after the mouse or the picture has moved. */
    follow() {
        const { mouse, picture, tooltip } = this;
        if (mouse) {
            const isOver = picture.element.contains(document.elementFromPoint(mouse.clientX, mouse.clientY));
            this.point(isOver ? picture.boxAt(mouse) : undefined);
            if (this.box) placeNear(tooltip, mouse.clientX, mouse.clientY);
        } else if (this.box) {
            const { left, top, bottom } = picture.outline.getBoundingClientRect();
            // At the foot of the window, the details of a tap leave its neighbours free for the next.
            const fitsAtFoot = this.isTouch && bottom + tooltip.offsetHeight + 32 < innerHeight;
            if (bottom < 0 || top > innerHeight) this.leave();
            else placeNear(tooltip, left, fitsAtFoot ? innerHeight : (top + bottom) / 2);
        }
    }

    /** @param {Box | undefined} box */
    tap(box) {
        this.mouse = null;
        this.point(box);
        this.follow();
    }

    /** @param {string} key An arrow. */
    move(key) {
        const { rows, element, outline } = this.picture;
        const from = this.box ?? rows[0]?.[0];
        if (!from) return;
        const row = rows[from.row].filter((box) => !box.crowd || box === from);
        const to = {
            ArrowLeft: row[row.indexOf(from) - 1],
            ArrowRight: row[row.indexOf(from) + 1],
            ArrowUp: rows[from.row - 1]?.find(
                (box) => !box.crowd && box.call === (from.crowd ? from.call : from.call.parent),
            ),
            ArrowDown: rows[from.row + 1]?.find((box) => !box.crowd && box.call.parent === from.call),
        }[key];
        element.focus({ preventScroll: true });
        this.mouse = null;
        this.isTouch = false;
        this.point(to ?? from);
        outline.scrollIntoView({ block: "nearest" });
        this.follow();
    }
}
