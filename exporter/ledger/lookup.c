#include "exporter/ledger/lookup.h"

#include <errno.h>

#include "exporter/proc/confined.h"

/* An answer is a list of struct hs_code_frames. Names are bytes, since they need not be UTF-8. */
#define FRAME_TYPE "(ayayayii)"
#define ANSWER_TYPE "a(ubta" FRAME_TYPE ")"

enum { QUESTION_ADDRESSES = 256 };

/* The child is a fork, so the pointer is good there too. */
struct question {
    struct hs_module *module;
    enum hs_effort effort;
    uint32_t count;
    uint64_t addresses[QUESTION_ADDRESSES];
};

/* What has failed for one build. It is tried again only with twice the memory. */
struct refusal {
    uint64_t grants[HS_READ_ALL + 1]; /* by effort; 0 if it has not failed */
    char *cause;
};

static struct hs_confined *child;
static GHashTable *refusals; /* the module's key -> struct refusal */

static GVariant *pack_code(const struct hs_code_frames *code)
{
    GVariantBuilder frames;
    g_variant_builder_init(&frames, G_VARIANT_TYPE("a" FRAME_TYPE));
    for (const struct hs_source_frame *frame = code->frames; frame != code->frames + code->count; frame++)
        g_variant_builder_add(&frames, "(^ay^ay^ayii)", frame->name ?: "", frame->system_name ?: "", frame->file ?: "",
                              frame->line, frame->start_line);
    return g_variant_new("(ubta" FRAME_TYPE ")", code->effort, code->partial, code->function_start, &frames);
}

/* Runs in the child. */
static GBytes *answer_question(void *context G_GNUC_UNUSED, GBytes *bytes, GError **error)
{
    const struct question *question = g_bytes_get_data(bytes, NULL);
    g_auto(GVariantBuilder) codes = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(ANSWER_TYPE));
    for (uint32_t i = 0; i < question->count; i++) {
        errno = 0;
        const struct hs_code_frames *code =
            hs_module_find_code(question->module, question->addresses[i], question->effort);
        /* libdw goes on without a section that it has no memory to inflate. */
        if (errno == ENOMEM) {
            (void)hs_fail(error, HS_CONFINED_NO_ROOM);
            return NULL;
        }
        g_variant_builder_add_value(&codes, pack_code(code));
    }
    g_autoptr(GVariant) answer = g_variant_ref_sink(g_variant_builder_end(&codes));
    return g_variant_get_data_as_bytes(answer);
}

static void keep_code(struct hs_module *module, uint64_t address, GVariant *packed)
{
    g_autoptr(GVariant) list = NULL;
    guint32 effort;
    gboolean partial;
    guint64 function_start;
    g_variant_get(packed, "(ubt@a" FRAME_TYPE ")", &effort, &partial, &function_start, &list);
    uint32_t count = (uint32_t)g_variant_n_children(list);
    g_autofree struct hs_source_frame *frames = g_new(struct hs_source_frame, count);
    for (uint32_t i = 0; i < count; i++) {
        struct hs_source_frame *frame = &frames[i];
        g_variant_get_child(list, i, "(^&ay^&ay^&ayii)", &frame->name, &frame->system_name, &frame->file, &frame->line,
                            &frame->start_line);
    }
    hs_module_keep_code(module, address, &(struct hs_code_frames){effort, partial, function_start, count, frames});
}

static bool ask(const struct question *question, GError **error)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(question, sizeof *question);
    g_autoptr(GBytes) reply = hs_confined_ask(child, bytes, error);
    if (!reply) {
        hs_lookup_end_child();
        return false;
    }
    g_autoptr(GVariant) codes = g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(ANSWER_TYPE), reply, false));
    for (size_t i = 0; i < MIN(question->count, g_variant_n_children(codes)); i++) {
        g_autoptr(GVariant) code = g_variant_get_child_value(codes, i);
        keep_code(question->module, question->addresses[i], code);
    }
    return true;
}

static struct refusal *refusal_of(const struct hs_module *module)
{
    return refusals ? g_hash_table_lookup(refusals, hs_module_key(module)) : NULL;
}

/* `grant` is 0 where no child could be started, which says nothing of the build. */
static void note_refusal(const struct question *question, uint64_t grant, const GError *cause)
{
    if (!refusals)
        refusals = g_hash_table_new(g_str_hash, g_str_equal);
    if (!refusal_of(question->module))
        g_hash_table_insert(refusals, g_strdup(hs_module_key(question->module)), g_new0(struct refusal, 1));
    struct refusal *refusal = refusal_of(question->module);
    refusal->grants[question->effort] = MAX(refusal->grants[question->effort], grant);
    g_free(refusal->cause);
    refusal->cause = g_strdup(cause->message);
}

static bool try_question(const struct question *question, bool gives_way)
{
    const struct refusal *refusal = refusal_of(question->module);
    if (refusal && hs_confined_grant() / 2 < refusal->grants[question->effort])
        return false;
    if (!child && gives_way)
        child = hs_confined_start(answer_question, NULL, true, NULL);
    /* This child may have ended just now, be full of other files or be starved, so only the next one's failure counts.
     */
    if (child && ask(question, NULL))
        return true;
    g_autoptr(GError) error = NULL;
    uint64_t grant = hs_confined_grant();
    if (!(child = hs_confined_start(answer_question, NULL, false, &error)))
        grant = 0;
    else if (ask(question, &error))
        return true;
    note_refusal(question, grant, error);
    return false;
}

static enum hs_effort known_effort(struct hs_module *module, uint64_t address)
{
    return hs_module_find_code(module, address, HS_READ_NOTHING)->effort;
}

const char *hs_lookup_addresses(struct hs_module *module, const GArray *addresses, bool gives_way)
{
    struct question question = {.module = module, .effort = HS_READ_ALL};
    for (guint next = 0; next < addresses->len && question.effort > HS_READ_NOTHING;) {
        for (question.count = 0; next < addresses->len && question.count < QUESTION_ADDRESSES; next++)
            if (known_effort(module, g_array_index(addresses, uint64_t, next)) == HS_READ_NOTHING)
                question.addresses[question.count++] = g_array_index(addresses, uint64_t, next);
        while (question.count && question.effort > HS_READ_NOTHING && !try_question(&question, gives_way))
            question.effort--;
    }
    const struct refusal *refusal = hs_module_key(module) ? refusal_of(module) : NULL;
    for (guint i = 0; refusal && i < addresses->len; i++)
        if (known_effort(module, g_array_index(addresses, uint64_t, i)) < HS_READ_ALL)
            return refusal->cause;
    return NULL;
}

void hs_lookup_end_child(void)
{
    g_clear_pointer(&child, hs_confined_free);
}

void hs_lookup_tidy(void)
{
    if (child && hs_confined_has_ended(child))
        hs_lookup_end_child();
}
