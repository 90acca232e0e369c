#include "profiler/os/text.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "profiler/os/system.h"

static const char digit_names[] = "0123456789abcdef";

bool hs_join(char *buffer, size_t capacity, const char *const *parts)
{
    size_t length = 0;
    bool whole = true;
    for (; *parts; parts++) {
        size_t size = strnlen(*parts, capacity - 1 - length);
        whole = whole && (*parts)[size] == '\0';
        memcpy(buffer + length, *parts, size);
        length += size;
    }
    buffer[length] = '\0';
    return whole;
}

static struct hs_digits spell(uint64_t value, unsigned base, size_t width)
{
    struct hs_digits result = {{0}};
    size_t length = 0;
    for (uint64_t rest = value; rest || length < width; rest /= base)
        length++;
    for (; length > 0; value /= base)
        result.text[--length] = digit_names[value % base];
    return result;
}

struct hs_digits hs_decimal(uint64_t value)
{
    return spell(value, 10, 1);
}

struct hs_digits hs_hexadecimal(uint64_t value)
{
    return spell(value, 16, 16);
}

bool hs_parse_digits(const char *text, unsigned base, uint64_t *value)
{
    if (!text || !*text)
        return false;
    for (*value = 0; *text; text++) {
        const char *digit = memchr(digit_names, *text, base);
        if (!digit)
            return false;
        *value = *value * base + (uint64_t)(digit - digit_names);
    }
    return true;
}

static uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

char *hs_kept_complaint;

void hs_complain(const char *const *parts)
{
    if (hs_kept_complaint) {
        hs_join(hs_kept_complaint, HS_COMPLAINT_BYTES, parts + 1);
        return;
    }
    char line[HS_COMPLAINT_BYTES];
    hs_join(line, sizeof line, parts);
    size_t length = 0;
    for (; line[length]; length++)
        if ((unsigned char)line[length] < ' ' || line[length] == '\x7f')
            line[length] = '?';
    line[length++] = '\n';

    uint64_t mask = hs_set_signal_mask(SIG_BLOCK, signal_bit(SIGPIPE) | signal_bit(SIGXFSZ));
    long result = HS_SYSTEM_CALL(write, STDERR_FILENO, line, length);
    if (result == -EPIPE || result == -EFBIG) {
        uint64_t raised = signal_bit(result == -EPIPE ? SIGPIPE : SIGXFSZ);
        HS_SYSTEM_CALL(rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    }
    hs_set_signal_mask(SIG_SETMASK, mask);
}
