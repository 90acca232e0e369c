/* A daemon for systemd: `service simple|forking|notify|oneshot`. It holds 10 MB, and prints a line when it is ready and
 * for each SIGHUP. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void *volatile held;

static __attribute__((noinline)) void hold(void)
{
    held = malloc(10000000);
}

static void notify(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("NOTIFY_SOCKET"));
    sendto(socket(AF_UNIX, SOCK_DGRAM, 0), "READY=1", 7, 0, (struct sockaddr *)&address, sizeof address);
}

int main(int count, char **words)
{
    sigset_t hang_up;
    sigemptyset(&hang_up);
    sigaddset(&hang_up, SIGHUP);
    sigprocmask(SIG_BLOCK, &hang_up, NULL);
    if (count != 2 || (strcmp(words[1], "forking") == 0 && daemon(0, 1) != 0))
        return 2;
    hold();
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    if (strcmp(words[1], "notify") == 0)
        notify();
    while (strcmp(words[1], "oneshot") != 0)
        if (sigwaitinfo(&hang_up, NULL) == SIGHUP)
            dprintf(STDOUT_FILENO, "reloaded %d\n", getpid());
    return 0;
}
