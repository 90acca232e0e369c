/* The heap "ruby": the slots of objects, in pages that malloc never sees.
 *
 * Whoever needs a new page is mostly not who keeps the old ones full, so pages are charged to nobody, and slots are
 * sampled at their births. A hook on every birth is dear, so by default it runs only in some windows. These end at each
 * new page, each step of the collector and each sample of malloc. Deaths are read from the collector's marks, before
 * any slot is used again.
 */
#include "profiler/runtime/ruby/objects.h"
#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/os/system.h"
#include "profiler/process/process.h"
#include "profiler/runtime/ruby/gate.h"
#include "profiler/runtime/ruby/windows.h"

enum { END_OF_MARKING = 0x800000, COLLECTOR_ENTRY = 0x2000000, COLLECTOR_EXIT = 0x4000000 };
enum { SAFE_HOOK_WITH_EVENT = 1 | 4, SMALLEST_SLOT_BYTES = 40 };
enum { THREAD_RACTOR = 24, THREAD_MACHINE = 32, MACHINE_RACTOR_COUNT = 24 };
enum { NOTEWORTHY_BYTES = 32 << 20 };
/* At this interval and above, one window in the layout's share is watched. A narrower one asks for more of them. */
enum { USUAL_INTERVAL = 512 << 10 };

/* Only a job that Ruby runs between two instructions of the script goes on from POSTPONED, or removes hooks at leisure.
 */
enum state { LEFT, WANTED, POSTPONED, SAMPLING };

typedef void event_hook(uintptr_t data, void *event);

/* Ruby's public rb_data_type_t. */
struct data_type {
    const char *name;
    void (*mark)(void *data);
    void *release, *measure;
    void (*compact)(void *data);
    void *unused[4];
};

static struct {
    const struct link_map *object;
    const struct hs_ruby_layout *layout;
    uint64_t mapped_bytes;
    uint32_t heap, state, share;
    struct hs_window window;
    struct hs_ruby_gate gate;
    size_t collections; /* up to the latest whose marks were read */
    size_t freed;       /* slots, up to the collector's latest step */
    struct {
        uintptr_t freed, free, state, idle;
    } keys;
    uintptr_t machine;
    uintptr_t follower; /* our object, which every collection marks and every compaction updates */
    const uintptr_t *ractor_class;
    int (*postpone)(unsigned flags, void (*job)(void *), void *data);
    void (*add_hook)(event_hook *hook, uint32_t events, uintptr_t data, int flags);
    int (*remove_hook)(event_hook *hook);
    uintptr_t (*object_of)(void *event);
    uintptr_t (*wrap)(uintptr_t class, void *data, const struct data_type *type);
    void (*keep)(uintptr_t object);
    uintptr_t (*location)(uintptr_t object);
    uintptr_t (*inherits)(uintptr_t class, uintptr_t ancestor);
    uintptr_t (*own_thread)(void);
    size_t (*count_collections)(void);
    size_t (*statistic)(uintptr_t key);
    uintptr_t (*latest_info)(uintptr_t key);
    uintptr_t (*intern)(const char *name), (*symbol_of)(uintptr_t interned);
    int (*has_lock)(void);
    bool (*has_other_collector)(void);     /* NULL before 3.4 */
    int (*is_marked)(uintptr_t object);    /* NULL where the layout has the marks */
    size_t (*slot_size)(uintptr_t object); /* NULL where all slots are alike */
} ruby;

static event_hook on_event;

/* One hook serves all events, since Ruby 3.1 walks its heap at each change. */
static void set_hook(bool is_on)
{
    if (is_on)
        ruby.add_hook(on_event, HS_RUBY_BIRTH | END_OF_MARKING | COLLECTOR_ENTRY | COLLECTOR_EXIT, 0,
                      SAFE_HOOK_WITH_EVENT);
    else
        ruby.remove_hook(on_event);
}

static void remove_hook_if_left(void *data)
{
    (void)data;
    if (HS_LOAD(ruby.state) == LEFT)
        set_hook(false);
}

/* False if there is no ledger just now. */
static bool sweep(bool (*is_dead)(uintptr_t object, void *context))
{
    HS_VISIT;
    if (!hs_process_ready())
        return false;
    hs_thread.busy++;
    hs_live_sweep(ruby.heap, is_dead, NULL);
    hs_thread.busy--;
    return true;
}

