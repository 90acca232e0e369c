/* attach_hosts CASE: processes to attach to. Each prints "ready", checks itself without end, and exits with 1 and a
 * line on stdout as soon as anything is amiss. SIGTERM ends it with 0. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition))
#define NOINLINE __attribute__((noinline))

static _Noreturn void fail(const char *what)
{
    dprintf(STDOUT_FILENO, "harm: %s (%s)\n", what, strerror(errno));
    _exit(1);
}

static void ready(void)
{
    dprintf(STDOUT_FILENO, "ready\n");
}

static void end(__attribute__((unused)) int signal)
{
    _exit(0);
}

/* With MAY_BE_INTERRUPTED set: a tracer that is killed cannot mend the call that it has just interrupted. */
static bool has_waited(int result)
{
    return result == 0 || (errno == EINTR && getenv("MAY_BE_INTERRUPTED"));
}

static void nap(long microseconds)
{
    EXPECT(has_waited(nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL)));
}

static void start_thread(void *(*work)(void *), intptr_t argument)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, work, (void *)argument) == 0);
}

/* ---- One site leaks, and the other frees through a pointer that was saved long before. */

static void (*volatile saved_free)(void *);
static void *volatile sink;

static NOINLINE void lose_block(void)
{
    sink = memset(malloc(100000), 1, 100000);
}

static NOINLINE void use_block(void)
{
    saved_free(memset(malloc(100000), 1, 100000));
}

static void serve(bool leaks)
{
    for (int turn = 0;; turn++) {
        use_block();
        if (leaks && turn < 6000)
            lose_block();
        nap(10000);
    }
}

static void leak(void)
{
    ready();
    serve(true);
}

static void steady(void)
{
    ready();
    serve(false);
}

/* In a root with no /proc, and none of our files. */
static void jailed(void)
{
    EXPECT(chroot("jail") == 0 && chdir("/") == 0 && setgid(65534) == 0 && setuid(65534) == 0);
    leak();
}

