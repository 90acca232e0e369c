/* Shared by the programs that `heapsip holders` is tried on. */
#ifndef HOLDERS_SUPPORT_H
#define HOLDERS_SUPPORT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { MEGABYTE = 1000000, LINK_BYTES = 1000 };

struct link {
    struct link *next;
    char payload[LINK_BYTES - sizeof(struct link *)];
};

static inline void escape(const void *pointer)
{
    __asm__ volatile("" : : "r"(pointer) : "memory");
}

/* A list whose blocks have exactly that many usable bytes. */
static NOINLINE __attribute__((unused)) struct link *make_list(int megabytes)
{
    struct link *head = NULL;
    for (int i = 0; i < megabytes * (MEGABYTE / LINK_BYTES); i++) {
        struct link *link = (struct link *)malloc(sizeof *link);
        memset(link, 0, sizeof *link);
        link->next = head;
        head = link;
    }
    return head;
}

/* Wipes what earlier calls left on the stack, which later frames would otherwise seem to hold. */
static NOINLINE __attribute__((unused)) void wipe_stack(void)
{
    char below[32768];
    memset(below, 0, sizeof below);
    escape(below);
}

static inline void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

#endif
