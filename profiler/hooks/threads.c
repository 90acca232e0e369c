/* libc maps a thread's stack without passing our hooks, and keeps it until the thread has ended and has been joined or
 * detached. Each stack is an exact record of the mmap view for that long. */
#include <errno.h>
#include <pthread.h>
#include <threads.h>

#include "profiler/ledger/names.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"
#include "profiler/process/process.h"
#include "profiler/sample/capture.h"
#include "profiler/sample/live.h"
#include "profiler/sample/sampler.h"
#include "profiler/table/list.h"

enum {
    MOST_THREADS = 32768, /* each takes two of the 65,530 mappings that Linux allows by default */
    INLINE_KEYS = 32,     /* glibc holds the values of these without calling malloc */
    BEING_READ = 1,       /* in place of an id */
    MOST_NAPS = 100,
};

/* The new thread may end, and be joined, before pthread_create returns. So the creator, the thread, and its handle
 * until the join or detach each hold a reference, and whoever drops the last one ends the sample. */
struct thread {
    void *routine, *argument;
    pthread_t id; /* stored by the creator or by the thread, whichever runs first */
    uint32_t sample;
    uint32_t next_free;
    uint32_t references;
    bool is_joinable;
};

static void *table; /* of MOST_THREADS; 0 is unused */
static uint32_t highest;
static struct hs_list free_threads;
static pthread_key_t end_key;
static bool has_key;

static struct thread *thread_at(uint32_t number)
{
    return (struct thread *)HS_LOAD(table) + number;
}

static uint32_t *link_of(uint32_t number)
{
    return &thread_at(number)->next_free;
}

static struct thread *take_thread(void)
{
    if (!hs_map_once(&table, MOST_THREADS * sizeof(struct thread)))
        return NULL;
    uint32_t number = hs_list_pop(&free_threads, link_of);
    for (uint32_t seen = HS_LOAD(highest); !number && seen + 1 < MOST_THREADS;)
        if (HS_REPLACE(highest, seen, seen + 1))
            number = seen + 1;
    return number ? thread_at(number) : NULL;
}

static void end_sample(struct thread *thread)
{
    uint32_t sample = HS_EXCHANGE(thread->sample, 0);
    if (sample)
        hs_live_end(sample);
}

static void release(void *record)
{
    HS_VISIT;
    struct thread *thread = record;
    bool is_ready = hs_process_ready();
    if (HS_SUBTRACT(thread->references, 1) > 0)
        return;
    if (is_ready)
        end_sample(thread);
    hs_list_push(&free_threads, link_of, (uint32_t)(thread - thread_at(0)));
}

/* 0 if threads are not followed, and for a stack of the caller's own, which was counted when it was allocated. */
static size_t stack_size(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    void *bottom;
    size_t size;
    if (!hs_process_ready() || !has_key)
        return 0;
    pthread_attr_init(&defaults); /* this cannot fail, and holds nothing that needs destroying */
    attributes = attributes ?: &defaults;
    if (HS_NEXT(pthread_attr_getstack)(attributes, &bottom, &size) == 0 && bottom && (uintptr_t)bottom + size != 0)
        return 0;
    return HS_NEXT(pthread_attr_getstacksize)(attributes, &size) == 0 ? HS_ROUND_UP(size, HS_PAGE_BYTES) : 0;
}

/* NULL if the thread is not to be followed. */
static struct thread *before_creating(const pthread_attr_t *attributes, size_t size, void *routine, void *argument)
{
    if (size == 0 || hs_thread.busy)
        return NULL;
    struct thread *thread = take_thread();
    if (!thread) {
        HS_ADD(hs_ledger.header->lost_samples, 1);
        HS_ADD(hs_ledger.header->lost_bytes, size);
        return NULL;
    }
    int state = PTHREAD_CREATE_JOINABLE;
    if (attributes)
        pthread_attr_getdetachstate(attributes, &state);
    thread->routine = routine;
    thread->argument = argument;
    HS_STORE(thread->id, 0);
    HS_STORE(thread->references, state == PTHREAD_CREATE_JOINABLE ? 3 : 2);
    HS_STORE(thread->is_joinable, state == PTHREAD_CREATE_JOINABLE);
    return thread;
}

/* A thread's id is the address of its descriptor, which lies at the top of its stack. */
static void charge(struct thread *thread, size_t size)
{
    int host_errno = errno;
    uint32_t host_label = hs_thread.label;
    hs_thread.busy++;
    hs_thread.label = hs_names_add(HS_THREAD_STACK_LABEL);
    struct hs_block block = {.heap = HS_HEAP_MMAP,
                             .stack = hs_capture(HS_HEAP_MMAP),
                             .address = HS_ROUND_UP(HS_LOAD(thread->id) + 1, HS_PAGE_BYTES) - size,
                             .size = size,
                             .weight = size,
                             .born = hs_ledger_time()};
    hs_thread.label = host_label;
    HS_ADD(hs_ledger.header->thread_stack_bytes, size);
    hs_stacks_count(block.stack, size, size);
    HS_STORE(thread->sample, hs_live_add(&block));
    hs_thread.busy--;
    errno = host_errno;
}

