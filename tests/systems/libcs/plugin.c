/* Built under several names, which FUNCTION gives. The size of its frame differs with the name. */
#include <pthread.h>
#include <stdlib.h>

void *FUNCTION(size_t size)
{
    volatile char frame[sizeof __func__ * 64];
    frame[0] = 0;
    char *block = malloc(size);
    return block + frame[0];
}

int run_in_thread(void *(*routine)(void *))
{
    pthread_t thread;
    return pthread_create(&thread, NULL, routine, NULL) || pthread_join(thread, NULL);
}
