/* Ruby's frames. They are read with or without the GVL: only their own thread changes them, and they keep their code
 * alive. Methods written in C have no script frame; an extension's shows as its native frames. */
#include <dlfcn.h>

#include "profiler/ledger/names.h"
#include "profiler/os/system.h"
#include "profiler/runtime/ruby/objects.h"
#include "profiler/runtime/runtime.h"
#include "profiler/unwind/tables.h"

/* The offsets and sizes that differ between versions, in bytes. */
static const struct layout {
    int major, minor;
    uint8_t thread_context, frame_size, line_table, embedded_letters;
    struct hs_ruby_page page;
} layouts[] = {
    {3, 1, 40, 64, 120, 16, {16 << 10, 344}},  {3, 2, 48, 64, 112, 24, {64 << 10, 1104}},
    {3, 3, 48, 56, 112, 24, {64 << 10, 1728}}, {3, 4, 48, 56, 112, 24, {64 << 10, 1736}},
    {4, 0, 48, 56, 112, 24, {64 << 10, 1736}},
};

enum { DATA_POINTER = 32 };
enum { CONTEXT_STACK = 0, CONTEXT_STACK_WORDS = 8, CONTEXT_FRAME = 16, CONTEXT_THREAD = 48 };
enum { FRAME_POSITION = 0, FRAME_CODE = 16, FRAME_FLAGS = 32, FRAME_IS_ENTRY = 0x20, FRAME_IS_NATIVE = 0x80 };
enum { CODE_BODY = 16, BODY_WORDS = 4, BODY_INSTRUCTIONS = 8, BODY_PATH = 64, BODY_LABEL = 80 };
enum { STRING_LENGTH = 16, STRING_LETTERS = 24, STRING_IS_APART = 1 << 13 };
enum { ARRAY_ITEMS = 16, ARRAY_IS_EMBEDDED = 1 << 13 };
enum { LONGEST_WAIT_MILLISECONDS = 1000 };

/* One entry for each run of instructions, and a bit for each word of code that starts a run, with running counts. */
struct line_table {
    const struct {
        int32_t line, node, events;
    } * entries;
    const void *unused;
    uint32_t count;
    const struct run_index {
        uint64_t first_counts[6]; /* nine of 7 bits in each */
        struct run_block {
            uint32_t count_before;
            uint64_t word_counts; /* seven of 9 bits */
            uint64_t starts[8];
        } blocks[];
    } * index;
};

struct cursor {
    uintptr_t frame, end;
};

static struct hs_interpreter interpreter = {.compiles = true};
static uint32_t readers;

static struct {
    const struct layout *layout;
    const uintptr_t *ractor_class; /* 0 until the first thread is whole */
    struct hs_range teardown, loader, jobs;
    int (*is_ruby_thread)(void);
    int (*is_collecting)(void);
    uintptr_t (*own_thread)(void);
} ruby;

/* Another thread may start to compact the heap meanwhile, and a moved object gets another type. So the type is
 * checked after the read. */
static uintptr_t field_of(uintptr_t object, unsigned type, size_t offset)
{
    if (!hs_may_be_pointer(object))
        return 0;
    uintptr_t value = HS_POINTER(object, offset);
    return (HS_POINTER(object, 0) & HS_RUBY_TYPE_MASK) == type ? value : 0;
}

static const char *text_of(uintptr_t string)
{
    uintptr_t flags = field_of(string, HS_RUBY_STRING, 0);
    if (!(flags & STRING_IS_APART))
        return flags ? (const char *)string + ruby.layout->embedded_letters : NULL;
    size_t length = field_of(string, HS_RUBY_STRING, STRING_LENGTH);
    const char *letters = (const char *)field_of(string, HS_RUBY_STRING, STRING_LETTERS);
    return letters && letters[length] == '\0' ? letters : NULL;
}

/* A path is a string, or a pair of the path as given and the absolute one, which may be nil. */
static const char *file_of(uintptr_t path)
{
    if (!(field_of(path, HS_RUBY_ARRAY, 0) & ARRAY_IS_EMBEDDED))
        return text_of(path);
    const char *absolute = text_of(field_of(path, HS_RUBY_ARRAY, ARRAY_ITEMS + sizeof path));
    return absolute ? absolute : text_of(field_of(path, HS_RUBY_ARRAY, ARRAY_ITEMS));
}

static uint32_t runs_up_to(const struct run_index *index, size_t word)
{
    enum { FIRST_WORDS = 6 * 9, BLOCK_WORDS = 8 * 64 };
    if (word < FIRST_WORDS)
        return index->first_counts[word / 9] >> word % 9 * 7 & 0x7f;
    const struct run_block *block = &index->blocks[(word - FIRST_WORDS) / BLOCK_WORDS];
    size_t bit = (word - FIRST_WORDS) % BLOCK_WORDS, part = bit / 64;
    return block->count_before + (part ? block->word_counts >> (part - 1) * 9 & 0x1ff : 0) +
           (uint32_t)__builtin_popcountll(block->starts[part] << (63 - bit % 64));
}

