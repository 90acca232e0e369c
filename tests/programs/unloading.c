/* unloading PLUGIN FUNCTION: generated code keeps a megabyte where dlclose has unmapped a plugin that it still lists.
 * Another thread can do that by chance. Here a filter turns the loader's munmap into a signal, whose handler does it.
 */
#include <assert.h>
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A function with a frame pointer, which calls its second argument. */
#ifdef __x86_64__
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif

static char *place;
static void *volatile kept;

static void take_its_place(int signal)
{
    size_t page = (size_t)getpagesize();
    assert(signal == SIGSYS);
    assert(mmap(place, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == place);
    assert(mprotect(place + page, page, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    void *(*call)(size_t, void *(*)(size_t)) = memcpy(place + page, code, sizeof code);
    __builtin___clear_cache(place + page, place + 2 * page);
    kept = call(1000000, malloc);
}

int main(int count, char **arguments)
{
    Dl_info found;
    void *plugin = count > 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    assert(plugin && dladdr(dlsym(plugin, arguments[2]), &found));
    place = found.dli_fbase;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_munmap, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(uintptr_t)place, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    assert(sigaction(SIGSYS, &(struct sigaction){.sa_handler = take_its_place}, NULL) == 0);
    assert(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
    assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof rules / sizeof *rules, rules}) == 0);
    dlclose(plugin);
    return !kept;
}