/* `id` is the host's variable, or NULL if no thread was made. Once the thread runs, it may free that variable. */
static void after_creating(struct thread *thread, const pthread_t *id, size_t size)
{
    pthread_t unknown = 0;
    if (id) {
        if (HS_REPLACE(thread->id, unknown, BEING_READ))
            HS_STORE(thread->id, *id);
        charge(thread, size);
    } else {
        HS_STORE(thread->is_joinable, false);
        HS_STORE(thread->references, 1);
    }
    release(thread);
}

/* The key's destructor runs however the thread ends: by returning, by pthread_exit or by cancellation. */
static void before_running(struct thread *thread)
{
    pthread_t unknown = 0;
    HS_REPLACE(thread->id, unknown, pthread_self());
    for (int nap = 0; nap < MOST_NAPS && HS_LOAD(thread->id) == BEING_READ; nap++)
        hs_nap(&thread->references, HS_LOAD(thread->references));
    HS_NEXT(pthread_setspecific)(end_key, thread);
}

/* These two end in tail calls, so the thread's stack has no frame of ours. */
static void *run(void *record)
{
    struct thread *thread = record;
    before_running(thread);
    return ((void *(*)(void *))thread->routine)(thread->argument);
}

static int run_standard(void *record)
{
    struct thread *thread = record;
    before_running(thread);
    return ((thrd_start_t)thread->routine)(thread->argument);
}

HS_EXPORT int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)
{
    HS_VISIT;
    size_t size = stack_size(attributes);
    struct thread *thread = before_creating(attributes, size, routine, argument);
    if (!thread)
        return HS_NEXT(pthread_create)(id, attributes, routine, argument);
    int error = HS_NEXT(pthread_create)(id, attributes, run, thread);
    after_creating(thread, error ? NULL : id, size);
    return error;
}

HS_EXPORT int thrd_create(thrd_t *id, thrd_start_t routine, void *argument)
{
    HS_VISIT;
    size_t size = stack_size(NULL);
    struct thread *thread = before_creating(NULL, size, routine, argument);
    if (!thread)
        return HS_NEXT(thrd_create)(id, routine, argument);
    int error = HS_NEXT(thrd_create)(id, run_standard, thread);
    after_creating(thread, error ? NULL : id, size);
    return error;
}

/* By now a new thread may have the same id. If its handle is dropped here, then its own join drops the other. */
static int after_letting_go(pthread_t id, int error)
{
    for (uint32_t number = error ? 0 : HS_LOAD(highest); number > 0; number--) {
        struct thread *thread = thread_at(number);
        if (HS_LOAD(thread->id) == id && HS_EXCHANGE(thread->is_joinable, false)) {
            release(thread);
            break;
        }
    }
    return error;
}

HS_EXPORT int pthread_detach(pthread_t id)
{
    return after_letting_go(id, HS_NEXT(pthread_detach)(id));
}

HS_EXPORT int pthread_join(pthread_t id, void **result)
{
    return after_letting_go(id, HS_NEXT(pthread_join)(id, result));
}

HS_EXPORT int pthread_tryjoin_np(pthread_t id, void **result)
{
    return after_letting_go(id, HS_NEXT(pthread_tryjoin_np)(id, result));
}

HS_EXPORT int pthread_timedjoin_np(pthread_t id, void **result, const struct timespec *deadline)
{
    return after_letting_go(id, HS_NEXT(pthread_timedjoin_np)(id, result, deadline));
}

HS_EXPORT int pthread_clockjoin_np(pthread_t id, void **result, clockid_t clock, const struct timespec *deadline)
{
    return after_letting_go(id, HS_NEXT(pthread_clockjoin_np)(id, result, clock, deadline));
}

HS_EXPORT int thrd_detach(thrd_t id)
{
    return after_letting_go(id, HS_NEXT(thrd_detach)(id));
}

HS_EXPORT int thrd_join(thrd_t id, int *result)
{
    return after_letting_go(id, HS_NEXT(thrd_join)(id, result));
}

/* Keeps the last inline key. The host's keys then have the numbers that they would have without us, which matters to
 * code that reads key 0 before it has made one. Before glibc 2.34, a program may lack libpthread, and so keys. */
static void start(void)
{
    pthread_key_t keys[INLINE_KEYS];
    size_t count = 0;
    if (has_key)
        return;
    while (count < INLINE_KEYS && end_key + 1 < INLINE_KEYS && HS_NEXT(pthread_key_create)(&end_key, release) == 0)
        keys[count++] = end_key;
    has_key = count > 0;
    for (size_t i = 0; i + 1 < count; i++)
        HS_NEXT(pthread_key_delete)(keys[i]);
}

/* A child has one thread, and libc takes back the stacks of the others. */
static void after_fork(void)
{
    for (uint32_t number = highest; number > 0; number--) {
        thread_at(number)->is_joinable = false;
        end_sample(thread_at(number));
    }
}

/* No join will be seen any more. A thread that runs on lets go of its record when it ends. */
static void stop(void)
{
    for (uint32_t number = highest; number > 0; number--) {
        HS_STORE(thread_at(number)->sample, 0);
        if (HS_EXCHANGE(thread_at(number)->is_joinable, false))
            release(thread_at(number));
    }
}

static const struct hs_part threads = {.start = start, .after_fork = after_fork, .stop = stop};
HS_REGISTER_PART(threads);
