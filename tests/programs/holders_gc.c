/* Keeps a different number of megabytes alive in each way that libgc allows, and loses 15 more. */
#define GC_THREADS
#include <gc.h>
#include <pthread.h>
#include <sys/mman.h>

#include "tests/programs/holders_support.h"

void *g_list, *g_interior, **g_atomic, **g_malloc_block, **g_to_malloc, **g_uncollectable;
static pthread_barrier_t built;

/* In objects of 1024 bytes. */
static NOINLINE void *make_objects(int megabytes)
{
    void **head = NULL;
    for (int i = 0; i < megabytes * MEGABYTE / 1024; i++) {
        void **object = GC_MALLOC(1000);
        *object = head;
        head = object;
    }
    return head;
}

static void *hold_on_stack(void *unused)
{
    void *volatile list = make_objects(6);
    for (size_t size = 16; size < 400; size += 16) /* fills the thread's free lists */
        for (int i = 0; i < 300; i++)
            GC_FREE(GC_MALLOC(size));
    wipe_stack();
    pthread_barrier_wait(&built);
    while (list) /* a collection's signals end each pause */
        pause();
    return unused;
}

static NOINLINE void keep(void)
{
    g_list = make_objects(1);
    g_interior = (char *)make_objects(2) + 500;
    *(g_to_malloc = GC_MALLOC(8)) = make_list(3);
    *(g_uncollectable = GC_MALLOC_UNCOLLECTABLE(8)) = make_objects(4);
    void **orphan = GC_MALLOC_UNCOLLECTABLE(8);
    *orphan = make_objects(5);
    escape(orphan);
    void **page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    GC_add_roots(page, page + 512);
    *page = make_objects(9);
}

static NOINLINE void hide(void)
{
    *(g_atomic = GC_MALLOC_ATOMIC(8)) = make_objects(7);
    *(g_malloc_block = malloc(8)) = make_objects(8);
}

int main(void)
{
    GC_INIT();
    pthread_barrier_init(&built, NULL, 2);
    pthread_t thread;
    pthread_create(&thread, NULL, hold_on_stack, NULL);
    pthread_barrier_wait(&built);
    keep();
    GC_gcollect();
    GC_disable();
    hide();
    wipe_stack();
    say_ready();
    pause();
}
