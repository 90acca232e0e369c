#include "exporter/store/names.h"

#include <stdio.h>

#define SUFFIX ".pb.gz"

struct hs_short_text hs_profile_file_name(uint32_t sequence, enum hs_reason reason)
{
    struct hs_short_text name;
    snprintf(name.text, sizeof name.text, "%08u.%s" SUFFIX, sequence, hs_reason_name(reason));
    return name;
}

bool hs_parse_profile_file_name(const char *name, uint64_t *sequence, enum hs_reason *reason)
{
    char *rest, word[16];
    int end = 0;
    *sequence = g_ascii_strtoull(name, &rest, 10);
    if (!g_ascii_isdigit(*name) || sscanf(rest, ".%15[a-z-]" SUFFIX "%n", word, &end) != 1 || !end || rest[end])
        return false;
    *reason = hs_reason_named(word);
    return true;
}

bool hs_is_process_folder_name(const char *name)
{
    int length = 0;
    sscanf(name, "%*[A-Za-z0-9_-].%*8[0-9]T%*6[0-9]Z.%*[0-9].%*16[0-9a-f]%n", &length);
    return length > 0 && name[length] == '\0';
}

enum hs_reason hs_profile_path_reason(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    uint64_t sequence;
    enum hs_reason reason;
    return hs_parse_profile_file_name(name, &sequence, &reason) ? reason : HS_REASON_UNKNOWN;
}

enum hs_view hs_profile_path_view(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    return g_str_has_suffix(folder, "/" HS_MAPPINGS_FOLDER) ? HS_VIEW_MAPPINGS : HS_VIEW_HEAPS;
}
