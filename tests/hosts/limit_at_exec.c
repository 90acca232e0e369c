/* Starts itself again under limits that are then in force from the first instruction: a filter that refuses one call,
 * a tight resource limit, closed standard descriptors, no working folder. Each image allocates, and so does its child.
 */
#include "filter.h"

static const unsigned refused[] = {SYS_madvise,  SYS_mremap,    SYS_flock,      SYS_ftruncate,
                                   SYS_renameat, SYS_getrandom, SYS_readlinkat, SYS_getcwd,
                                   SYS_geteuid,  SYS_prlimit64, SYS_fchmod,     SYS_futex,
                                   SYS_getppid,  SYS_unlinkat,  SYS_prctl,      SYS_clock_gettime};
static const struct {
    int resource;
    rlim_t value;
} limits[] = {{RLIMIT_AS, 16 * MIB},    {RLIMIT_DATA, 8 * MIB}, {RLIMIT_STACK, 64 * KIB}, {RLIMIT_FSIZE, 0},
              {RLIMIT_FSIZE, 70 * KIB}, {RLIMIT_NOFILE, 4},     {RLIMIT_NOFILE, 5}};

static void lose_surroundings(void)
{
    CHECK(mkdir("gone", 0700) == 0 && chdir("gone") == 0 && rmdir("../gone") == 0, "cannot lose the working folder");
    umask(0777);
    for (int descriptor = 0; descriptor < 3; descriptor++)
        close(descriptor);
}

static int image(int lowest_free_descriptor)
{
    churn_bytes(4 * MIB);
    pid_t child = must_fork();
    churn_bytes(4 * MIB);
    CHECK(open("/dev/null", O_RDONLY) == lowest_free_descriptor, "a descriptor was taken");
    if (child != 0)
        EXPECT_EXIT(child, 0);
    return 0;
}

int main(int count, char **arguments)
{
    if (count > 1)
        return image(arguments[1][0] - '0');
    churn();
    const char *self = own_path();
    for (size_t i = 0, last = COUNT(refused) + COUNT(limits); i <= last; i++) {
        pid_t child = must_fork();
        if (child == 0) {
            if (i < COUNT(refused))
                filter_call(refused[i], SECCOMP_RET_ERRNO | EPERM);
            else if (i < last)
                set_limit(limits[i - COUNT(refused)].resource, limits[i - COUNT(refused)].value);
            else
                lose_surroundings();
            _exit(execl(self, self, i == last ? "0" : "3", NULL));
        }
        int status = wait_status(child);
        CHECK(status == 0, "case %zu ended with status %#x", i, status);
    }
    return passed();
}
