/* Preloaded into a program, this keeps it from its constructors and its main until the folder $AWAIT_FILE/go appears.
 * Only the process $AWAIT_PID waits, once it has made $AWAIT_FILE.
 * Unlike a constructor of ours, this is not inside the loader. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef int start_function(void *main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack);
start_function __libc_start_main;

int __libc_start_main(void *main, int count, char **words, void *init, void *fini, void *loader_fini, void *stack)
{
    const char *pid = getenv("AWAIT_PID"), *file = getenv("AWAIT_FILE");
    char go[PATH_MAX];
    if (pid && file && strtol(pid, NULL, 10) == getpid() && mkdir(file, 0700) == 0)
        for (snprintf(go, sizeof go, "%s/go", file); access(go, F_OK) != 0;)
            usleep(2000);
    start_function *next = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");
    errno = 0;
    return next(main, count, words, init, fini, loader_fini, stack);
}