static void strict(void)
{
    int ends[2];
    EXPECT(pipe(ends) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    EXPECT(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(ends[0], ends, 1) == 1);
}

/* Two workers from the start, and one more for each SIGUSR1. All end with their parent. */
static void *end_with_parent(void *pipe_end)
{
    _exit((int)read((int)(intptr_t)pipe_end, &(char){0}, 1));
}

static void prefork(void)
{
    int ends[2];
    sigset_t more;
    sigemptyset(&more);
    sigaddset(&more, SIGUSR1);
    EXPECT(sigprocmask(SIG_BLOCK, &more, NULL) == 0 && pipe(ends) == 0);
    for (int workers = 0; workers < 2 || sigwaitinfo(&more, NULL) == SIGUSR1; workers++) {
        if (fork() == 0) {
            close(ends[1]);
            start_thread(end_with_parent, ends[0]);
            serve(true);
        }
        if (workers == 1)
            ready();
    }
    fail("sigwaitinfo");
}

/* ---- It makes no system call, and keeps known values in its registers. */

enum { REGISTER_BYTES = 2048, SPINS = 1 << 22 };

#if defined(__x86_64__)
#define EACH(numbers, code) ".irp n," numbers "\n" code "\n.endr\n"
#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define HIGH "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define SPIN(load, store) \
    __asm__ volatile(EACH("8,9,10,11,12,13,14,15", "mov 8*\\n-64(%1), %%r\\n") load \
                     "mov 64(%1), %%rax; mov 72(%1), %%rdx; stc\n1: dec %0; jnz 1b\n" \
                     "jnc 2f; mov %%rax, 64(%2); mov %%rdx, 72(%2)\n2:\n" store EACH("8,9,10,11,12,13,14,15", \
                                                                                     "mov %%r\\n, 8*\\n-64(%2)") \
                     : "+c"(spins) \
                     : "S"(in), "D"(out) \
                     : "rax", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "memory", "cc")

/* Gives the number of bytes that went through registers. */
static NOINLINE size_t hold_in_registers(const uint8_t *in, uint8_t *out)
{
    long spins = SPINS;
    if (__builtin_cpu_supports("avx512f")) {
        SPIN(EACH(LOW "," HIGH, "vmovdqu64 80+64*\\n(%1), %%zmm\\n"),
             EACH(LOW "," HIGH, "vmovdqu64 %%zmm\\n, 80+64*\\n(%2)"));
        return 80 + 32 * 64;
    }
    if (__builtin_cpu_supports("avx")) {
        SPIN(EACH(LOW, "vmovdqu 80+32*\\n(%1), %%ymm\\n"), EACH(LOW, "vmovdqu %%ymm\\n, 80+32*\\n(%2)"));
        return 80 + 16 * 32;
    }
    SPIN(EACH(LOW, "movdqu 80+16*\\n(%1), %%xmm\\n"), EACH(LOW, "movdqu %%xmm\\n, 80+16*\\n(%2)"));
    return 80 + 16 * 16;
}
#else
#include <sys/auxv.h>
#define EACH(numbers, code) ".irp n," numbers "\n" code "\n.endr\n"
#define GENERAL "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define VECTORS "0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define SPIN(load, store) \
    __asm__ volatile(".arch_extension sve\n" EACH(GENERAL, "ldr x\\n, [%1, 8*\\n]") "add x16, %1, 128\n" EACH( \
                         VECTORS, load) "1: subs %0, %0, 1; b.ne 1b\n add x16, %2, 128\n" EACH(VECTORS, store) \
                         EACH(GENERAL, "str x\\n, [%2, 8*\\n]") "sub %0, x16, %2" \
                     : "+&r"(spins) \
                     : "r"(in), "r"(out) \
                     : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", \
                       "x15", "x16", "memory", "cc")

static NOINLINE size_t hold_in_registers(const uint8_t *in, uint8_t *out)
{
    long spins = SPINS;
    if (getauxval(AT_HWCAP) & HWCAP_SVE)
        SPIN("ldr z\\n, [x16]; addvl x16, x16, 1", "str z\\n, [x16]; addvl x16, x16, 1");
    else
        SPIN("ldr q\\n, [x16], 16", "str q\\n, [x16], 16");
    return (size_t)spins;
}
#endif

static void registers(void)
{
    static uint8_t in[4 * REGISTER_BYTES], out[sizeof in];
    ready();
    for (uint32_t state = 1;;) {
        for (size_t i = 0; i < sizeof in; i++)
            in[i] = (uint8_t)((state = state * 1664525 + 1013904223) >> 24);
        errno = EDOM;
        size_t size = hold_in_registers(in, out);
        EXPECT(memcmp(in, out, size) == 0 && errno == EDOM);
    }
}

/* ---- It sleeps until SIGUSR1, and then looks at what a careless visitor would change. */

static int count_descriptors(void)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static void state(void)
{
    static char room[1 << 16];
    stack_t alternate = {.ss_sp = room, .ss_size = sizeof room};
    sigset_t mask, wake;
    sigemptyset(&wake);
    sigaddset(&wake, SIGUSR1);
    EXPECT(sigaltstack(&alternate, NULL) == 0 && sigprocmask(SIG_SETMASK, &wake, NULL) == 0);
    for (int descriptors = count_descriptors();; dprintf(STDOUT_FILENO, "intact\n")) {
        EXPECT(!dlopen("no-such-library.so", RTLD_NOW));
        ready();
        int signal;
        do
            errno = EDOM;
        while ((signal = sigwaitinfo(&wake, NULL)) < 0 && has_waited(-1));
        EXPECT(signal == SIGUSR1 && errno == EDOM);
        EXPECT(strstr(dlerror() ?: "", "no-such-library.so"));
        EXPECT(sigaltstack(NULL, &alternate) == 0 && alternate.ss_sp == room && alternate.ss_flags == 0);
        EXPECT(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGHUP));
        EXPECT(count_descriptors() == descriptors && waitpid(-1, NULL, WNOHANG | __WALL) < 0);
    }
}

/* A signal that comes while the thread is borrowed must still end its wait. */
static void do_nothing(__attribute__((unused)) int signal)
{
}

static void wakeful(void)
{
    int events = epoll_create1(0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    ready();
    for (;; dprintf(STDOUT_FILENO, "woken\n"))
        EXPECT(epoll_wait(events, &(struct epoll_event){0}, 1, -1) < 0 && errno == EINTR);
}

/* ---- Its only thread stays at an unsafe place until the file `go` appears. */

static bool has_library(void)
{
    static char maps[1 << 16];
    int file = open("/proc/self/maps", O_RDONLY);
    size_t size = 0;
    for (ssize_t part; (part = read(file, maps + size, sizeof maps - 1 - size)) > 0;)
        size += (size_t)part;
    close(file);
    maps[size] = '\0';
    return strstr(maps, "libheapsip");
}

static void linger(void)
{
    ready();
    while (access("go", F_OK) != 0)
        nap(10000);
    EXPECT(!has_library());
}

static void linger_for_signal(__attribute__((unused)) int signal)
{
    linger();
}

static int linger_for_object(__attribute__((unused)) struct dl_phdr_info *object, __attribute__((unused)) size_t size,
                             __attribute__((unused)) void *context)
{
    linger();
    return 1;
}

static ssize_t linger_for_stream(__attribute__((unused)) void *cookie, __attribute__((unused)) const char *bytes,
                                 size_t size)
{
    static bool has_lingered;
    if (!has_lingered)
        linger();
    has_lingered = true;
    return (ssize_t)size;
}

static void in_handler(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = linger_for_signal}, NULL);
    raise(SIGUSR1);
    serve(true);
}

static void in_loader(void)
{
    dl_iterate_phdr(linger_for_object, NULL);
    serve(true);
}

/* malloc_stats prints while it holds the heap's lock. */
static void in_allocator(void)
{
    extern void malloc_stats(void);
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = linger_for_stream});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
    serve(true);
}

static void in_fork(void)
{
    pthread_atfork(linger, NULL, NULL);
    if (fork() == 0)
        _exit(0);
    serve(true);
}

