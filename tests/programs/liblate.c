/* Preload this to run a program under a late copy of the library, which has been attached and detached once before. */
#include "tests/programs/late.h"

__attribute__((constructor)) static void attach(void)
{
    late_attach(false);
    free(strdup("for the first recording"));
    late_detach();
    late_attach(true);
}
