#include "exporter/holders/types/catalogue.h"

#include <dwarf.h>

#include "exporter/base/text.h"

/* A damaged file may nest without end. */
enum { MAX_NESTING = 64 };

struct hs_catalogue {
    GHashTable *variables[2]; /* place -> Dwarf_Die; the second has the thread-locals */
    GHashTable *structures;   /* name -> Dwarf_Die, or NULL if ambiguous */
};

static bool is_structure(int tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool place_of(Dwarf_Attribute *location, Dwarf_Op *operation, Dwarf_Addr *place)
{
    Dwarf_Attribute listed;
    switch (operation->atom) {
    case DW_OP_addr:
    case DW_OP_const4u:
    case DW_OP_const8u:
        *place = operation->number;
        return true;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return dwarf_getlocation_attr(location, operation, &listed) == 0 && dwarf_formaddr(&listed, place) == 0;
    case DW_OP_constx:
    case DW_OP_GNU_const_index:
        return dwarf_getlocation_attr(location, operation, &listed) == 0 && dwarf_formudata(&listed, place) == 0;
    default:
        return false;
    }
}

static void add_variable(struct hs_catalogue *catalogue, Dwarf_Die *entry)
{
    Dwarf_Attribute location;
    Dwarf_Block block;
    Dwarf_Op *operations;
    Dwarf_Addr place;
    size_t count;
    /* libdw keeps each expression that it has decoded, so those of local variables are passed over by their start. */
    if (!dwarf_attr(entry, DW_AT_location, &location) || dwarf_formblock(&location, &block) != 0 || block.length == 0 ||
        block.data[0] == DW_OP_fbreg || (block.data[0] >= DW_OP_lit0 && block.data[0] <= DW_OP_breg31) ||
        dwarf_getlocation(&location, &operations, &count) != 0 || count == 0 ||
        !place_of(&location, operations, &place))
        return;
    bool is_thread_local = count == 2 && (operations[1].atom == DW_OP_form_tls_address ||
                                          operations[1].atom == DW_OP_GNU_push_tls_address);
    if (count == 1 || is_thread_local)
        g_hash_table_insert(catalogue->variables[is_thread_local], GSIZE_TO_POINTER(place),
                            g_memdup2(entry, sizeof *entry));
}

static void add_structure(struct hs_catalogue *catalogue, Dwarf_Die *entry, const char *name)
{
    void *known;
    if (!g_hash_table_lookup_extended(catalogue->structures, name, NULL, &known))
        g_hash_table_insert(catalogue->structures, g_strdup(name), g_memdup2(entry, sizeof *entry));
    else if (known && dwarf_bytesize(known) != dwarf_bytesize(entry))
        g_hash_table_insert(catalogue->structures, g_strdup(name), NULL);
}

static const char *scope_name(Dwarf_Die *entry)
{
    return dwarf_diename(entry) ?: dwarf_tag(entry) == DW_TAG_namespace ? "(anonymous namespace)" : NULL;
}

/* `scope` is the name of `parent` and "::", or empty. */
static void add_children(struct hs_catalogue *catalogue, Dwarf_Die *parent, GString *scope, int nesting)
{
    Dwarf_Die child;
    if (nesting == MAX_NESTING || dwarf_child(parent, &child) != 0)
        return;
    size_t length = scope->len;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable) {
            add_variable(catalogue, &child);
        } else if (tag == DW_TAG_lexical_block ||
                   (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration))) {
            add_children(catalogue, &child, scope, nesting + 1);
        } else if ((tag == DW_TAG_namespace || is_structure(tag)) && scope_name(&child)) {
            g_string_append(scope, scope_name(&child));
            if (is_structure(tag) && !dwarf_hasattr(&child, DW_AT_declaration))
                add_structure(catalogue, &child, scope->str);
            add_children(catalogue, &child, g_string_append(scope, "::"), nesting + 1);
            g_string_truncate(scope, length);
        }
    } while (dwarf_siblingof(&child, &child) == 0);
}

struct hs_catalogue *hs_catalogue_new(const GArray *units)
{
    struct hs_catalogue *catalogue = g_new(struct hs_catalogue, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(catalogue->variables); i++)
        catalogue->variables[i] = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    catalogue->structures = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) scope = g_string_new(NULL);
    for (guint i = 0; i < units->len; i++) {
        add_children(catalogue, &g_array_index(units, Dwarf_Die, i), scope, 0);
        hs_progress("Reading types", i + 1, units->len);
    }
    return catalogue;
}

void hs_catalogue_free(struct hs_catalogue *catalogue)
{
    for (size_t i = 0; i < G_N_ELEMENTS(catalogue->variables); i++)
        g_hash_table_unref(catalogue->variables[i]);
    g_hash_table_unref(catalogue->structures);
    g_free(catalogue);
}

static bool give(const Dwarf_Die *found, Dwarf_Die *entry)
{
    if (found)
        *entry = *found;
    return found;
}

bool hs_catalogue_variable(const struct hs_catalogue *catalogue, uint64_t place, bool is_thread_local, Dwarf_Die *entry)
{
    return give(g_hash_table_lookup(catalogue->variables[is_thread_local], GSIZE_TO_POINTER(place)), entry);
}

bool hs_catalogue_structure(const struct hs_catalogue *catalogue, const char *name, Dwarf_Die *entry)
{
    return give(g_hash_table_lookup(catalogue->structures, name), entry);
}

/* An entry does not know its parent. That is the last entry before it on each level from the top. */
char *hs_entry_full_name(Dwarf_Die *entry)
{
    Dwarf_Die scope, child;
    if (!dwarf_diename(entry) || !dwarf_diecu(entry, &scope, NULL, NULL))
        return NULL;
    GString *name = g_string_new(NULL);
    for (int nesting = 0; nesting < MAX_NESTING && dwarf_child(&scope, &child) == 0; nesting++) {
        do
            scope = child;
        while (dwarf_siblingof(&child, &child) == 0 && child.addr <= entry->addr);
        if (scope.addr >= entry->addr)
            break;
        if ((dwarf_tag(&scope) == DW_TAG_namespace || is_structure(dwarf_tag(&scope))) && scope_name(&scope))
            g_string_append_printf(name, "%s::", scope_name(&scope));
    }
    return g_string_free(g_string_append(name, dwarf_diename(entry)), false);
}
