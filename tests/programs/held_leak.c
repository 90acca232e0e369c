/* held_leak kept|lost [WORKERS]: leaks 100 kB each 10 ms, into a list or into nothing, until it is killed.
 * The list starts with 40 MB, and the file `ready` appears once it has them. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct entry {
    struct entry *next;
    char text[19992];
};

struct entry *g_journal;

static __attribute__((noinline)) struct entry *fill(struct entry *entry, struct entry *next)
{
    memset(entry, 0, sizeof *entry);
    strcpy(entry->text, "a customer's secret");
    entry->next = next;
    return entry;
}

static __attribute__((noinline)) void load_history(void)
{
    for (int i = 0; i < 2000; i++)
        g_journal = fill(malloc(sizeof *g_journal), g_journal);
}

static __attribute__((noinline)) void note_request(bool keep)
{
    struct entry *entry = fill(malloc(sizeof *entry), keep ? g_journal : NULL);
    if (keep)
        g_journal = entry;
} /* NOLINT(clang-analyzer-unix.Malloc): that is the leak */

int main(int count, char **arguments)
{
    load_history();
    for (long workers = count > 2 ? strtol(arguments[2], NULL, 10) : 1; workers > 1 && fork() != 0; workers--)
        continue;
    close(creat("ready", 0600));
    for (int tick = 0; tick < 10000; tick++) {
        for (int i = 0; i < 5; i++)
            note_request(strcmp(arguments[1], "kept") == 0);
        usleep(10000);
    }
    return 0;
}