static bool always(uintptr_t object, void *context)
{
    (void)object, (void)context;
    return true;
}

static HS_COLD void note(const char *sentence, const char *rest)
{
    HS_VISIT;
    if (hs_process_ready())
        hs_ledger_note(sentence, rest, "");
}

static HS_COLD void give_up(const char *reason)
{
    HS_STORE(ruby.state, LEFT);
    hs_window_drop(&ruby.window);
    sweep(always);
    note("Ruby's small objects are unseen: ", reason);
}

/* Hooks belong to one Ractor, so collections would be missed. */
static HS_COLD void give_way_to_ractors(void)
{
    give_up("they cannot be sampled in a program with Ractors.");
}

static bool has_ractors(void)
{
    return HS_FIELD(uint32_t, ruby.machine, MACHINE_RACTOR_COUNT) > 1;
}

static size_t size_of(uintptr_t object)
{
    return ruby.slot_size ? ruby.slot_size(object) : SMALLEST_SLOT_BYTES;
}

static HS_NOINLINE bool is_ractor(uintptr_t data_object)
{
    uintptr_t class = HS_POINTER(data_object, HS_RUBY_OBJECT_CLASS), ractor = *ruby.ractor_class;
    /* Only its answer of true is the same for a class and itself. */
    return class && ruby.inherits(class, ractor) == ruby.inherits(ractor, ractor);
}

static void on_birth(uintptr_t object)
{
    if (ruby.window.kind == HS_WINDOW_DRAWN) {
        ruby.window.births++;
        hs_window_count(&ruby.window, ruby.heap, object, size_of(object));
    } else if (ruby.window.kind == HS_WINDOW_WHOLE) {
        ruby.window.births++;
        size_t size = size_of(object);
        if (hs_sampler_due(size))
            hs_count_due(ruby.heap, (const void *)object, size);
    } else if (HS_UNLIKELY(hs_ruby_gate_is_open(&ruby.gate)) && !has_ractors()) {
        hs_ruby_gate_set(&ruby.gate, false);
    }
}

static HS_NOINLINE void turn_window(void)
{
    if (ruby.window.usual_share == 1 || has_ractors())
        return;
    hs_window_turn(&ruby.window);
    hs_ruby_gate_set(&ruby.gate, ruby.window.kind != HS_WINDOW_UNWATCHED);
}

/* Free slots can all be filled with no new page or step: those that one step has swept, and after a collection's last
 * step all of them. */
static size_t births_in_store(void)
{
    size_t before = ruby.freed;
    ruby.freed = ruby.statistic(ruby.keys.freed);
    return ruby.latest_info(ruby.keys.state) == ruby.keys.idle ? ruby.statistic(ruby.keys.free) : ruby.freed - before;
}

/* The first calls allocate, which they may not do in a hook. */
static void prepare_statistics(void)
{
    ruby.keys.freed = ruby.symbol_of(ruby.intern("total_freed_objects"));
    ruby.keys.free = ruby.symbol_of(ruby.intern("heap_free_slots"));
    ruby.keys.state = ruby.symbol_of(ruby.intern("state"));
    ruby.keys.idle = ruby.symbol_of(ruby.intern("none"));
    ruby.freed = ruby.statistic(ruby.keys.freed);
    ruby.latest_info(ruby.keys.state);
}

static HS_NOINLINE void on_collector_exit(void)
{
    if (ruby.window.usual_share == 1 || has_ractors())
        return;
    hs_window_expect(&ruby.window, births_in_store());
    hs_ruby_gate_set(&ruby.gate, ruby.window.kind != HS_WINDOW_UNWATCHED);
}

/* A page starts with the address of its record. */
static bool is_unmarked(uintptr_t object, void *context)
{
    (void)context;
    if (ruby.is_marked)
        return !ruby.is_marked(object);
    uintptr_t offset = object & (ruby.layout->page.bytes - 1), bit = offset / SMALLEST_SLOT_BYTES;
    return !(HS_POINTER(HS_POINTER(object - offset, 0), ruby.layout->page.marks + bit / 64 * 8) >> bit % 64 & 1);
}

/* Ruby reports no collection that starts inside another tool's hook. After one that was missed, a sample's page may be
 * gone, so the samples are dropped unread. False if that is still to do. */
