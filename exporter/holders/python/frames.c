/* Local variables: of running functions, of generators and coroutines, and of closures. */
#include "exporter/holders/python/python.h"

enum { OLD_FREE_NAMES = 80, OLD_CELL_NAMES = 88, OLD_STACK = 64, OLD_STACK_TOP = 72, OLD_STACK_DEPTH = 80 };
enum { STACK_TOP = 64, REFERENCE_TAGS = 3 };
enum { OWNED_BY_THREAD, OWNED_BY_GENERATOR };
enum { THREAD_NEXT = 8, THREAD_INTERPRETER = 16, THREAD_STATE_BYTES = 288, MOST_THREADS = 1 << 16 };
enum { MOST_FRAMES = 1 << 20 };

/* From 3.14, the lowest bit says whether the reference is counted. */
static uint64_t reference_at(struct hs_python *python, uint64_t address)
{
    uint64_t word = hs_reader_word(python->reader, address);
    return (word & REFERENCE_TAGS) == REFERENCE_TAGS ? 0 : word & ~(uint64_t)REFERENCE_TAGS;
}

uint64_t hs_python_generator_frame(struct hs_python *python, uint64_t generator)
{
    enum { STATE_BEFORE_FRAME = 5 };
    const struct hs_python_layout *layout = &python->layout;
    if (layout->minor < 11)
        return hs_python_field(python, generator, layout->generator.frame);
    uint64_t frame = generator + layout->header + layout->generator.frame;
    return hs_reader_number(python->reader, frame - STATE_BEFORE_FRAME, 1) == layout->generator.cleared ? 0 : frame;
}

char *hs_python_frame_name(struct hs_python *python, uint64_t frame)
{
    uint64_t code = reference_at(python, frame + python->layout.frame.code);
    return hs_python_text(python, hs_python_field(python, code, python->layout.code.name)) ?: g_strdup("?");
}

/* Returns the place after them. */
static uint64_t refer_named(struct hs_python *python, uint64_t place, uint64_t names)
{
    uint64_t count = hs_reader_fit(python->reader, place, hs_python_tuple_length(python, names), HS_WORD);
    for (uint64_t i = 0; i < count; i++, place += HS_WORD)
        hs_reader_refer(python->reader, reference_at(python, place),
                        hs_python_step(python, hs_python_tuple_item(python, names, i)));
    return place;
}

/* The end of the values that an expression is using; 0 while the frame runs, which keeps that in a register. */
static uint64_t stack_top(struct hs_python *python, uint64_t frame)
{
    struct hs_script_reader *reader = python->reader;
    unsigned minor = python->layout.minor;
    if (minor <= 9 || minor >= 14)
        return hs_reader_word(reader, frame + (minor <= 9 ? OLD_STACK_TOP : STACK_TOP));
    int32_t depth = (int32_t)hs_reader_number(reader, frame + (minor == 10 ? OLD_STACK_DEPTH : STACK_TOP), 4);
    uint64_t base = minor == 10 ? hs_reader_word(reader, frame + OLD_STACK) : frame + python->layout.frame.locals;
    return depth < 0 ? 0 : base + (uint64_t)depth * HS_WORD;
}

void hs_python_refer_frame(struct hs_python *python, uint64_t frame)
{
    struct hs_script_reader *reader = python->reader;
    const struct hs_python_layout *layout = &python->layout;
    uint64_t code = reference_at(python, frame + layout->frame.code);
    if (hs_python_shape_of(python, code) != HS_PYTHON_CODE)
        return;
    uint64_t place =
        refer_named(python, frame + layout->frame.locals, hs_python_field(python, code, layout->code.local_names));
    if (layout->minor < 11) {
        place = refer_named(python, place, hs_python_field(python, code, OLD_CELL_NAMES));
        place = refer_named(python, place, hs_python_field(python, code, OLD_FREE_NAMES));
    } else {
        const uint8_t fields[] = {layout->frame.code, layout->frame.function, layout->frame.namespace,
                                  layout->frame.object};
        for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
            hs_reader_refer(reader, reference_at(python, frame + fields[i]), HS_STEP_NONE);
    }
    uint64_t top = stack_top(python, frame);
    uint64_t count = top > place ? hs_reader_fit(reader, place, (top - place) / HS_WORD, HS_WORD) : 0;
    for (uint64_t i = 0; i < count; i++)
        hs_reader_refer(reader, reference_at(python, place + i * HS_WORD), HS_STEP_NONE);
}

void hs_python_refer_closure(struct hs_python *python, uint64_t cells, uint64_t code)
{
    struct hs_script_reader *reader = python->reader;
    const struct hs_python_layout *layout = &python->layout;
    uint32_t block = hs_reader_object(reader, cells);
    uint64_t names = hs_python_field(python, code, layout->minor < 11 ? OLD_FREE_NAMES : layout->code.local_names);
    uint64_t count = hs_python_tuple_length(python, cells), name_count = hs_python_tuple_length(python, names);
    if (block == HS_NONE || hs_reader_block(reader, block)->state & HS_PYTHON_SEARCHED || count > name_count)
        return;
    hs_reader_block(reader, block)->state |= HS_PYTHON_SEARCHED;
    hs_reader_from_block(reader, block);
    for (uint64_t i = 0; i < count; i++) /* the free variables are the last of a function's */
        hs_reader_refer(reader, hs_python_tuple_item(python, cells, i),
                        hs_python_step(python, hs_python_tuple_item(python, names, name_count - count + i)));
}

