/* What a libstdc++ that was built for glibc needs to load on musl. It takes the name of glibc's loader. */
#include <pthread.h>
#include <time.h>

unsigned __cpu_model[4];

void __cpu_indicator_init(void)
{
}

/* libstdc++ takes this as the sign that there are threads. */
int __pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
    return pthread_key_create(key, destructor);
}

size_t __strftime_l(char *text, size_t size, const char *format, const struct tm *time, locale_t locale)
{
    return strftime_l(text, size, format, time, locale);
}
