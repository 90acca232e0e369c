/* Whether the seccomp filters of another process's thread could punish some system calls. */
#ifndef HS_PROC_FILTERS_H
#define HS_PROC_FILTERS_H

#include <stdbool.h>
#include <sys/types.h>

struct hs_named_call {
    int number;
    const char *name;
};

struct hs_call_list {
    const struct hs_named_call *calls;
    size_t count;
    enum { HS_UNTRIED, HS_TRIED_MILD, HS_TRIED_HARSH } under_our_filters;
};

/* True if the thread has no filter, or only that of our own container, under which a child of ours has tried the calls.
 * Needs no stop. */
bool hs_task_is_plainly_free(pid_t task, struct hs_call_list *list);

/* Of a thread that we have stopped. `punished` gets a call that might be, or NULL. False if there is no filter that we
 * may read: the kernel shows them only to root outside any filter. */
bool hs_task_read_filters(pid_t task, const struct hs_call_list *list, const struct hs_named_call **punished);

#endif
