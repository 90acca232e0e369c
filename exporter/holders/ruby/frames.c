/* Local variables: of running methods, of fibers and of closures. */
#include "exporter/holders/ruby/ruby.h"

/* An environment pointer has the flags. Below lie the outer pointer, the method and the locals; above, its object. */
enum { OUTER = -8, METHOD = -16, IS_ON_HEAP = 4, POINTER_TAGS = 3 };
enum { ENVIRONMENT_CODE = 8, ENVIRONMENT_POINTER = 16, ENVIRONMENT_VALUES = 24, ENVIRONMENT_COUNT = 32 };
enum { CONTEXT_STACK_WORDS = 8, CONTEXT_FRAME = 16, CONTEXT_FIBER = 40 };
enum { FRAME_TOP = 8, FRAME_CODE = 16, FRAME_SELF = 24, FRAME_ENVIRONMENT = 32, BODY_LABEL = 80 };

struct hs_ruby_locals hs_ruby_locals_of(const struct hs_ruby *ruby, uint64_t code, uint64_t pointer)
{
    if (hs_ruby_internal_kind(ruby, code) != HS_RUBY_CODE)
        return (struct hs_ruby_locals){0};
    uint64_t body = hs_ruby_word(ruby, code + HS_RUBY_BODY),
             names = hs_ruby_word(ruby, body + ruby->layout->local_names);
    uint64_t count = hs_reader_number(ruby->reader, body + ruby->layout->local_count, 4);
    count = hs_reader_fit(ruby->reader, names, count, HS_WORD);
    return (struct hs_ruby_locals){names, pointer + METHOD - count * HS_WORD, count};
}

static void refer_locals(struct hs_ruby *ruby, struct hs_ruby_locals locals)
{
    for (uint64_t i = 0; i < locals.count; i++)
        hs_reader_refer(ruby->reader, hs_ruby_word(ruby, locals.values + i * HS_WORD),
                        hs_ruby_step(ruby, hs_ruby_word(ruby, locals.names + i * HS_WORD)));
}

uint64_t hs_ruby_environment(const struct hs_ruby *ruby, uint64_t pointer)
{
    uint64_t object = hs_ruby_word(ruby, pointer) & IS_ON_HEAP ? hs_ruby_word(ruby, pointer + HS_WORD) : 0;
    return hs_ruby_internal_kind(ruby, object) == HS_RUBY_ENVIRONMENT ? object : 0;
}

void hs_ruby_refer_environment(struct hs_ruby *ruby, uint64_t environment, bool with_locals)
{
    struct hs_script_reader *reader = ruby->reader;
    uint64_t code = hs_ruby_word(ruby, environment + ENVIRONMENT_CODE);
    uint64_t pointer = hs_ruby_word(ruby, environment + ENVIRONMENT_POINTER);
    uint64_t values = hs_ruby_word(ruby, environment + ENVIRONMENT_VALUES);
    uint64_t count = hs_reader_number(reader, environment + ENVIRONMENT_COUNT, 4);
    struct hs_ruby_locals locals = hs_ruby_locals_of(ruby, code, pointer);
    uint64_t named = locals.values == values ? MIN(locals.count, count) : 0;
    hs_reader_own(reader, values);
    if (with_locals && named)
        refer_locals(ruby, locals);
    hs_reader_refer_all(reader, values + named * HS_WORD, count - named, HS_STEP_NONE);
    hs_reader_refer(reader, code, HS_STEP_NONE);
    hs_reader_refer(reader, hs_ruby_environment(ruby, hs_ruby_word(ruby, pointer + OUTER) & ~(uint64_t)POINTER_TAGS),
                    HS_STEP_NONE);
}

static void from_frame(struct hs_ruby *ruby, uint64_t code)
{
    if (hs_ruby_internal_kind(ruby, code) != HS_RUBY_CODE) /* a C function counts for its caller */
        return;
    g_autofree char *label =
        hs_ruby_text(ruby, hs_ruby_word(ruby, hs_ruby_word(ruby, code + HS_RUBY_BODY) + BODY_LABEL));
    hs_reader_from_root(ruby->reader, HS_RANK_SCRIPT_THREAD, HS_HOLDER_THREAD, "thread in %s()", label ?: "?");
}

/* Values grow up from the start of the stack, and frames down from its end. What lies between is stale, and is cleared
 * in the copy, since a thread's native stack contains this one. */
