/* Built twice for frames.c, with another name and another frame size. */
#include <stdlib.h>
#include <string.h>

#ifndef NAME
#define NAME leaf_of_plugin_one
#define PLUGIN_FRAME 200
#endif

void NAME(void)
{
    char frame[PLUGIN_FRAME];
    memset(frame, 0x5a, sizeof frame);
    if (!malloc(1000))
        abort();
}
