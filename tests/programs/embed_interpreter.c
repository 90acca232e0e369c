/* embed_interpreter LIBRARY ARGUMENT...: opens Ruby or Python late, as a server does, and runs it. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments)
{
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    if (!library) {
        puts(dlerror());
        return 1;
    }
    int (*python)(int, char **) = dlsym(library, "Py_BytesMain");
    if (python)
        return python(count - 1, arguments + 1);
    void (*init_stack)(void *) = dlsym(library, "ruby_init_stack");
    void (*init)(void) = dlsym(library, "ruby_init");
    void *(*options)(int, char **) = dlsym(library, "ruby_options");
    int (*run)(void *) = dlsym(library, "ruby_run_node");
    init_stack(&library);
    init();
    return run(options(count - 1, arguments + 1));
}
