/* Support code common to every host. Header only, valid as C and as C++.
 * CHECK, stage, churn and linger use no stdio stream, no floating point and
 * (unless a check fails) little stack, so they are safe in awkward places. */
#ifndef HOST_H
#define HOST_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define NOINLINE __attribute__((noinline))
#define SUPPORT static __attribute__((unused))
#define LOAD(flag) __atomic_load_n(&(flag), __ATOMIC_SEQ_CST)
#define STORE(flag, value) __atomic_store_n(&(flag), (value), __ATOMIC_SEQ_CST)
#define BUMP(counter) __atomic_add_fetch(&(counter), 1, __ATOMIC_SEQ_CST)

/* Runs fn(argc, argv, envp) before the constructor of any shared library. */
#define BEFORE_LIBRARIES(fn) \
    __attribute__((used, section(".preinit_array"))) static void (*fn##_entry)(int, char **, char **) = fn

/* ---- Reporting ---- */

SUPPORT void put(int fd, const char *text)
{
    int saved = errno;
    (void)!syscall(SYS_write, fd, text, strlen(text));
    errno = saved;
}

SUPPORT NOINLINE __attribute__((noreturn, format(printf, 3, 4))) void fail_at(const char *file, int line,
                                                                              const char *format, ...)
{
    char reason[300], text[400];
    const char *slash = strrchr(file, '/');
    va_list args;
    va_start(args, format);
    vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    snprintf(text, sizeof text, "CHECK %s:%d: %s\n", slash ? slash + 1 : file, line, reason);
    put(2, text);
    _exit(1);
}

/* Prints file:line and the reason, then exits 1, unless the condition holds. */
#define CHECK(condition, ...) \
    do { \
        if (!(condition)) \
            fail_at(__FILE__, __LINE__, __VA_ARGS__); \
    } while (0)

/* Names the step about to start; run-hosts quotes it after a crash or a hang. */
#define stage(text) put(2, "STAGE " text "\n")

/* Says that the machine cannot run part of this host; run-hosts shows it. */
#define left_out(text) put(2, "LEFT-OUT " text "\n")

/* A host passes only if it prints this line and then exits 0. */
SUPPORT int passed(void)
{
    put(1, "HOST-OK\n");
    return 0;
}

/* ---- Allocating and waiting ---- */

/* Hides a size from the compiler's compile-time range checks. */
SUPPORT size_t opaque(size_t value)
{
    volatile size_t copy = value;
    return copy;
}

SUPPORT int all_bytes(const void *block, size_t size, int value)
{
    const unsigned char *bytes = (const unsigned char *)block;
    return size == 0 || (bytes[0] == (unsigned char)value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* Allocates and frees about `total` bytes through malloc, calloc and realloc.
 * Most blocks are under 2 KiB, one in 64 is up to 272 KiB; both ends of each
 * block are tagged and checked. */
SUPPORT NOINLINE void churn_bytes(size_t total)
{
    enum { SLOTS = 8 };
    unsigned char *block[SLOTS] = {0};
    uint32_t length[SLOTS] = {0};
    uint32_t state = 12345;

    for (size_t done = 0; done < total;) {
        state = state * 1664525u + 1013904223u;
        unsigned slot = (state >> 29) % SLOTS, kind = (state >> 27) % 4;
        uint32_t size = (state >> 21) % 64 ? 16 + (state >> 8) % 2000 : 16384 + (state >> 3) % 262144;
        unsigned char tag = (unsigned char)(slot + 1), *p = block[slot];

        CHECK(!p || (p[0] == tag && p[length[slot] - 1] == tag), "a live block was overwritten");
        if (p && kind == 0) {
            p = (unsigned char *)realloc(p, size);
            CHECK(!p || p[0] == tag, "realloc lost the contents");
        } else {
            free(p);
            p = (unsigned char *)(kind == 1 ? calloc(1, size) : malloc(size));
        }
        CHECK(p, "allocating %u bytes failed", size);
        p[0] = p[size - 1] = tag;
        block[slot] = p;
        length[slot] = size;
        done += size;
    }
    for (unsigned slot = 0; slot < SLOTS; slot++)
        free(block[slot]);
}

/* About 64 samples at a mean interval of 512 KiB. */
SUPPORT void churn(void)
{
    churn_bytes(32 * MIB);
}

SUPPORT void sleep_ms(long ms)
{
    int saved = errno;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long nanos = until.tv_nsec + ms % 1000 * 1000000;
    until.tv_sec += ms / 1000 + nanos / 1000000000;
    until.tv_nsec = nanos % 1000000000;
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
    errno = saved;
}

/* Remembered on first use, so call it before clearing the environment. */
SUPPORT long linger_ms(void)
{
    static long known = -1;
    if (LOAD(known) < 0) {
        const char *text = getenv("HOST_LINGER_MS");
        long ms = text && *text ? atol(text) : 100;
        STORE(known, ms < 0 ? 0 : ms);
    }
    return LOAD(known);
}

/* Gives a profiler's periodic work the time to fall due. */
SUPPORT void linger(void)
{
    sleep_ms(linger_ms());
}

/* The second churn triggers periodic work that is driven by allocation. */
SUPPORT void workout(void)
{
    churn();
    linger();
    churn();
}

SUPPORT void wait_for(int *flag)
{
    while (!LOAD(*flag))
        sleep_ms(1);
}

/* ---- Threads and children ---- */

SUPPORT pthread_t start_thread(void *(*body)(void *), void *arg)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, body, arg);
    CHECK(error == 0, "pthread_create: %s", strerror(error));
    return thread;
}

SUPPORT void *join_thread(pthread_t thread)
{
    void *result;
    CHECK(pthread_join(thread, &result) == 0, "pthread_join failed");
    return result;
}

/* Thread body: allocates until the int that `stop` points to becomes true. */
SUPPORT void *churn_until(void *stop)
{
    while (!LOAD(*(int *)stop))
        churn_bytes(2 * MIB);
    return NULL;
}

SUPPORT pid_t must_fork(void)
{
    pid_t pid = fork();
    CHECK(pid >= 0, "fork: %s", strerror(errno));
    return pid;
}

SUPPORT int wait_status(pid_t pid)
{
    int status;
    while (waitpid(pid, &status, 0) != pid)
        CHECK(errno == EINTR, "waitpid: %s", strerror(errno));
    return status;
}

#define EXPECT_EXIT(pid, code) \
    do { \
        int status_ = wait_status(pid); \
        CHECK(!WIFSIGNALED(status_), "the child died of signal %d", WTERMSIG(status_)); \
        CHECK(WEXITSTATUS(status_) == (code), "the child exited %d, not %d", WEXITSTATUS(status_), (code)); \
    } while (0)

/* ---- The process and its files ---- */

SUPPORT void set_limit(int resource, rlim_t value)
{
    struct rlimit limit = {value, value};
    CHECK(setrlimit((__rlimit_resource_t)resource, &limit) == 0, "setrlimit: %s", strerror(errno));
}

/* The number after a label such as "VmRSS:" in /proc/self/status. */
SUPPORT long status_field(const char *label)
{
    char text[8192];
    int fd = open("/proc/self/status", O_RDONLY);
    CHECK(fd >= 0, "cannot open /proc/self/status");
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    CHECK(size > 0, "cannot read /proc/self/status");
    text[size] = '\0';
    const char *at = strstr(text, label);
    CHECK(at, "no %s in /proc/self/status", label);
    return atol(at + strlen(label));
}

/* The lowest open descriptor from `from` up, or -1. */
SUPPORT int next_open_fd(int from)
{
    int lowest = -1;
    DIR *dir = opendir("/proc/self/fd");
    CHECK(dir, "cannot list /proc/self/fd");
    for (struct dirent *entry; (entry = readdir(dir));) {
        int fd = atoi(entry->d_name);
        if (entry->d_name[0] != '.' && fd >= from && fd != dirfd(dir) && (lowest < 0 || fd < lowest))
            lowest = fd;
    }
    closedir(dir);
    return lowest;
}

/* Creates a file of `size` equal bytes and leaves the offset at its start. */
SUPPORT int open_canary(const char *name, size_t size)
{
    char bytes[512];
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    memset(bytes, 'c', sizeof bytes);
    CHECK(fd >= 0 && size <= sizeof bytes, "cannot create %s", name);
    CHECK(pwrite(fd, bytes, size, 0) == (ssize_t)size, "cannot fill %s", name);
    return fd;
}

/* NULL if nobody touched the canary, otherwise what happened to it. */
SUPPORT const char *canary_damage(int fd, size_t size)
{
    char bytes[513];
    if (fcntl(fd, F_GETFD) < 0)
        return "closed";
    ssize_t got = pread(fd, bytes, sizeof bytes, 0);
    if (got < 0)
        return "replaced";
    if (got != (ssize_t)size || !all_bytes(bytes, size, 'c'))
        return "written to";
    return lseek(fd, 0, SEEK_CUR) == 0 ? NULL : "read from";
}

/* Read-write memory with an inaccessible page on each side. */
SUPPORT char *guarded_region(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *base = (char *)mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(base != MAP_FAILED, "mmap: %s", strerror(errno));
    CHECK(mprotect(base + page, size, PROT_READ | PROT_WRITE) == 0, "mprotect: %s", strerror(errno));
    return base + page;
}

/* These two return static storage. */
SUPPORT const char *own_path(void)
{
    static char path[PATH_MAX];
    CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0, "cannot read /proc/self/exe");
    return path;
}

SUPPORT const char *plugin_path(const char *name)
{
    static char path[2 * PATH_MAX];
    const char *self = own_path();
    snprintf(path, sizeof path, "%.*s/../plugins/%s", (int)(strrchr(self, '/') - self), self, name);
    return path;
}

SUPPORT void *must_dlopen(const char *path, int flags)
{
    void *handle = dlopen(path, flags);
    CHECK(handle, "dlopen: %s", dlerror());
    return handle;
}

SUPPORT void *must_dlsym(void *handle, const char *name)
{
    void *symbol = dlsym(handle, name);
    CHECK(symbol, "no symbol %s", name);
    return symbol;
}

#endif
