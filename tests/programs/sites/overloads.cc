// Two overloads that keep 60 MB and 30 MB.
#include <unistd.h>

char *volatile kept;

__attribute__((noinline)) void add(int)
{
    kept = new char[60000000];
}

__attribute__((noinline)) void add(const char *)
{
    kept = new char[30000000];
}

int main()
{
    add(1);
    add("one");
    _exit(0);
}
