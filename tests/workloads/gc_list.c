/* Plain C on the Boehm collector. append_record keeps a list forever;
 * format_scratch allocates five times as much and keeps none of it.
 * Exits with 1 if the program's own collection callback missed a collection. */
#include <gc.h>
#include <string.h>

#include "pace.h"

enum { RECORDS = 40000, DRAFT = 1000, PAYLOAD = 4000, SCRATCH_PER_RECORD = 5 };

struct record {
    struct record *next;
    char *payload;
};

struct record *g_records;
static unsigned long collections_seen;

static void GC_CALLBACK on_collection(GC_EventType event)
{
    if (event == GC_EVENT_RECLAIM_END)
        collections_seen++;
}

NOINLINE size_t append_record(int id)
{
    struct record *r = GC_MALLOC(sizeof *r);
    r->payload = GC_MALLOC_ATOMIC(DRAFT);
    r->payload = GC_REALLOC(r->payload, PAYLOAD); /* the draft must not count as live */
    memset(r->payload, id, PAYLOAD);
    r->next = g_records;
    g_records = r;
    return sizeof *r + PAYLOAD;
}

/* Odd buffers are freed by hand, even ones are left to the collector. */
NOINLINE void format_scratch(int id)
{
    char *scratch = GC_MALLOC_ATOMIC(PAYLOAD);
    memset(scratch, id, PAYLOAD);
    escape(scratch);
    if (id % 2)
        GC_FREE(scratch);
}

int main(void)
{
    GC_INIT();
    GC_set_on_collection_event(on_collection);
    unsigned long first = GC_get_gc_no();
    double start = now();
    size_t leaked = 0;

    for (int i = 0; i < RECORDS; i++) {
        leaked += append_record(i);
        for (int j = 0; j < SCRATCH_PER_RECORD; j++)
            format_scratch(i + j);
        if (i % 100 == 99)
            pace(start, i + 1, RECORDS);
    }
    GC_gcollect();

    unsigned long collections = GC_get_gc_no() - first;
    printf("collections=%lu callback_saw=%lu getter_returns_own_callback=%d\n", collections, collections_seen,
           GC_get_on_collection_event() == on_collection);
    report(leaked, "append_record");
    return collections != collections_seen;
}
