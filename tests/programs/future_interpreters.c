/* Exports what a Ruby, a Python and an Erlang of versions that do not exist would, and leaks. */
#include <stdlib.h>

const int ruby_api_version[] = {9, 9, 0};
const char ruby_version[] = "9.9.0";
void *rb_cRactor = &rb_cRactor, *PyCode_Type[64];

#define NOT_TO_BE_CALLED(name) \
    void name(void) \
    { \
        abort(); \
    }

NOT_TO_BE_CALLED(ruby_init)
NOT_TO_BE_CALLED(ruby_vm_destruct)
NOT_TO_BE_CALLED(ruby_native_thread_p)
NOT_TO_BE_CALLED(rb_during_gc)
NOT_TO_BE_CALLED(rb_thread_current)
NOT_TO_BE_CALLED(enif_alloc_binary)
NOT_TO_BE_CALLED(Py_IsInitialized)
NOT_TO_BE_CALLED(PyGILState_GetThisThreadState)

const char *Py_GetVersion(void)
{
    return getenv("PRETENDED_PYTHON");
}

int main(void)
{
    static void *volatile block;
    block = malloc(20 * 1000 * 1000);
    return block == NULL;
}
