/* Uses all of a release's heapsip.h, and gives profiles of every reason and view: it leaks, spikes, maps memory and is
 * refused a block. Then it says "ready", and waits to be killed. */
#include <heapsip.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 100, SESSION_BYTES = 400000, TICKET_BYTES = 60000, SPIKE_BYTES = 64 << 20, MAPPED_BYTES = 8 << 20 };

static void *volatile sink;
static void *sessions[ROUNDS];
static char tickets[ROUNDS];
static volatile size_t too_much = (size_t)1 << 50;

static __attribute__((noinline)) void open_session(int round)
{
    sessions[round] = sink = memset(malloc(SESSION_BYTES), 1, SESSION_BYTES);
}

static __attribute__((noinline)) void spike(void)
{
    sink = memset(malloc(SPIKE_BYTES), 1, SPIKE_BYTES);
    free(sink);
}

int main(void)
{
    int pool = heapsip_heap("tickets");
    for (int round = 0; round < ROUNDS; round++)
        heapsip_allocated(pool, &tickets[round], TICKET_BYTES);
    heapsip_freed(pool, &tickets[0]);
    sink = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    spike();
    heapsip_label("tenant-7");
    for (int round = 0; round < ROUNDS; round++) {
        open_session(round);
        usleep(60000);
    }
    heapsip_label(NULL);
    sink = malloc(too_much);
    heapsip_request_profile();
    puts("ready");
    fflush(stdout);
    for (;;)
        pause();
}