static void add_frame(struct hs_python *python, uint64_t frame)
{
    struct hs_script_reader *reader = python->reader;
    bool is_object = python->layout.minor < 11;
    uint32_t owner = is_object ? OWNED_BY_THREAD : hs_reader_number(reader, frame + python->layout.frame.owner, 1);
    if (owner > OWNED_BY_GENERATOR) /* a mark that C code has entered the interpreter */
        return;
    g_autofree char *name = hs_python_frame_name(python, frame);
    hs_reader_from_root(reader, HS_RANK_SCRIPT_THREAD, HS_HOLDER_THREAD, "thread in %s()", name);
    g_array_append_val(python->running, ((struct hs_python_running){frame, reader->root}));
    if (is_object)
        hs_reader_refer(reader, frame, HS_STEP_NONE);
    else if (owner == OWNED_BY_GENERATOR)
        hs_reader_refer(reader, frame - python->layout.generator.frame - python->layout.header, HS_STEP_NONE);
    else
        hs_python_refer_frame(python, frame);
}

static void add_thread(struct hs_python *python, uint64_t thread)
{
    struct hs_script_reader *reader = python->reader;
    const struct hs_python_layout *layout = &python->layout;
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint64_t));
    uint64_t frame = hs_reader_word(reader, thread + layout->thread.frame);
    if (layout->thread.in_call >= 0)
        frame = hs_reader_word(reader, frame + (uint64_t)layout->thread.in_call);
    for (; frame && frames->len < MOST_FRAMES; frame = hs_reader_word(reader, frame + layout->frame.previous))
        g_array_append_val(frames, frame);
    for (guint i = frames->len; i-- > 0;) /* a caller has a better claim to an argument than its callee */
        add_frame(python, g_array_index(frames, uint64_t, i));
    hs_reader_from_root(reader, HS_RANK_SCRIPT_THREAD, HS_HOLDER_THREAD, "(contexts and exceptions of threads)");
    hs_reader_refer_all(reader, thread + layout->thread.frame + HS_WORD,
                        (THREAD_STATE_BYTES - layout->thread.frame) / HS_WORD, HS_STEP_NONE);
}

/* The head of the list: it has none before it, and points back to the interpreter. */
static uint64_t first_thread(struct hs_python *python, uint64_t interpreter)
{
    enum { SEARCHED_WORDS = 1024 };
    struct hs_script_reader *reader = python->reader;
    uint64_t count = hs_reader_fit(reader, interpreter, SEARCHED_WORDS, HS_WORD);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t thread = hs_reader_word(reader, interpreter + i * HS_WORD);
        if (thread && hs_reader_word(reader, thread + THREAD_INTERPRETER) == interpreter &&
            !hs_reader_word(reader, thread) &&
            hs_reader_fit(reader, thread, 1, python->layout.thread.frame + HS_WORD) && thread != interpreter)
            return thread;
    }
    return 0;
}

/* These structures change even within a version, so the threads are found by their links. */
bool hs_python_add_threads(struct hs_python *python)
{
    enum { SEARCHED_BYTES = 2048 };
    struct hs_area runtime = hs_reader_variable(python->reader, python->image, "_PyRuntime");
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (uint64_t at = runtime.start; at < MIN(runtime.end, runtime.start + SEARCHED_BYTES); at += HS_WORD) {
        uint64_t interpreter = hs_reader_word(python->reader, at);
        for (uint64_t thread = interpreter ? first_thread(python, interpreter) : 0;
             thread && g_hash_table_size(seen) < MOST_THREADS && g_hash_table_add(seen, GSIZE_TO_POINTER(thread));
             thread = hs_reader_word(python->reader, thread + THREAD_NEXT))
            add_thread(python, thread);
    }
    return g_hash_table_size(seen) > 0;
}

/* A running frame does not say how much of its stack is in use, but a stale word is not in its object's count. */
void hs_python_add_operands(struct hs_python *python)
{
    struct hs_script_reader *reader = python->reader;
    const struct hs_python_layout *layout = &python->layout;
    for (guint i = 0; i < python->running->len; i++) {
        struct hs_python_running running = g_array_index(python->running, struct hs_python_running, i);
        uint64_t code = reference_at(python, running.frame + layout->frame.code);
        uint64_t names = hs_python_field(python, code, layout->code.local_names);
        uint64_t stack = layout->minor < 11
                             ? hs_reader_word(reader, running.frame + OLD_STACK)
                             : running.frame + layout->frame.locals + hs_python_tuple_length(python, names) * HS_WORD;
        uint64_t size = hs_reader_number(reader, code + layout->header + layout->code.stack_size, 4);
        reader->source = HS_NONE;
        reader->root = running.root;
        for (uint64_t j = hs_reader_fit(reader, stack, size, HS_WORD); j-- > 0;) {
            uint32_t object = hs_reader_object(reader, reference_at(python, stack + j * HS_WORD));
            if (object != HS_NONE && python->unexplained[object] > 0)
                hs_reader_edge(reader, object, HS_STEP_NONE);
        }
    }
}
