/* Ruby's frames. They are read with or without the GVL: only their own thread changes them, and they keep their code
 * alive. Methods written in C have no script frame; an extension's shows as its native frames. */

#include "profiler/ledger/names.h"
#include "profiler/os/finder.h"
#include "profiler/os/system.h"
#include "profiler/runtime/ruby/labels.h"
#include "profiler/runtime/ruby/objects.h"
#include "profiler/runtime/runtime.h"

enum { CONTEXT_STACK = 0, CONTEXT_STACK_WORDS = 8, CONTEXT_FRAME = 16, CONTEXT_THREAD = 48 };
enum { FRAME_POSITION = 0, FRAME_CODE = 16, FRAME_FLAGS = 32, FRAME_IS_ENTRY = 0x20, FRAME_IS_NATIVE = 0x80 };
enum { CODE_BODY = 16 };
enum { LONGEST_WAIT_MILLISECONDS = 1000 };

struct cursor {
    uintptr_t frame, end;
    bool was_clause;
};

static struct hs_interpreter interpreter = {.compiles = true};
static uint32_t readers;

static struct {
    const struct hs_ruby_layout *layout;
    const uintptr_t *ractor_class; /* 0 until the first thread is whole */
    struct hs_range teardown, loader, jobs;
    int (*is_ruby_thread)(void);
    int (*is_collecting)(void);
    uintptr_t (*own_thread)(void);
} ruby;

/* The loop has no exported name, but each instruction is the address of its handler in there. A function ends where
 * the unwind tables start to describe another. */
static HS_COLD void find_loop(uintptr_t handler)
{
    uintptr_t start =
        hs_range_holds(interpreter.code, handler) ? hs_script_function_at(interpreter.object, handler) : 0;
    if (!start)
        return;
    uintptr_t inside = handler, beyond = interpreter.code.high;
    while (beyond - inside > 1) {
        uintptr_t middle = inside + (beyond - inside) / 2;
        bool is_loop = hs_script_function_at(interpreter.object, middle) == start;
        *(is_loop ? &inside : &beyond) = middle;
    }
    enum { SMALLEST_LOOP = 16 << 10 }; /* rare handlers may be set apart in a small function of their own */
    if (beyond - start >= SMALLEST_LOOP) {
        HS_STORE(interpreter.loop.low, start);
        HS_STORE(interpreter.loop.high, beyond);
    }
}

static bool read_frame(void *place, struct hs_script_step *step)
{
    struct cursor *cursor = place;
    uintptr_t frame = cursor->frame;
    cursor->frame += ruby.layout->frame_size;
    if (cursor->frame >= cursor->end) /* the outermost frame is a placeholder */
        return false;
    uintptr_t position = HS_POINTER(frame, FRAME_POSITION), environment = HS_POINTER(frame, FRAME_FLAGS);
    uintptr_t flags = hs_may_be_pointer(environment) ? HS_POINTER(environment, 0) : FRAME_IS_NATIVE;
    if (flags & FRAME_IS_NATIVE)
        return true;
    uintptr_t body = hs_ruby_field(HS_POINTER(frame, FRAME_CODE), HS_RUBY_INTERNAL, CODE_BODY);
    uintptr_t instructions = hs_may_be_pointer(body) ? HS_POINTER(body, HS_RUBY_BODY_INSTRUCTIONS) : 0;
    if (!hs_may_be_pointer(instructions)) /* a file that is being loaded */
        return true;
    if (HS_UNLIKELY(!HS_LOAD(interpreter.loop.high)))
        find_loop(HS_POINTER(instructions, 0));
    step->is_entry = flags & FRAME_IS_ENTRY;
    const char *own_label = hs_ruby_text(ruby.layout, HS_POINTER(body, HS_RUBY_BODY_LABEL));
    const char *file = hs_ruby_file(ruby.layout, HS_POINTER(body, HS_RUBY_BODY_PATH));
    if (!own_label || !file)
        return true;
    /* A `rescue` or `ensure` clause has a frame of its own, which stands for that of the code around it. */
    const char *label = hs_ruby_enclosing_label(own_label);
    if (!cursor->was_clause)
        step->frame = hs_ruby_frame(label, environment, file, hs_ruby_line(ruby.layout, body, position));
    cursor->was_clause = label != own_label;
    return true;
}

static bool find_frames(struct cursor *cursor)
{
    uintptr_t object = ruby.own_thread(), thread = hs_ruby_field(object, HS_RUBY_DATA, HS_RUBY_DATA_POINTER);
    if (!hs_may_be_pointer(thread))
        return false;
    uintptr_t context = HS_POINTER(thread, ruby.layout->thread_context);
    if (!hs_may_be_pointer(context) || HS_POINTER(context, CONTEXT_THREAD) != thread) {
        hs_ledger_note("This build of Ruby is unknown to heapsip, so stacks have native frames only.", "", "");
        return false;
    }
    uintptr_t stack = HS_POINTER(context, CONTEXT_STACK);
    cursor->frame = HS_POINTER(context, CONTEXT_FRAME);
    cursor->end = stack + HS_POINTER(context, CONTEXT_STACK_WORDS) * sizeof stack;
    return stack && hs_range_holds((struct hs_range){stack, cursor->end}, cursor->frame);
}

