#include "profiler/runtime/erlang/process.h"

#include "profiler/os/system.h"

enum { SCHEDULER_WORDS_SEARCHED = 64, PROCESS_WORDS = 128, PROCESS_WORDS_SEARCHED = 48 };

/* A running process starts with its id, and points back to its scheduler. */
static bool is_running_process(uintptr_t candidate, const uintptr_t *scheduler)
{
    enum { TAG_MASK = 15, PID_TAG = 3 };
    const uintptr_t *words = (const uintptr_t *)candidate;
    if (!hs_may_be_pointer(candidate) || !hs_page_is_readable(candidate) || (words[0] & TAG_MASK) != PID_TAG ||
        !hs_page_is_readable((uintptr_t)(words + PROCESS_WORDS - 1)))
        return false;
    for (size_t i = 1; i < PROCESS_WORDS; i++)
        if (words[i] == (uintptr_t)scheduler)
            return true;
    return false;
}

const uintptr_t *hs_erlang_current_process(void)
{
    static uint32_t place; /* of the process among a scheduler's words; 0 while unknown */
    const uintptr_t *scheduler = HS_ERLANG_FUNCTION(const uintptr_t *, erts_get_scheduler_data, void)();
    for (uint32_t i = 1; scheduler && !HS_LOAD(place) && i < SCHEDULER_WORDS_SEARCHED; i++)
        if (is_running_process(scheduler[i], scheduler))
            HS_STORE(place, i);
    return scheduler && place ? (const uintptr_t *)scheduler[place] : NULL;
}

const uintptr_t *hs_erlang_initial_call(const uintptr_t *process)
{
    enum { LATIN_1 = 1, PARTS = 3 };
    static uintptr_t known_key;
    uintptr_t key = HS_LOAD(known_key);
    if (!key) {
        if (!HS_ERLANG_FUNCTION(int, enif_make_existing_atom, void *, const char *, uintptr_t *,
                                int)(NULL, "$initial_call", &key, LATIN_1))
            return NULL;
        HS_STORE(known_key, key);
    }
    uintptr_t call = HS_ERLANG_FUNCTION(uintptr_t, erts_pd_hash_get, const void *, uintptr_t)(process, key);
    const uintptr_t *parts;
    int count;
    if (!HS_ERLANG_FUNCTION(int, enif_get_tuple, void *, uintptr_t, int *, const uintptr_t **)(NULL, call, &count,
                                                                                               &parts))
        return NULL;
    return count == PARTS ? parts : NULL;
}

/* Three words in a row are the heap's top, the stack's top and the frame pointer, which lie in that order in one block.
 */
static uintptr_t saved_frame_pointer(const uintptr_t *process)
{
    enum { LARGEST_FRAME = 4096 };
    for (const uintptr_t *word = process; word + 2 < process + PROCESS_WORDS_SEARCHED; word++)
        if (word[0] && word[0] <= word[1] && word[1] <= word[2] && word[2] - word[1] < LARGEST_FRAME &&
            (word[0] | word[1] | word[2]) % sizeof *word == 0)
            return word[2];
    return 0;
}

/* A heap's start and end are followed by another word and its size. The stack fills the end of it, and its top is in a
 * word shortly before. */
static struct hs_range stack_of(const uintptr_t *process)
{
    enum { FARTHEST_TOP = 6 };
    for (const uintptr_t *heap = process + FARTHEST_TOP; heap + 3 < process + PROCESS_WORDS_SEARCHED; heap++) {
        if (!hs_may_be_pointer(heap[0]) || heap[1] <= heap[0] || heap[1] - heap[0] != heap[3] * sizeof *heap)
            continue;
        for (const uintptr_t *top = heap - 1; top >= heap - FARTHEST_TOP; top--)
            if (*top >= heap[0] && *top <= heap[1] && *top % sizeof *top == 0)
                return (struct hs_range){*top, heap[1]};
    }
    return (struct hs_range){0};
}

/* Return addresses are the only words on the stack without a tag. A heap that has just moved may be unmapped. */
uint32_t hs_erlang_process_callers(const uintptr_t *process, bool (*is_code)(uintptr_t address), uint64_t *frames,
                                   uint32_t room)
{
    enum { TAG_MASK = 3, MOST_BYTES = 64 * 1024 };
    struct hs_range stack = stack_of(process);
    uintptr_t end = HS_MIN(stack.high, stack.low + MOST_BYTES);
    uint32_t depth = 0;
    for (uintptr_t at = stack.low; at < end && depth < room; at += sizeof at) {
        if ((at == stack.low || at % HS_PAGE_BYTES == 0) && !hs_page_is_readable(at))
            break;
        uintptr_t word = HS_FIELD(uintptr_t, at, 0);
        if (!(word & TAG_MASK) && is_code(word))
            frames[depth++] = word;
    }
    return depth;
}

/* The first word of a process that points into Erlang code is where it will go on. */
uint32_t hs_erlang_process_stack(const uintptr_t *process, bool (*is_code)(uintptr_t address), uint64_t *frames,
                                 uint32_t room)
{
    uint32_t depth = 0;
    for (size_t i = 0; i < PROCESS_WORDS_SEARCHED && depth == 0 && room > 0; i++)
        if (is_code(process[i]))
            frames[depth++] = process[i] + 1;
    if (!HS_ERLANG_HAS_NATIVE_STACK)
        return depth + hs_erlang_process_callers(process, is_code, frames + depth, room - depth);
    uintptr_t readable = 0, frame = saved_frame_pointer(process);
    while (frame && depth < room && frame % sizeof frame == 0) {
        const uintptr_t *words = (const uintptr_t *)frame;
        for (uintptr_t page = HS_MAX(readable, frame & -HS_PAGE_BYTES); page < (uintptr_t)(words + 2);
             page += HS_PAGE_BYTES) {
            if (!hs_page_is_readable(page))
                return depth;
            readable = page + HS_PAGE_BYTES;
        }
        if (!is_code(words[1]))
            break;
        frames[depth++] = words[1];
        frame = words[0] > frame ? words[0] : 0;
    }
    return depth;
}
