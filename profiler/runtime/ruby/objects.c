/* The heap "ruby": the slots of objects, in pages that malloc never sees.
 * Whoever needs a new page is mostly not who keeps the old ones full, so pages are charged to nobody. With
 * --small-objects, the interpreter's hooks for births and deaths sample the slots one by one. */
#include "profiler/runtime/ruby/objects.h"
#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/os/system.h"
#include "profiler/process/process.h"

enum { BIRTH = 0x100000, DEATH = 0x200000, SAFE_HOOK_WITH_EVENT = 1 | 4, FIXED_SLOT_BYTES = 40 };
enum { NOTEWORTHY_BYTES = 32 << 20 };

typedef void event_hook(uintptr_t data, void *event);

/* Ruby's public rb_data_type_t. */
struct data_type {
    const char *name;
    void *mark, *release, *measure;
    void (*compact)(void *data);
    void *unused[4];
};

static struct {
    struct hs_ruby_page page;
    uint64_t mapped_bytes;
    uint32_t heap;
    bool is_wanted;
    bool is_left;         /* the hooks are to remove themselves, which takes the GVL */
    const void *followed; /* the interpreter that has our object for compactions, by its class of Ractors */
    const uintptr_t *ractor_class;
    int (*postpone)(unsigned flags, void (*job)(void *), void *data);
    void (*add_hook)(event_hook *hook, uint32_t events, uintptr_t data, int flags);
    int (*remove_hook)(event_hook *hook);
    uintptr_t (*object_of)(void *event);
    uintptr_t (*wrap)(uintptr_t class, void *data, const struct data_type *type);
    void (*keep)(uintptr_t object);
    uintptr_t (*location)(uintptr_t object);
    uintptr_t (*inherits)(uintptr_t class, uintptr_t ancestor);
    size_t (*slot_size)(uintptr_t object); /* NULL where all slots are alike */
} ruby;

static void on_death(uintptr_t data, void *event)
{
    (void)data;
    hs_count_free(ruby.heap, (const void *)ruby.object_of(event));
}

static bool always(uintptr_t object, void *context)
{
    (void)object, (void)context;
    return true;
}

static void on_birth(uintptr_t data, void *event);

static void remove_hooks(void)
{
    ruby.remove_hook(on_birth);
    ruby.remove_hook(on_death);
}

/* Hooks belong to one Ractor, so deaths would be missed, and some versions crash if a Ractor starts under them. */
static HS_COLD void stop_for_ractors(void)
{
    HS_VISIT;
    remove_hooks();
    if (!hs_process_ready())
        return;
    hs_thread.busy++;
    hs_live_sweep(ruby.heap, always, NULL);
    hs_ledger_note("Ruby's small objects are unseen: they cannot be sampled in a program with Ractors.", "", "");
    hs_thread.busy--;
}

static bool is_ractor(uintptr_t object)
{
    uintptr_t class = HS_POINTER(object, HS_RUBY_OBJECT_CLASS), ractor = *ruby.ractor_class;
    /* Only its answer of true is the same for a class and itself. */
    return (HS_POINTER(object, 0) & HS_RUBY_TYPE_MASK) == HS_RUBY_DATA && class &&
           ruby.inherits(class, ractor) == ruby.inherits(ractor, ractor);
}

static void on_birth(uintptr_t data, void *event)
{
    (void)data;
    uintptr_t object = ruby.object_of(event);
    size_t size = ruby.slot_size ? ruby.slot_size(object) : FIXED_SLOT_BYTES;
    if (HS_UNLIKELY(HS_LOAD(ruby.is_left)))
        remove_hooks();
    else if (HS_UNLIKELY(is_ractor(object)))
        stop_for_ractors();
    else if (hs_sampler_due(size))
        hs_count_due(ruby.heap, (const void *)object, size);
}

/* A sample whose object has moved gives way to one at the new address, with the same stack and birth. */
static bool follow(uintptr_t object, void *context)
{
    (void)context;
    if (!hs_page_is_readable(object))
        return true;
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
    HS_VISIT;
    (void)data;
    if (!hs_process_ready())
        return;
    hs_thread.busy++;
    hs_live_sweep(ruby.heap, follow, NULL);
    hs_thread.busy--;
}

/* Runs between two instructions of the script, where anything may be called. */
static void start_sampling(void *data)
{
    static const struct data_type follower = {.name = "heapsip", .compact = after_compaction};
    (void)data;
    if (ruby.followed == ruby.ractor_class && hs_is_late)
        remove_hooks(); /* those of an earlier attach, if no object was born since */
    else
        ruby.keep(ruby.wrap(0, &ruby, &follower));
    ruby.followed = ruby.ractor_class;
    ruby.add_hook(on_death, DEATH, 0, SAFE_HOOK_WITH_EVENT);
    ruby.add_hook(on_birth, BIRTH, 0, SAFE_HOOK_WITH_EVENT);
}

void hs_ruby_note_running(void)
{
    if (HS_UNLIKELY(HS_LOAD(ruby.is_wanted)) && HS_EXCHANGE(ruby.is_wanted, false) &&
        !ruby.postpone(0, start_sampling, NULL))
        hs_ledger_note("Ruby refused the job that starts --small-objects, so the slots of objects are unseen.", "", "");
}

/* A page is cut from a mapping of twice its size, to align it. */
bool hs_ruby_note_mapping(size_t size)
{
    if (size != 2 * ruby.page.bytes)
        return false;
    hs_thread.countdown += ruby.page.record_bytes; /* its record is next, and is charged to nobody either */
    if (HS_ADD(ruby.mapped_bytes, ruby.page.bytes) == NOTEWORTHY_BYTES && !hs_ledger.header->settings.small_objects)
        hs_ledger_note("Ruby has taken over 32 MiB for the slots of objects, which are unseen. ",
                       "Run with --small-objects to see who made them.", "");
    return true;
}

void hs_ruby_watch_objects(const struct link_map *object, const struct hs_ruby_layout *layout)
{
    ruby.page = layout->page;
    ruby.mapped_bytes = 0;
    if (!hs_ledger.header->settings.small_objects)
        return;
    ruby.heap = hs_names_heap("ruby");
    ruby.ractor_class = hs_script_variable(object, "rb_cRactor");
    if (layout->has_one_slot_size)
        ruby.slot_size = NULL;
#define FIND(field, name) (ruby.field = hs_object_symbol(object, name))
    ruby.is_wanted = ruby.heap != HS_NO_HEAP && FIND(postpone, "rb_postponed_job_register_one") &&
                     FIND(add_hook, "rb_add_event_hook2") && FIND(remove_hook, "rb_remove_event_hook") &&
                     FIND(object_of, "rb_tracearg_object") && FIND(wrap, "rb_data_typed_object_wrap") &&
                     FIND(keep, "rb_gc_register_mark_object") && FIND(location, "rb_gc_location") &&
                     FIND(inherits, "rb_class_inherited_p") &&
                     (layout->has_one_slot_size || FIND(slot_size, "rb_gc_obj_slot_size"));
    HS_STORE(ruby.is_left, !ruby.is_wanted);
    if (!ruby.is_wanted)
        hs_ledger_note("This build of Ruby lacks the hooks for --small-objects.", "", "");
}

void hs_ruby_leave_objects(void)
{
    HS_STORE(ruby.is_wanted, false);
    HS_STORE(ruby.is_left, true);
}