static bool is_up_to(size_t collection)
{
    if (ruby.collections >= collection)
        return true;
    hs_window_drop(&ruby.window);
    note("heapsip missed one of Ruby's garbage collections, as it may while another tool traces objects. ",
         "The small objects that were made before it are unseen.");
    return sweep(always);
}

static HS_NOINLINE void on_end_of_marking(void)
{
    size_t count = ruby.count_collections();
    if (is_unmarked(ruby.follower, NULL))
        give_up("this garbage collector is unknown to heapsip.");
    else if (is_up_to(count - 1) && sweep(is_unmarked))
        ruby.collections = count;
}

/* Ruby 3.1 and 3.2 may crash if a Ractor runs under the hook. They report its own birth also through a shut gate, as
 * they do for every object without write barriers. */
static void on_event(uintptr_t data, void *event)
{
    (void)data;
    uint32_t kind = HS_FIELD(uint32_t, event, 0), state = HS_LOAD(ruby.state);
    uintptr_t object = kind == HS_RUBY_BIRTH ? ruby.object_of(event) : 0;
    if (object && (HS_POINTER(object, 0) & HS_RUBY_TYPE_MASK) == HS_RUBY_DATA && is_ractor(object)) {
        set_hook(false);
        if (state == SAMPLING)
            give_way_to_ractors();
    } else if (HS_UNLIKELY(state != SAMPLING)) {
        if (state == LEFT)
            ruby.postpone(0, remove_hook_if_left, NULL);
    } else if (object) {
        on_birth(object);
    } else if (kind == COLLECTOR_ENTRY) {
        turn_window();
    } else if (kind == COLLECTOR_EXIT) {
        on_collector_exit();
    } else {
        on_end_of_marking();
    }
}

/* Runs in the collections of every Ractor, while the others stand still. */
static void on_marking(void *data)
{
    (void)data;
    if (HS_LOAD(ruby.state) == SAMPLING && has_ractors())
        give_way_to_ractors();
}

/* A sample whose object has moved gives way to one at the new address, with the same stack and birth. */
static bool follow(uintptr_t object, void *context)
{
    (void)context;
    uintptr_t moved = ruby.location(object);
    uint32_t sample = moved == object ? 0 : hs_live_find(ruby.heap, object);
    if (!sample)
        return false;
    struct hs_block block = hs_live_block(sample);
    block.address = moved;
    hs_stacks_pin(block.stack);
    if ((sample = hs_live_add(&block)))
        hs_live_attach(sample);
    return true;
}

static void after_compaction(void *data)
{
    (void)data;
    if (HS_LOAD(ruby.state) == SAMPLING && !(is_up_to(ruby.count_collections()) && sweep(follow)))
        ruby.collections = 0;
}

static void start_sampling(void *data)
{
    static const struct data_type follower = {.name = "heapsip", .mark = on_marking, .compact = after_compaction};
    (void)data;
    if (HS_LOAD(ruby.state) != POSTPONED)
        return;
    uintptr_t thread = hs_ruby_field(ruby.own_thread(), HS_RUBY_DATA, HS_RUBY_DATA_POINTER);
    uintptr_t machine = HS_POINTER(thread, THREAD_MACHINE);
    bool is_known = machine == ruby.machine && hs_is_late; /* from an earlier attach */
    ruby.machine = machine;
    if (has_ractors()) {
        give_way_to_ractors();
        return;
    }
    if (ruby.has_other_collector && ruby.has_other_collector()) {
        give_up("this garbage collector is unknown to heapsip.");
        return;
    }
    if (is_known && ruby.follower)
        set_hook(false);
    else
        ruby.keep(ruby.follower = ruby.wrap(0, &ruby, &follower));
    prepare_statistics();
    set_hook(true);
    ruby.window = (struct hs_window){.kind = HS_WINDOW_WHOLE, .usual_share = ruby.share};
    const struct hs_ruby_gate_search search = {ruby.object, ruby.layout, machine, HS_POINTER(thread, THREAD_RACTOR),
                                               on_event,    set_hook};
    if (ruby.share > 1 && !hs_ruby_gate_find(&ruby.gate, &search)) {
        set_hook(false);
        give_up("another tool traces objects, or this build is unknown. Run with --small-objects to see them.");
        return;
    }
    ruby.collections = ruby.count_collections();
    uint32_t expected = POSTPONED;
    if (HS_REPLACE(ruby.state, expected, SAMPLING))
        turn_window();
}