/* The position is past the running instruction. Compiled code may not have stored it. */
static uint32_t line_of(uintptr_t body, uintptr_t position)
{
    const struct line_table *table = (const struct line_table *)(body + ruby.layout->line_table);
    size_t word = (position - HS_POINTER(body, BODY_INSTRUCTIONS)) / sizeof position - 1;
    uint32_t words = HS_FIELD(uint32_t, body, BODY_WORDS), run = 1;
    if (!hs_may_be_pointer((uintptr_t)table->entries) || table->count > words + 1)
        return 0;
    if (table->count > 1 && word < words && hs_may_be_pointer((uintptr_t)table->index))
        run = runs_up_to(table->index, word);
    return run >= 1 && run <= table->count ? (uint32_t)HS_MAX(table->entries[run - 1].line, 0) : 0;
}

/* The loop has no exported name, but each instruction is the address of its handler in there. A function ends where
 * the unwind tables start to describe another. */
static HS_COLD void find_loop(uintptr_t handler)
{
    struct dl_find_object object;
    struct hs_description loop, other;
    struct hs_segments segments = hs_object_segments(interpreter.object);
    if (!hs_range_holds(interpreter.code, handler) || _dl_find_object((void *)handler, &object) != 0 ||
        !hs_tables_find(segments, object.dlfo_eh_frame, handler, &loop))
        return;
    uintptr_t inside = handler, beyond = interpreter.code.high;
    while (beyond - inside > 1) {
        uintptr_t middle = inside + (beyond - inside) / 2;
        bool is_loop = hs_tables_find(segments, object.dlfo_eh_frame, middle, &other) && other.start == loop.start;
        *(is_loop ? &inside : &beyond) = middle;
    }
    enum { SMALLEST_LOOP = 16 << 10 }; /* rare handlers may be set apart in a small function of their own */
    if (beyond - loop.start >= SMALLEST_LOOP) {
        HS_STORE(interpreter.loop.low, loop.start);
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
    uintptr_t body = field_of(HS_POINTER(frame, FRAME_CODE), HS_RUBY_INTERNAL, CODE_BODY);
    uintptr_t instructions = hs_may_be_pointer(body) ? HS_POINTER(body, BODY_INSTRUCTIONS) : 0;
    if (!hs_may_be_pointer(instructions)) /* a file that is being loaded */
        return true;
    if (HS_UNLIKELY(!HS_LOAD(interpreter.loop.high)))
        find_loop(HS_POINTER(instructions, 0));
    const char *label = text_of(HS_POINTER(body, BODY_LABEL)), *file = file_of(HS_POINTER(body, BODY_PATH));
    step->frame = label && file ? hs_script_frame(label, file, line_of(body, position)) : 0;
    step->is_entry = flags & FRAME_IS_ENTRY;
    return true;
}

static bool find_frames(struct cursor *cursor)
{
    uintptr_t object = ruby.own_thread(), thread = field_of(object, HS_RUBY_DATA, DATA_POINTER);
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
    if (ruby.layout->major > 3 || ruby.layout->minor > 2)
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
    struct cursor cursor;
    HS_ADD(readers, 1);
    if (!ruby.is_collecting() && find_frames(&cursor)) {
        hs_script_weave(trace, &interpreter, read_frame, &cursor);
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

static const struct layout *find_layout(const int *version)
{
    for (const struct layout *layout = layouts; layout < layouts + HS_COUNT(layouts); layout++)
        if (layout->major == version[0] && layout->minor == version[1])
            return layout;
    return NULL;
}

static bool bind_to(const struct link_map *object)
{
    const struct link_map *loader = hs_objects_defining("__tls_get_addr", NULL);
    struct dl_find_object found;
    if (loader && _dl_find_object(loader->l_ld, &found) == 0)
        ruby.loader = (struct hs_range){(uintptr_t)found.dlfo_map_start, (uintptr_t)found.dlfo_map_end};
    ruby.ractor_class = hs_script_variable(object, "rb_cRactor");
    ruby.teardown = hs_script_function(object, "ruby_vm_destruct");
    ruby.jobs = hs_script_function(object, "rb_postponed_job_flush");
    ruby.is_ruby_thread = hs_object_symbol(object, "ruby_native_thread_p");
    ruby.is_collecting = hs_object_symbol(object, "rb_during_gc");
    ruby.own_thread = hs_object_symbol(object, "rb_thread_current");
    return ruby.ractor_class && ruby.is_ruby_thread && ruby.is_collecting && ruby.own_thread;
}

static bool offer(const struct link_map *object)
{
    if (!hs_object_definition(object, "ruby_init") || !hs_script_claim(&interpreter, object, "ruby"))
        return false;
    const int *version = hs_object_symbol(object, "ruby_api_version");
    const char *name = hs_object_symbol(object, "ruby_version");
    ruby.layout = version && bind_to(object) ? find_layout(version) : NULL;
    if (ruby.layout) {
        hs_ruby_watch_objects(object, ruby.layout->page);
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

const struct hs_runtime hs_ruby = {
    .offer = offer,
    .extend = extend,
    .backs_a_heap = maps_page,
    .before_protect = before_protect,
    .after_fork = after_fork,
};
