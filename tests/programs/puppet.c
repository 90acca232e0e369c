/* A host that does what its arguments say, in order: `puppet hold 40 touch ready await go die`.
 * Sizes are in megabytes, made of 100 kB blocks. See `steps` for the words. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heapsip.h"

#define SITE static __attribute__((noinline, used))

enum { BLOCK_BYTES = 100000, BLOCKS_PER_MEGABYTE = 10, MOST_BLOCKS = 200000, RING = 64 };

static void *held[MOST_BLOCKS];
static size_t held_count;
static void *volatile sink;
static char **rest;

static long number(const char *text)
{
    return strtol(text, NULL, 10);
}

SITE void hold(const char *megabytes)
{
    for (long i = 0; i < number(megabytes) * BLOCKS_PER_MEGABYTE; i++)
        held[held_count++] = malloc(BLOCK_BYTES);
}

/* As hold, but resident. */
SITE void fill(const char *megabytes)
{
    for (long i = 0; i < number(megabytes) * BLOCKS_PER_MEGABYTE; i++)
        memset(held[held_count++] = malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
}

SITE void spike(const char *megabytes)
{
    size_t before = held_count;
    for (long i = 0; i < number(megabytes) * BLOCKS_PER_MEGABYTE; i++)
        held[held_count++] = malloc(BLOCK_BYTES);
    while (held_count > before)
        free(held[--held_count]);
}

static void release(const char *unused __attribute__((unused)))
{
    while (held_count > 0)
        free(held[--held_count]);
}

SITE void map(const char *megabytes)
{
    sink = mmap(NULL, number(megabytes) * 1000000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

SITE void probe(const char *bytes)
{
    sink = malloc(number(bytes));
}

SITE void overreach(const char *bytes)
{
    sink = malloc(number(bytes));
}

/* Small blocks until one fails. */
SITE void exhaust(const char *unused __attribute__((unused)))
{
    while ((sink = malloc(1000)))
        continue;
}

/* Each value of `path` is another stack. */
SITE void *branch(uint64_t path, int depth, size_t size)
{
    void *volatile block;
    if (depth == 0)
        block = malloc(size);
    else if (path & 1)
        block = branch(path >> 1, depth - 1, size);
    else
        sink = block = branch(path >> 1, depth - 1, size);
    return block;
}

/* Holds its megabytes on a thousand stacks. */
static void spread(const char *megabytes)
{
    for (long i = 0; i < number(megabytes) * BLOCKS_PER_MEGABYTE; i++)
        held[held_count++] = branch(i, 10, BLOCK_BYTES);
}

SITE void *churn(void *seed)
{
    void *ring[RING] = {0};
    for (uint64_t state = (uintptr_t)seed;; state = state * 6364136223846793005u + 1442695040888963407u) {
        free(ring[state >> 58]);
        ring[state >> 58] = branch(state >> 16, 24, 16 + (state >> 40) % 8000);
    }
    return NULL;
}

/* Each thread holds less than 512 kB at a time, on ever new stacks. */
static void busy(const char *threads)
{
    for (long i = 0; i < number(threads); i++)
        pthread_create(&(pthread_t){0}, NULL, churn, (void *)(i + 1));
}

static void fork_briefly(const char *count)
{
    for (long i = 0; i < number(count); i++) {
        if (fork() == 0)
            _exit(0);
        wait(NULL);
    }
}

/* The rest is done by a child, and this process ends. */
static void daemonise(const char *unused __attribute__((unused)))
{
    if (daemon(1, 0) != 0)
        abort();
}

/* The rest is done by a child, which this process waits for. */
static void delegate(const char *unused __attribute__((unused)))
{
    int status;
    if (fork() > 0)
        _exit(wait(&status) > 0 && status == 0 ? 0 : 1);
}

static void touch(const char *path)
{
    char draft[256];
    snprintf(draft, sizeof draft, "%s.new", path);
    int file = open(draft, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    dprintf(file, "%d\n", getpid());
    close(file);
    rename(draft, path);
}

/* Gives up after two minutes, so that a failed test leaves nothing running. */
static void await(const char *path)
{
    for (int tries = 0; access(path, F_OK) != 0; tries++) {
        if (tries == 12000)
            _exit(99);
        usleep(10000);
    }
}

static void rest_for(const char *milliseconds)
{
    usleep(number(milliseconds) * 1000);
}

static void request(const char *unused __attribute__((unused)))
{
    heapsip_request_profile();
}

static void send_signal(const char *signal)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise((int)number(signal));
}

static void quit(const char *status)
{
    _exit((int)number(status));
}

static void execute(const char *unused __attribute__((unused)))
{
    execvp(rest[0], rest);
    abort();
}

static const struct {
    const char *word;
    void (*perform)(const char *argument);
    int arguments;
} steps[] = {
    {"hold", hold, 1},         {"fill", fill, 1},   {"spike", spike, 1},        {"spread", spread, 1},
    {"release", release, 0},   {"map", map, 1},     {"probe", probe, 1},        {"overreach", overreach, 1},
    {"exhaust", exhaust, 0},   {"busy", busy, 1},   {"forks", fork_briefly, 1}, {"daemonise", daemonise, 0},
    {"touch", touch, 1},       {"await", await, 1}, {"sleep", rest_for, 1},     {"request", request, 0},
    {"raise", send_signal, 1}, {"quit", quit, 1},   {"exec", execute, 0},       {"delegate", delegate, 0},
};

int main(int count __attribute__((unused)), char **words)
{
    for (rest = words + 1; *rest;) {
        size_t step = 0;
        while (strcmp(steps[step].word, *rest) != 0)
            if (++step == sizeof steps / sizeof *steps)
                abort();
        rest += 1 + steps[step].arguments;
        steps[step].perform(rest[-1]);
    }
    return 0;
}
