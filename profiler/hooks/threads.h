/* The hooks on pthread_create and its kin, which put the stacks of threads in the mmap view. */
#ifndef HS_HOOKS_THREADS_H
#define HS_HOOKS_THREADS_H

/* The label of those records, by which readers tell them from direct mappings. */
#define HS_THREAD_STACK_LABEL "thread stack"

#endif
