/* Threads that keep their stacks and threads that give them back. Each stack is 1 MiB unless a case says otherwise. */
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <threads.h>

#include "tests/programs/program.h"

enum { STACK_BYTES = 1 << 20, EACH = 10 };

static sem_t may_end;

static void *return_at_once(void *argument)
{
    return argument;
}

static void *exit_at_once(void *argument)
{
    pthread_exit(argument);
}

static void *wait_for_leave(void *argument)
{
    while (sem_wait(&may_end) != 0)
        continue;
    return argument;
}

static void *detach_itself(void *argument)
{
    CHECK(pthread_detach(pthread_self()) == 0, "pthread_detach failed");
    return argument;
}

static void *unmap_its_id(void *page)
{
    CHECK(*(pthread_t *)page == pthread_self(), "the id was not stored before the thread ran");
    munmap(page, 1);
    return NULL;
}

static int return_seven(void *argument)
{
    return argument ? 0 : 7;
}

static inline __attribute__((always_inline)) void create(pthread_t *id, void *(*routine)(void *), int state)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, state);
    void *argument = id;
    CHECK(pthread_create(id, &attributes, routine, argument) == 0, "pthread_create failed");
}

static void wait_for_threads(long most)
{
    for (long count = most + 1; count > most; usleep(1000)) {
        FILE *status = fopen("/proc/self/status", "r");
        for (char line[256]; fgets(line, sizeof line, status);)
            if (strncmp(line, "Threads:", strlen("Threads:")) == 0)
                count = strtol(line + strlen("Threads:"), NULL, 10);
        fclose(status);
    }
}

static SITE void stuck(int state)
{
    pthread_t id;
    create(&id, wait_for_leave, state);
}

static SITE void unjoined(void)
{
    pthread_t id;
    create(&id, return_at_once, PTHREAD_CREATE_JOINABLE);
}

static SITE void refused_join(void)
{
    pthread_t id;
    create(&id, wait_for_leave, PTHREAD_CREATE_JOINABLE);
    CHECK(pthread_tryjoin_np(id, NULL) == EBUSY, "a running thread was joined");
}

static SITE void detached_but_running(void)
{
    pthread_t id;
    create(&id, wait_for_leave, PTHREAD_CREATE_JOINABLE);
    pthread_detach(id);
}

static SITE void of_default_size(void)
{
    pthread_t id;
    thrd_t other;
    CHECK(pthread_create(&id, NULL, return_at_once, NULL) == 0, "pthread_create failed");
    CHECK(thrd_create(&other, return_seven, NULL) == thrd_success, "thrd_create failed");
}

static SITE void on_its_own_stack(void)
{
    static char stack[STACK_BYTES] __attribute__((aligned(4096)));
    pthread_t id;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    CHECK(pthread_create(&id, &attributes, wait_for_leave, NULL) == 0, "pthread_create failed");
}

static void kept(void)
{
    for (int i = 0; i < EACH; i++) {
        stuck(i % 2 ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED);
        unjoined();
        refused_join();
        detached_but_running();
        of_default_size();
    }
    on_its_own_stack();
}

static void end_in_every_way(void)
{
    pthread_t id;
    void *result;
    create(&id, return_at_once, PTHREAD_CREATE_JOINABLE);
    CHECK(pthread_join(id, &result) == 0 && result == &id, "the result was lost");
    create(&id, exit_at_once, PTHREAD_CREATE_JOINABLE);
    while (pthread_tryjoin_np(id, NULL) != 0)
        sched_yield();
    struct timespec far_off = {.tv_sec = time(NULL) + 1000};
    create(&id, return_at_once, PTHREAD_CREATE_JOINABLE);
    CHECK(pthread_timedjoin_np(id, NULL, &far_off) == 0, "pthread_timedjoin_np failed");
    create(&id, return_at_once, PTHREAD_CREATE_JOINABLE);
    CHECK(pthread_clockjoin_np(id, NULL, CLOCK_REALTIME, &far_off) == 0, "pthread_clockjoin_np failed");
    create(&id, return_at_once, PTHREAD_CREATE_JOINABLE);
    pthread_detach(id);
    create(&id, detach_itself, PTHREAD_CREATE_JOINABLE);
    create(&id, exit_at_once, PTHREAD_CREATE_DETACHED);
    create(&id, wait_for_leave, PTHREAD_CREATE_DETACHED);
    pthread_cancel(id);
    create(mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), unmap_its_id,
           PTHREAD_CREATE_DETACHED);

    int number;
    thrd_create(&id, return_seven, NULL);
    CHECK(thrd_join(id, &number) == thrd_success && number == 7, "the result was lost");
    thrd_create(&id, return_seven, NULL);
    thrd_detach(id);

    pthread_attr_t too_large;
    pthread_attr_init(&too_large);
    pthread_attr_setstacksize(&too_large, (size_t)1 << 60);
    CHECK(pthread_create(&id, &too_large, return_at_once, NULL) != 0, "an impossible stack was granted");
}

static SITE void *churner(void *argument)
{
    for (int round = 0; round < 50; round++)
        end_in_every_way();
    return argument;
}

static void come_and_go(void)
{
    pthread_t churners[4];
    for (size_t i = 0; i < 4; i++)
        create(&churners[i], churner, PTHREAD_CREATE_JOINABLE);
    for (size_t i = 0; i < 4; i++)
        pthread_join(churners[i], NULL);
    wait_for_threads(1);
}

static void pile_up(void)
{
    for (int i = 0; i < 200; i++, usleep(15000))
        unjoined();
}

static void pool(void)
{
    for (int i = 0; i < EACH; i++)
        stuck(PTHREAD_CREATE_JOINABLE);
    for (int i = 0; i < 200; i++, usleep(15000)) {
        pthread_t id;
        create(&id, return_at_once, PTHREAD_CREATE_DETACHED);
    }
}

static void forked(void)
{
    for (int i = 0; i < EACH; i++)
        stuck(PTHREAD_CREATE_JOINABLE);
    if (fork() == 0) {
        unjoined();
        keep_blocks(1, 16 << 20); /* so that it is worth a folder */
        _exit(0);
    }
    wait(NULL);
}

static void first_key(void)
{
    pthread_key_t key;
    unjoined();
    CHECK(pthread_key_create(&key, NULL) == 0 && key == 0, "the program's first key is not 0");
}

int main(int count, char **words)
{
    static const struct scenario scenarios[] = {{"kept", kept}, {"churn", come_and_go}, {"pile-up", pile_up},
                                                {"pool", pool}, {"forked", forked},     {"first-key", first_key}};
    sem_init(&may_end, 0, 0);
    return run_scenario(scenarios, sizeof scenarios / sizeof *scenarios, count > 1 ? words[1] : NULL);
}
