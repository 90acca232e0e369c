#include "exporter/profile/unnamed.h"

#include <inttypes.h>
#include <string.h>

char *hs_unnamed_name(const char *path, uint64_t offset)
{
    g_autofree char *module = *path ? g_path_get_basename(path) : NULL;
    return g_strdup_printf("%s%s0x%" PRIx64, module ? module : "", module ? "+" : "", offset);
}

bool hs_is_unnamed(const char *name)
{
    const char *plus = strrchr(name, '+'), *number = plus ? plus + 1 : name;
    return g_str_has_prefix(number, "0x") && number[2] && !number[2 + strspn(number + 2, "0123456789abcdef")];
}

const char *hs_unnamed_shape(const struct hs_function *function)
{
    const char *mark = strstr(function->system_name, HS_SHAPE_MARK);
    return mark ? mark + strlen(HS_SHAPE_MARK) : "";
}

bool hs_is_dwarf_unread(const struct hs_profile *profile, const char *build_id)
{
    for (const struct hs_fact *fact = profile->facts; fact < profile->facts + profile->fact_count; fact++)
        if (strcmp(fact->key, HS_DWARF_UNREAD) == 0 && strcmp(fact->value, build_id) == 0)
            return true;
    return false;
}

enum hs_detail hs_location_detail(const struct hs_profile *profile, const struct hs_location *location)
{
    const struct hs_function *function = &profile->functions[location->lines[location->line_count - 1].function];
    if (hs_is_unnamed(function->name))
        return *hs_unnamed_shape(function) ? HS_DETAIL_FUNCTION_START : HS_DETAIL_ADDRESS;
    return *function->file ? HS_DETAIL_LINE : HS_DETAIL_NAME;
}

enum hs_detail *hs_mapping_details(const struct hs_profile *profile)
{
    g_autoptr(GHashTable) unread = g_hash_table_new(NULL, NULL);
    for (const struct hs_fact *fact = profile->facts; fact < profile->facts + profile->fact_count; fact++)
        if (strcmp(fact->key, HS_DWARF_UNREAD) == 0)
            g_hash_table_add(unread, (gpointer)fact->value);
    g_autofree unsigned *seen = g_new0(unsigned, profile->mapping_count + 1); /* a bit for each detail */
    for (uint32_t i = 0; i < profile->location_count; i++)
        if (profile->locations[i].mapping != HS_NONE)
            seen[profile->locations[i].mapping] |= 1u << hs_location_detail(profile, &profile->locations[i]);
    enum hs_detail *details = g_new(enum hs_detail, profile->mapping_count + 1);
    for (uint32_t i = 0; i < profile->mapping_count; i++) {
        if (seen[i] & 1u << HS_DETAIL_LINE && !g_hash_table_contains(unread, profile->mappings[i].build_id))
            seen[i] &= ~(1u << HS_DETAIL_NAME);
        details[i] = seen[i] ? (enum hs_detail)__builtin_ctz(seen[i]) : HS_DETAIL_LINE;
    }
    return details;
}
