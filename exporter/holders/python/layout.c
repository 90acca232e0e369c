#include "exporter/holders/python/layout.h"

/* clang-format off */
static const struct hs_python_layout layouts[] = {
    {8,  {864, 872}, {16, 32, 48, 72}, {64, 112, 72, 32}, {24, -1}, {360, 32, 0, 0, 0, 24, 0},    {16, 0}, 24, 48, 72, 0, 2},
    {9,  {856, 864}, {16, 32, 48, 72}, {64, 112, 72, 32}, {24, -1}, {360, 32, 0, 0, 0, 24, 0},    {16, 0}, 24, 48, 72, 0, 2},
    {10, {864, 872}, {48, 56, 72, 88}, {64, 112, 72, 32}, {24, -1}, {352, 32, 0, 0, 0, 24, 0},    {16, 0}, 24, 48, 72, 0, 2},
    {11, {864, 872}, {48, 56, 72, 88}, {32, 128, 96, 68}, {56, 8},  {72, 32, 0, 24, 40, 48, 69},  {80, 4}, 24, 48, 72, 0, 2},
    {12, {872, 880}, {48, 56, 72, 88}, {32, 128, 96, 64}, {56, 0},  {72, 0, 16, 40, 48, 8, 70},   {72, 4}, 24, 40, 56, 0, 2},
    {13, {872, 880}, {48, 56, 72, 88}, {32, 128, 96, 64}, {72, -1}, {72, 0, 16, 40, 48, 8, 70},   {72, 4}, 24, 40, 56, 0, 2},
    {14, {872, 880}, {48, 56, 72, 88}, {32, 128, 96, 64}, {72, -1}, {80, 0, 16, 40, 48, 8, 74},   {72, 4}, 32, 40, 56, 0, 2},
    {15, {880, 888}, {48, 56, 72, 88}, {32, 128, 96, 64}, {72, -1}, {80, 0, 16, 40, 48, 8, 74},   {72, 5}, 32, 40, 56, 0, 2},
    {13, {872, 880}, {48, 56, 72, 88}, {32, 128, 96, 64}, {72, -1}, {72, 0, 16, 40, 48, 8, 70},   {72, 4}, 24, 40, 56, 16, 2},
    {14, {872, 880}, {48, 56, 72, 88}, {32, 128, 96, 64}, {72, -1}, {80, 0, 16, 40, 48, 8, 78},   {72, 4}, 32, 40, 56, 16, 8},
};
/* clang-format on */

enum { FREE_THREADED_HEADER = 16, MOST_MEMBERS = 4096 };

bool hs_python_member(struct hs_script_reader *reader, uint64_t members, unsigned index,
                      struct hs_python_member *member)
{
    enum { BYTES = 40, KIND = 8, OFFSET = 16, OBJECT = 6, OBJECT_OR_UNSET = 16 };
    uint64_t address = members + (uint64_t)index * BYTES;
    uint32_t kind = hs_reader_number(reader, address + KIND, 4);
    *member = (struct hs_python_member){hs_reader_word(reader, address), hs_reader_word(reader, address + OFFSET),
                                        kind == OBJECT || kind == OBJECT_OR_UNSET};
    return members && member->name && index < MOST_MEMBERS;
}

static uint64_t type_field(struct hs_script_reader *reader, struct hs_loaded *image, const char *type, unsigned offset)
{
    uint64_t address = hs_reader_variable(reader, image, type).start;
    return address ? hs_reader_word(reader, address + offset) : 0;
}

static bool has_member(struct hs_script_reader *reader, uint64_t members, const char *name, uint64_t offset)
{
    struct hs_python_member member;
    for (unsigned i = 0; hs_python_member(reader, members, i, &member); i++) {
        g_autofree char *found = hs_reader_text(reader, member.name, HS_LONGEST_SCRIPT_NAME);
        if (g_str_equal(found, name))
            return member.offset == offset;
    }
    return false;
}

static bool agrees(struct hs_script_reader *reader, struct hs_loaded *image, const struct hs_python_layout *layout)
{
    unsigned header = layout->header, size = header + HS_PYTHON_TYPE_SIZE, members = header + HS_PYTHON_TYPE_MEMBERS;
    uint64_t code = type_field(reader, image, "PyCode_Type", members);
    uint64_t function = type_field(reader, image, "PyFunction_Type", members);
    /* Up to 3.10 a frame ends in its first local. Later a generator ends in a frame, with or without that local. */
    uint64_t locals = header + layout->frame.locals + (layout->minor >= 11 ? layout->generator.frame : 0);
    uint64_t frame_size = type_field(reader, image, layout->minor >= 11 ? "PyGen_Type" : "PyFrame_Type", size);
    return has_member(reader, code, "co_names", header + layout->code.names) &&
           has_member(reader, code, layout->minor >= 11 ? "co_qualname" : "co_name", header + layout->code.name) &&
           has_member(reader, code, "co_stacksize", header + layout->code.stack_size) &&
           has_member(reader, function, "__closure__", header + layout->function.closure) &&
           type_field(reader, image, "PyTuple_Type", size) == header + layout->tuple_items &&
           type_field(reader, image, "PyUnicode_Type", size) == header + layout->other_letters + HS_WORD &&
           (frame_size == locals || frame_size == locals + HS_WORD);
}

/* As PY_VERSION_HEX. No variable holds it before 3.11, but each version has added functions. */
static uint32_t version_of(struct hs_script_reader *reader, struct hs_loaded *image)
{
    uint64_t variable = hs_loaded_symbol(image, "Py_Version").start;
    return variable                                                   ? hs_reader_number(reader, variable, 4)
           : hs_loaded_symbol(image, "Py_NewRef").end                 ? 0x030a00f0
           : hs_loaded_symbol(image, "PyCMethod_New").end             ? 0x030900f0
           : hs_loaded_symbol(image, "PyCode_NewWithPosOnlyArgs").end ? 0x030800f0
                                                                      : 0;
}

bool hs_python_find_layout(struct hs_script_reader *reader, struct hs_loaded *image, struct hs_python_layout *layout,
                           GError **error)
{
    enum { RELEASE_CANDIDATE = 0xc };
    uint32_t version = version_of(reader, image), major = version >> 24, minor = version >> 16 & 0xff;
    if (!version)
        return hs_fail(error, "it is older than 3.8");
    if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
        return hs_fail(error, "the layout of an alpha or beta of %u.%u is unknown to heapsip", major, minor);
    uint8_t header = hs_loaded_symbol(image, "_Py_DecRefShared").end ? FREE_THREADED_HEADER : 0;
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        if (major != 3 || layouts[i].minor != minor || layouts[i].header != header)
            continue;
        *layout = layouts[i];
        return agrees(reader, image, layout) ||
               hs_fail(error, "this build of %u.%u has a layout that is unknown to heapsip", major, minor);
    }
    return hs_fail(error, "version %u.%u%s is unknown to heapsip", major, minor, header ? ", free-threaded," : "");
}