/* ---- It lives on a fiber's stack in the heap, with other data right below. */

enum { FIBER_BYTES = 4096, FENCE_BYTES = 32768 };
static uint8_t *fence;

static void run_fiber(void)
{
    for (;; poll(NULL, 0, 10))
        for (size_t i = 0; i < FENCE_BYTES; i++)
            if (fence[i] != 0x5a)
                _exit(1);
}

static void fiber(void)
{
    static ucontext_t context;
    fence = memset(malloc(FENCE_BYTES + FIBER_BYTES), 0x5a, FENCE_BYTES);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = fence + FENCE_BYTES, .ss_size = FIBER_BYTES};
    makecontext(&context, run_fiber, 0);
    poll(NULL, 0, 0); /* binding it takes more stack than the fiber has */
    ready();
    setcontext(&context);
}

/* ---- It allocates, forks, starts threads, loads libraries and takes signals, all at once. */

static void churn(unsigned *seed, int turns)
{
    enum { SLOTS = 64 };
    struct {
        uint8_t *bytes;
        size_t size;
    } slots[SLOTS] = {0};
    for (int turn = 0; turn < turns + SLOTS; turn++) {
        int index = turn < turns ? rand_r(seed) % SLOTS : turn - turns, way = rand_r(seed) % 4;
        uint8_t *old = slots[index].bytes;
        size_t size = 1 + (size_t)rand_r(seed) % (rand_r(seed) % 64 ? 256 : 300000);
        EXPECT(!old || (old[0] == index && old[slots[index].size - 1] == index));
        if (way != 0 || turn >= turns)
            saved_free(old);
        if (turn >= turns)
            continue;
        uint8_t *fresh = way == 0   ? realloc(old, size)
                         : way == 1 ? calloc(1, size)
                         : way == 2 ? aligned_alloc(64, size)
                                    : malloc(size);
        EXPECT(fresh && (way != 1 || fresh[size / 2] == 0));
        fresh[0] = fresh[size - 1] = (uint8_t)index;
        slots[index].bytes = fresh;
        slots[index].size = size;
    }
}

static void *churn_briefly(void *seed)
{
    churn(seed, 200);
    return NULL;
}

enum chore { ALLOCATE, MAP, FORK, START_THREAD, LOAD, WAIT, TAKE_SIGNALS, CHORES };

static void fork_once(unsigned *seed)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        churn(seed, 500);
        _exit(0);
    }
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void load_once(void)
{
    void *library = dlopen("libm.so.6", RTLD_NOW);
    EXPECT(library);
    double (*root)(double) = (double (*)(double))dlsym(library, "sqrt");
    EXPECT(root && root(49) == 7 && dlclose(library) == 0);
}

static pthread_t signalled;
static _Atomic unsigned progress;

static void *do_chore(void *chore)
{
    unsigned seed = (unsigned)(intptr_t)chore;
    int events = epoll_create1(0);
    for (pthread_t thread;; nap(2000)) {
        progress |= 1u << (intptr_t)chore;
        switch ((intptr_t)chore) {
        case ALLOCATE:
            churn(&seed, 5000);
            break;
        case MAP:
            sink = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            EXPECT(sink != MAP_FAILED && munmap(sink, 1 << 20) == 0);
            break;
        case FORK:
            fork_once(&seed);
            nap(10000);
            break;
        case START_THREAD:
            EXPECT(pthread_create(&thread, NULL, churn_briefly, &seed) == 0 && pthread_join(thread, NULL) == 0);
            break;
        case LOAD:
            load_once();
            break;
        case WAIT:
            EXPECT(has_waited(epoll_wait(events, &(struct epoll_event){0}, 1, 50)));
            break;
        default:
            for (int i = 0; i < 20; i++)
                EXPECT(pthread_kill(signalled, SIGUSR2) == 0 && sched_yield() == 0);
        }
    }
}

/* Prints a line whenever every thread has made progress, which a deadlock would end. */
static void busy(void)
{
    unsigned seed = 99;
    signalled = pthread_self();
    signal(SIGUSR2, do_nothing);
    for (intptr_t chore = 0; chore < CHORES; chore++)
        start_thread(do_chore, chore);
    ready();
    for (;; usleep(1000)) {
        churn(&seed, 5000);
        if (progress == (1u << CHORES) - 1) {
            progress = 0;
            dprintf(STDOUT_FILENO, "alive\n");
        }
    }
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"leak", leak},           {"steady", steady},   {"prefork", prefork},
                 {"registers", registers}, {"state", state},     {"in_handler", in_handler},
                 {"in_loader", in_loader}, {"in_fork", in_fork}, {"in_allocator", in_allocator},
                 {"fiber", fiber},         {"busy", busy},       {"wakeful", wakeful},
                 {"jailed", jailed},       {"strict", strict}};
    saved_free = free;
    signal(SIGTERM, end);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Yama may allow a user to trace only descendants */
    for (size_t i = 0; count == 2 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(words[1], cases[i].name) == 0)
            cases[i].run();
    return 2;
}
