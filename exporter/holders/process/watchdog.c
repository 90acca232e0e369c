#include "exporter/holders/process/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

#include "exporter/arch/cpu.h"
#include "exporter/base/error.h"

enum { MICROSECONDS_BETWEEN_LOOKS = 1000 };

static _Atomic uint64_t ceiling;

uint64_t hs_own_memory(void)
{
    enum { SIZE, RESIDENT, SHARED, FIELDS };
    char text[128];
    int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t length = read(file, text, sizeof text);
    close(file);
    uint64_t pages[FIELDS] = {0};
    for (ssize_t i = 0, field = 0; i < length && field < FIELDS; i++) {
        if (text[i] == ' ')
            field++;
        else
            pages[field] = pages[field] * 10 + (uint64_t)(text[i] - '0');
    }
    return (pages[RESIDENT] - MIN(pages[RESIDENT], pages[SHARED])) * HS_PAGE;
}

static void look(G_GNUC_UNUSED int number)
{
    static const char line[] = "heapsip: the scan was given up: it needs more memory than --room, the cgroup's limit "
                               "or free memory allows\n";
    int saved = errno;
    if (hs_own_memory() > ceiling) {
        G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, line, sizeof line - 1);
        _exit(HS_ERROR_FAILED);
    }
    errno = saved;
}

void hs_watchdog_set(uint64_t bytes)
{
    ceiling = bytes;
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = look, .sa_flags = SA_RESTART}, NULL);
    sigset_t tick;
    sigemptyset(&tick);
    sigaddset(&tick, SIGPROF);
    sigprocmask(SIG_UNBLOCK, &tick, NULL);
    struct timeval step = {.tv_usec = MICROSECONDS_BETWEEN_LOOKS};
    setitimer(ITIMER_PROF, &(struct itimerval){step, step}, NULL);
}

void hs_watchdog_stop(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
}
