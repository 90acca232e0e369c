// Every leaked buffer has the same allocation stack, so a stack profile cannot
// say why it is still there. Of the leaked bytes:
//   70% hang off the small nodes of the global g_sessions
//   20% are in a std::list inside an Uploader known only to one thread's stack
//   10% are unreachable
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <string>
#include <thread>
#include <unordered_map>

#include "pace.h"

constexpr int kBuffers = 10000;
constexpr size_t kBufferSize = 16000;

struct Session {
    long last_seen;
    char *buffer;
};

// A union member is never destroyed, so the map is still intact during exit.
union Sessions {
    std::unordered_map<int, Session> map;
    Sessions() : map()
    {
    }
    ~Sessions()
    {
    }
} g_sessions;

struct Uploader {
    std::list<char *> pending;
};

NOINLINE char *make_buffer()
{
    char *buffer = new char[kBufferSize];
    std::memset(buffer, 'b', kBufferSize);
    return buffer;
}

NOINLINE void format_reply()
{
    std::string reply(5 * kBufferSize, 'r');
    escape(reply.data());
}

// Pointers travel through a pipe so that no shared variable ever holds them.
NOINLINE void upload_loop(int inbox, int receipts)
{
    pthread_setname_np(pthread_self(), "uploader");
    Uploader *volatile uploader = new Uploader;
    char *buffer;
    while (read(inbox, &buffer, sizeof buffer) == sizeof buffer) {
        uploader->pending.push_back(buffer);
        if (write(receipts, "", 1) != 1)
            break;
    }
    std::abort(); // the thread is meant to stay blocked in read until exit
}

int main()
{
    int inbox[2], receipts[2];
    if (pipe(inbox) != 0 || pipe(receipts) != 0)
        return 1;
    std::thread(upload_loop, inbox[0], receipts[1]).detach();

    size_t global = 0, stack = 0, unreachable = 0;
    double start = now();
    for (int i = 0; i < kBuffers; i++) {
        char *buffer = make_buffer();
        if (i % 10 < 7) {
            g_sessions.map[i] = Session{i, buffer};
            global += kBufferSize;
        } else if (i % 10 < 9) {
            char receipt;
            if (write(inbox[1], &buffer, sizeof buffer) != sizeof buffer || read(receipts[0], &receipt, 1) != 1)
                return 1;
            stack += kBufferSize;
        } else {
            escape(buffer);
            unreachable += kBufferSize;
        }
        format_reply();
        if (i % 20 == 19)
            pace(start, i + 1, kBuffers);
    }
    std::printf("held_by_g_sessions=%zu held_by_thread_stack=%zu unreachable=%zu\n", global, stack, unreachable);
    report(global + stack + unreachable, "make_buffer");
}
