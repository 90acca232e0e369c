/* Keeps a static glibc from loading anything of the system that it runs on, whose modules and locales belong to another
 * libc. scripts/link-static sends every call of NAME to __wrap_NAME. */
#include <glib.h>
#include <langinfo.h>
#include <locale.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names

/* libdw asks for libdebuginfod, and does without. */
void *__wrap_dlopen(G_GNUC_UNUSED const char *name, G_GNUC_UNUSED int mode)
{
    return NULL;
}

/* glibc asks for the modules of NSS and iconv, and does without. The services `files` and `dns` are built in. */
void *__wrap___libc_dlopen_mode(G_GNUC_UNUSED const char *name, G_GNUC_UNUSED int mode)
{
    return NULL;
}

/* The locale stays "C". */
char *__wrap_setlocale(G_GNUC_UNUSED int category, const char *name)
{
    return name ? NULL : "C";
}

char *__real_nl_langinfo(nl_item item);

/* All that we want of the locale C.UTF-8 is that GLib takes arguments and messages for UTF-8. */
char *__wrap_nl_langinfo(nl_item item)
{
    return item == CODESET ? "UTF-8" : __real_nl_langinfo(item);
}

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