static void refer_stack(struct hs_ruby *ruby, uint64_t context, bool is_thread)
{
    struct hs_script_reader *reader = ruby->reader;
    uint64_t values = hs_ruby_word(ruby, context), bytes = ruby->layout->frame_bytes;
    uint64_t end = values + hs_ruby_word(ruby, context + CONTEXT_STACK_WORDS) * HS_WORD;
    uint64_t innermost = hs_ruby_word(ruby, context + CONTEXT_FRAME);
    if (!hs_area_has((struct hs_area){values, end}, innermost))
        return;
    hs_reader_own(reader, values);
    for (uint64_t i = hs_reader_fit(reader, innermost, (end - innermost) / bytes, bytes); i-- > 0;) {
        uint64_t frame = innermost + i * bytes, code = hs_ruby_word(ruby, frame + FRAME_CODE);
        uint64_t pointer = hs_ruby_word(ruby, frame + FRAME_ENVIRONMENT), top = hs_ruby_word(ruby, frame + FRAME_TOP);
        if (is_thread)
            from_frame(ruby, code);
        if (hs_ruby_environment(ruby, pointer))
            hs_reader_refer(reader, hs_ruby_environment(ruby, pointer), HS_STEP_NONE);
        else
            refer_locals(ruby, hs_ruby_locals_of(ruby, code, pointer));
        hs_reader_refer(reader, hs_ruby_word(ruby, frame + FRAME_SELF), ruby->self_step);
        hs_reader_refer(reader, code, HS_STEP_NONE);
        if (top <= values || top > innermost)
            continue;
        hs_reader_refer_all(reader, values, (top - values) / HS_WORD, HS_STEP_NONE);
        values = top;
    }
    for (struct hs_cursor at = hs_cursor_over((struct hs_area){values, innermost});
         hs_snapshot_next(reader->heap->snapshot, &at);)
        hs_cursor_clear(&at);
}

static void refer_fiber_locals(struct hs_ruby *ruby, uint64_t context, bool is_thread)
{
    struct hs_ruby_entries at = hs_ruby_id_table(ruby, hs_ruby_word(ruby, context + ruby->layout->fiber_locals));
    hs_ruby_own_buffers(ruby, &at);
    while (hs_ruby_next(ruby, &at)) {
        g_autofree char *name = hs_ruby_is_in_code(ruby, at.key) ? hs_ruby_id_text(ruby, at.key) : NULL;
        uint32_t step = name ? hs_reader_name(ruby->reader, "[:%s]", name) : HS_STEP_ITEM;
        if (is_thread)
            hs_reader_from_root(ruby->reader, HS_RANK_SCRIPT_VARIABLE, HS_HOLDER_THREAD_LOCAL, "Thread.current%s",
                                hs_reader_name_at(ruby->reader, step));
        hs_reader_refer(ruby->reader, at.value, is_thread ? HS_STEP_NONE : step);
    }
}

/* Takes the structure around `address`, so that no other object's guesses lead into it. */
static void take_structure(struct hs_ruby *ruby, uint64_t address)
{
    uint32_t block = hs_heap_find(ruby->reader->heap, address);
    hs_reader_own(ruby->reader, address);
    if (block != HS_NONE)
        hs_reader_guess_all(ruby->reader, hs_block_range(hs_block_at(ruby->reader->heap, block)));
}

static void refer_native_stack(struct hs_ruby *ruby, uint64_t top, uint64_t base)
{
    uint64_t count = top < base ? hs_reader_fit(ruby->reader, top, (base - top) / HS_WORD, HS_WORD) : 0;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t object = hs_reader_object(ruby->reader, hs_ruby_word(ruby, top + i * HS_WORD));
        if (object != HS_NONE)
            hs_reader_edge(ruby->reader, object | HS_EDGE_DOUBTFUL, HS_STEP_NONE);
    }
}

void hs_ruby_refer_fiber(struct hs_ruby *ruby, uint64_t fiber)
{
    struct hs_script_reader *reader = ruby->reader;
    uint32_t block = hs_heap_find(reader->heap, fiber);
    if (block == HS_NONE || hs_reader_block(reader, block)->type) /* it is running, and its thread has it */
        return;
    for (struct hs_cursor at = hs_cursor_over(hs_block_range(hs_block_at(reader->heap, block)));
         hs_snapshot_next(reader->heap->snapshot, &at);) {
        if (at.value != fiber || at.address < fiber + CONTEXT_FIBER)
            continue;
        uint64_t context = at.address - CONTEXT_FIBER, machine = context + ruby->layout->machine_stack;
        refer_stack(ruby, context, false);
        refer_fiber_locals(ruby, context, false);
        uint64_t base = hs_ruby_word(ruby, machine), top = hs_ruby_word(ruby, machine + HS_WORD);
        refer_native_stack(ruby, top, base);
        return;
    }
}

static void from_thread_state(struct hs_ruby *ruby)
{
    hs_reader_from_root(ruby->reader, HS_RANK_INTERPRETER, HS_HOLDER_INTERPRETER, "(state of Ruby's threads)");
}

void hs_ruby_add_threads(struct hs_ruby *ruby)
{
    struct hs_script_reader *reader = ruby->reader;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        uint64_t object = hs_reader_address(reader, block), thread;
        if (!hs_reader_block(reader, block)->is_object ||
            (hs_ruby_word(ruby, object) & HS_RUBY_TYPE_MASK) != HS_RUBY_DATA ||
            hs_ruby_data(ruby, object, &thread) != HS_RUBY_THREAD)
            continue;
        uint64_t context = hs_ruby_word(ruby, thread + ruby->layout->thread_context);
        if (!hs_ruby_word(ruby, context)) /* it has ended, and is an object like any other */
            continue;
        from_thread_state(ruby);
        refer_fiber_locals(ruby, context, true);
        from_thread_state(ruby);
        refer_stack(ruby, context, true);
        from_thread_state(ruby);
        take_structure(ruby, thread);
        take_structure(ruby, context);
    }
}