/* The interpreter's pointer to a thread is not valid in all of its start and end. Nor may its thread-local storage be
 * used while the loader is allocating that. */
static bool is_running_here(const struct hs_trace *trace)
{
    if (!*ruby.ractor_class || trace->depth == 0 || hs_range_holds(ruby.loader, trace->frames[0]))
        return false;
    return hs_script_passes_through(trace, interpreter.code) && !hs_script_passes_through(trace, ruby.teardown) &&
           ruby.is_ruby_thread();
}

/* Before 3.3, small contents start in the interpreter's transient heap. A postponed job moves the survivors into
 * blocks of malloc, under whichever method is running. That job has no exported name, but is the only one that
 * allocates much without running a script or an extension. */
static bool is_evacuating(const struct hs_trace *trace)
{
    enum { DEEPEST_JOB = 8 };
    if (!ruby.layout->has_transient_heap)
        return false;
    for (uint32_t i = 0; i < trace->depth && i < DEEPEST_JOB; i++) {
        uintptr_t call = trace->frames[i] - 1;
        if (hs_range_holds(ruby.jobs, call))
            return true;
        if (!hs_range_holds(interpreter.code, call) || hs_range_holds(interpreter.loop, call))
            break;
    }
    return false;
}

static void extend(struct hs_trace *trace)
{
    if (!hs_script_is_loaded(&interpreter) || !ruby.layout || !is_running_here(trace))
        return;
    uint64_t nobody =
        is_evacuating(trace) ? hs_script_frame("[contents of small arrays, hashes and objects]", "", 0) : 0;
    if (nobody) {
        trace->frames[0] = nobody;
        trace->depth = 1;
        trace->flags = 0;
        return;
    }
    struct cursor cursor = {0};
    HS_ADD(readers, 1);
    if (!ruby.is_collecting() && find_frames(&cursor)) {
        hs_script_weave(trace, &interpreter, read_frame, &cursor);
        hs_ruby_note_sample(trace->heap);
        hs_ruby_note_running();
    }
    HS_SUBTRACT(readers, 1);
}

/* Compaction takes away the access to pages of objects. No reader starts during a collection, and this lets one that
 * started before it finish. */
static void before_protect(uintptr_t caller)
{
    if (!hs_range_holds(interpreter.code, caller))
        return;
    uint32_t count;
    for (unsigned i = 0; i < LONGEST_WAIT_MILLISECONDS && (count = HS_LOAD(readers)) && ruby.is_collecting(); i++)
        hs_nap(&readers, count);
}

static bool maps_page(uintptr_t caller, size_t size)
{
    if (!hs_range_holds(interpreter.code, caller) || !hs_script_is_loaded(&interpreter) || !ruby.layout ||
        !hs_ruby_note_mapping(size))
        return false;
    if (*ruby.ractor_class)
        hs_ruby_note_running();
    return true;
}

static bool bind_to(const struct link_map *object)
{
    const struct link_map *loader = hs_objects_defining("__tls_get_addr", NULL);
    struct dl_find_object found;
    if (loader && hs_find_object(loader->l_ld, &found) == 0)
        ruby.loader = (struct hs_range){(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end};
    ruby.ractor_class = hs_script_variable(object, "rb_cRactor");
    ruby.teardown = hs_script_symbol(object, "ruby_vm_destruct");
    ruby.jobs = hs_script_symbol(object, "rb_postponed_job_flush");
    ruby.is_ruby_thread = hs_object_symbol(object, "ruby_native_thread_p");
    ruby.is_collecting = hs_object_symbol(object, "rb_during_gc");
    ruby.own_thread = hs_object_symbol(object, "rb_thread_current");
    return ruby.ractor_class && ruby.teardown.low && ruby.is_ruby_thread && ruby.is_collecting && ruby.own_thread;
}

static bool offer(const struct link_map *object)
{
    if (!hs_object_definition(object, "ruby_init") || !hs_script_claim(&interpreter, object, "ruby"))
        return false;
    const int *version = hs_object_symbol(object, "ruby_api_version");
    const char *name = hs_object_symbol(object, "ruby_version");
    ruby.layout = version && bind_to(object) ? hs_ruby_layout(version) : NULL;
    if (ruby.layout) {
        hs_ruby_labels_start(object, ruby.layout, ruby.ractor_class);
        hs_ruby_watch_objects(object, ruby.layout);
    } else {
        hs_ledger_note("Ruby ", name ? name : "of this version",
                       " is unknown to heapsip, so stacks have native frames only.");
    }
    hs_script_publish(&interpreter, object);
    return true;
}

static void after_fork(void)
{
    readers = 0;
}

static void stop(void)
{
    hs_ruby_leave_objects();
    hs_script_publish(&interpreter, NULL);
}

const struct hs_runtime hs_ruby = {
    .offer = offer,
    .extend = extend,
    .backs_a_heap = maps_page,
    .before_protect = before_protect,
    .after_fork = after_fork,
    .stop = stop,
};
