/* Native code that leaks for a script: a Ruby extension, and a library for Python's ctypes.
 * It declares what it needs of Ruby, so that one build loads into every version. */
#include <stdint.h>
#include <stdlib.h>

#define OF_RUBY __attribute__((weak))
OF_RUBY void rb_define_global_function(const char *name, uintptr_t (*function)(uintptr_t), int arguments);
OF_RUBY void *rb_thread_call_without_gvl(void *(*function)(void *), void *data, void *unblock, void *unblock_data);
OF_RUBY uintptr_t rb_yield(uintptr_t value);

static void *volatile last_block;

__attribute__((noinline)) void *extension_leak(void *unused)
{
    (void)unused;
    return last_block = malloc(20 * 1000 * 1000);
}

void *extension_churn(void *unused)
{
    for (int i = 0; i < 200; i++)
        free(malloc(4000));
    return unused;
}

void extension_call_back(void (*function)(void))
{
    function();
}

static uintptr_t leak_locked(uintptr_t self)
{
    extension_leak(NULL);
    return self;
}

static uintptr_t leak_unlocked(uintptr_t self)
{
    rb_thread_call_without_gvl(extension_leak, NULL, NULL, NULL);
    return self;
}

static uintptr_t churn_unlocked(uintptr_t self)
{
    rb_thread_call_without_gvl(extension_churn, NULL, NULL, NULL);
    return self;
}

static uintptr_t call_back(uintptr_t self)
{
    return rb_yield(self);
}

void Init_libscript_extension(void)
{
    rb_define_global_function("leak_locked", leak_locked, 0);
    rb_define_global_function("leak_unlocked", leak_unlocked, 0);
    rb_define_global_function("churn_unlocked", churn_unlocked, 0);
    rb_define_global_function("call_back", call_back, 0);
}