void hs_ruby_note_running(void)
{
    uint32_t expected = WANTED;
    if (HS_UNLIKELY(HS_LOAD(ruby.state) == WANTED) && HS_REPLACE(ruby.state, expected, POSTPONED) &&
        !ruby.postpone(0, start_sampling, NULL))
        hs_ledger_note("Ruby's small objects are unseen: ", "it refused the job that starts their sampling.", "");
}

void hs_ruby_note_sample(uint32_t heap)
{
    if (heap == HS_HEAP_MALLOC && HS_LOAD(ruby.state) == SAMPLING && ruby.has_lock())
        turn_window();
}

/* A page is cut from a mapping of twice its size, to align it. */
bool hs_ruby_note_mapping(size_t size)
{
    const struct hs_ruby_page *page = &ruby.layout->page;
    if (size != 2 * page->bytes)
        return false;
    hs_thread.countdown += page->record_bytes; /* its record is next, and is charged to nobody either */
    if (HS_LOAD(ruby.state) == SAMPLING && ruby.has_lock())
        turn_window();
    if (HS_ADD(ruby.mapped_bytes, page->bytes) == NOTEWORTHY_BYTES &&
        hs_ledger.header->settings.small_objects == HS_SMALL_OBJECTS_OFF)
        hs_ledger_note("Ruby has taken over 32 MiB for the slots of objects, which are unseen. ",
                       "Run with --small-objects to see who made them.", "");
    return true;
}

static bool bind_to(const struct link_map *object, const struct hs_ruby_layout *layout)
{
    ruby.ractor_class = hs_script_variable(object, "rb_cRactor");
    ruby.has_other_collector = hs_object_symbol(object, "rb_gc_modular_gc_loaded_p");
    if (layout->has_one_slot_size)
        ruby.slot_size = NULL;
    if (layout->page.marks)
        ruby.is_marked = NULL;
#define FIND(field, name) (ruby.field = hs_object_symbol(object, name))
    return FIND(postpone, "rb_postponed_job_register_one") && FIND(add_hook, "rb_add_event_hook2") &&
           FIND(remove_hook, "rb_remove_event_hook") && FIND(object_of, "rb_tracearg_object") &&
           FIND(wrap, "rb_data_typed_object_wrap") && FIND(keep, "rb_gc_register_mark_object") &&
           FIND(location, "rb_gc_location") && FIND(inherits, "rb_class_inherited_p") &&
           FIND(own_thread, "rb_thread_current") && FIND(count_collections, "rb_gc_count") &&
           FIND(statistic, "rb_gc_stat") && FIND(latest_info, "rb_gc_latest_gc_info") && FIND(intern, "rb_intern") &&
           FIND(symbol_of, "rb_id2sym") && FIND(has_lock, "ruby_thread_has_gvl_p") &&
           (layout->page.marks || FIND(is_marked, "rb_objspace_marked_object_p")) &&
           (layout->has_one_slot_size || FIND(slot_size, "rb_gc_obj_slot_size"));
}

void hs_ruby_watch_objects(const struct link_map *object, const struct hs_ruby_layout *layout)
{
    const struct hs_settings *settings = &hs_ledger.header->settings;
    ruby.object = object;
    ruby.layout = layout;
    ruby.mapped_bytes = 0;
    HS_STORE(ruby.state, LEFT);
    if (settings->small_objects == HS_SMALL_OBJECTS_OFF)
        return;
    uint64_t share = layout->share * HS_MIN(settings->sample_bytes, USUAL_INTERVAL) / USUAL_INTERVAL;
    ruby.share = settings->small_objects == HS_SMALL_OBJECTS_ALL || share == 0 ? 1 : (uint32_t)share;
    ruby.heap = hs_names_heap("ruby");
    if (ruby.heap != HS_NO_HEAP && bind_to(object, layout))
        HS_STORE(ruby.state, WANTED);
    else
        hs_ledger_note("Ruby's small objects are unseen: ", "this build lacks the hooks for them.", "");
}

void hs_ruby_leave_objects(void)
{
    HS_STORE(ruby.state, LEFT);
}
