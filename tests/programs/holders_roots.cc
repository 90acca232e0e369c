// Keeps a different number of megabytes alive in each way that a program can. Argument: the plugin, if any.
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include <map>
#include <memory>

#include "tests/programs/holders_support.h"

namespace app
{
struct Widget {
    virtual ~Widget() = default;
    char payload[992] = {};
};
std::map<int, std::unique_ptr<Widget>> widgets;
thread_local void *scratch;
} // namespace app

struct LastWord {
    char payload[16];
    void *list;
};

void *g_plain, *g_left, *g_right, *g_interior, *g_ring, *g_mapped, *g_aligned, *g_untouched, *g_to_last_word;
LastWord *g_last_word;
static pthread_barrier_t built;
static pthread_key_t key, deleted_key;

static NOINLINE struct link *make_ring(int megabytes)
{
    struct link *head = make_list(megabytes), *last = head;
    while (last->next)
        last = last->next;
    return last->next = head;
}

static void drop_session(void *)
{
}

static NOINLINE void wait_forever()
{
    pthread_barrier_wait(&built);
    for (;;)
        pause();
}

static NOINLINE void keep_thread_locals()
{
    app::scratch = make_list(2);
    pthread_setspecific(key, make_list(3));
}

static void *with_thread_locals(void *)
{
    keep_thread_locals();
    wipe_stack();
    wait_forever();
    return nullptr;
}

static void *hold_on_stack(void *)
{
    pthread_setname_np(pthread_self(), "stacker");
    struct link *volatile list = make_list(7);
    wipe_stack();
    wait_forever();
    return list;
}

// The list is in a register and nowhere else, while the thread runs.
static void *hold_in_register(void *)
{
    pthread_setname_np(pthread_self(), "spinner");
    setpriority(PRIO_PROCESS, (id_t)gettid(), 19);
    struct link *list = make_list(8);
    wipe_stack();
    pthread_barrier_wait(&built);
    for (;;)
        __asm__ volatile("" : "+r"(list));
    return nullptr;
}

static NOINLINE void lose_deep_in_stack(int megabytes)
{
    void *frame[8192] = {make_list(megabytes)};
    escape(frame);
}

static void *lose_and_end(void *)
{
    struct link *volatile list = make_list(20);
    escape(list);
    return nullptr;
}

static void run_coroutine()
{
    struct link *volatile list = make_list(17);
    wipe_stack();
    wait_forever();
    escape(list);
}

static void *hold_in_coroutine(void *)
{
    pthread_setname_np(pthread_self(), "coroutine");
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {calloc(1, 65536), 0, 65536};
    makecontext(&context, run_coroutine, 0);
    setcontext(&context);
    return nullptr;
}

static NOINLINE void keep_in_globals()
{
    g_plain = make_list(1);
    g_left = g_right = make_list(5);
    g_interior = make_list(9)->payload + 333;
    g_ring = make_ring(10);
    g_last_word = new LastWord{{}, make_list(11)};
    g_to_last_word = &(new LastWord{{}, make_list(18)})->list;
    for (int i = 0; i < 12000; i++)
        app::widgets[i] = std::make_unique<app::Widget>();

    void **mapped = (void **)(g_mapped = calloc(14, sizeof(void *)));
    for (int i = 0; i < 14; i++)
        mapped[i] = memset(malloc(MEGABYTE), 1, MEGABYTE);
    g_aligned = realloc(memalign(1 << 16, MEGABYTE), (size_t)15 * MEGABYTE);
    g_untouched = malloc((size_t)500 * MEGABYTE);

    void **page = (void **)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page[100] = make_list(16);
    mprotect(page, 4096, PROT_READ);
}

// 20 MB more are lost by a thread that ends.
static NOINLINE void lose()
{
    escape(make_ring(4));
    lose_deep_in_stack(6);
    pthread_setspecific(deleted_key, make_list(1));
    pthread_key_delete(deleted_key);
    void **freed = (void **)calloc(1, 900);
    freed[50] = make_list(2);
    escape(freed);
    free(freed);
}

static NOINLINE void keep_in_plugin(const char *path)
{
    auto keep = (void (*)(void *, void *))dlsym(dlopen(path, RTLD_NOW), "plugin_keep");
    keep(make_list(19), make_list(21));
}

int main(int count, char **arguments)
{
    mallopt(M_MMAP_THRESHOLD, 1 << 18);
    pthread_key_create(&key, drop_session);
    pthread_key_create(&deleted_key, nullptr);
    void *(*const bodies[])(void *) = {with_thread_locals, with_thread_locals, hold_on_stack, hold_in_register,
                                       hold_in_coroutine};
    pthread_barrier_init(&built, nullptr, sizeof bodies / sizeof *bodies + 1);
    pthread_t thread;
    for (auto body : bodies)
        pthread_create(&thread, nullptr, body, nullptr);
    pthread_barrier_wait(&built);
    pthread_create(&thread, nullptr, lose_and_end, nullptr);
    pthread_join(thread, nullptr);
    keep_in_globals();
    if (count > 1)
        keep_in_plugin(arguments[1]);
    lose();
    wipe_stack();
    say_ready();
    pause();
}
