/* Where CPython keeps things, version by version. Offsets in an object are those of a build with the GIL; in a
 * free-threaded one, they all lie `header` bytes further on. */
#ifndef HS_HOLDERS_PYTHON_LAYOUT_H
#define HS_HOLDERS_PYTHON_LAYOUT_H

#include "exporter/holders/script/reader.h"

enum { HS_PYTHON_TYPE = 8, HS_PYTHON_LENGTH = 16, HS_PYTHON_FIELDS = 16 };
enum {
    HS_PYTHON_TYPE_NAME = 24,
    HS_PYTHON_TYPE_SIZE = 32,
    HS_PYTHON_TYPE_ITEM_SIZE = 40,
    HS_PYTHON_TYPE_FLAGS = 168,
    HS_PYTHON_TYPE_WEAK_LIST = 208,
    HS_PYTHON_TYPE_MEMBERS = 240,
    HS_PYTHON_TYPE_BASE = 256,
    HS_PYTHON_TYPE_DICT = 264,
    HS_PYTHON_TYPE_DICT_OFFSET = 288,
};
enum {
    HS_PYTHON_HAS_INLINE_VALUES = 1 << 2,
    HS_PYTHON_HAS_MANAGED_WEAK_LIST = 1 << 3,
    HS_PYTHON_HAS_MANAGED_DICT = 1 << 4,
    HS_PYTHON_IS_HEAP_TYPE = 1 << 9,
    HS_PYTHON_IS_READY = 1 << 12,
    HS_PYTHON_IS_COLLECTED = 1 << 14,
};

struct hs_python_layout {
    unsigned minor;
    struct {
        uint16_t name, shared_keys;
    } class;
    struct {
        uint8_t code, defaults, closure, dict;
    } function;
    struct {
        uint8_t names, name, local_names, stack_size;
    } code;
    struct {
        uint8_t frame;  /* in a thread's state */
        int8_t in_call; /* unless it is -1, `frame` leads to a call of the loop, which has the frame here */
    } thread;
    struct {
        uint16_t locals;
        uint8_t code, function, namespace, object, previous, owner;
    } frame; /* up to 3.10 an object, and only `locals`, `code` and `previous` are given */
    struct {
        uint8_t frame, cleared;
    } generator;
    uint8_t tuple_items, ascii_letters, other_letters;
    uint8_t header, width_shift; /* the first bit, in a string's state, of the width of a letter */
};

/* A PyMemberDef: C types and __slots__ describe their fields with them. */
struct hs_python_member {
    uint64_t name, offset;
    bool is_reference;
};

/* False past the last. */
bool hs_python_member(struct hs_script_reader *reader, uint64_t members, unsigned index,
                      struct hs_python_member *member);

/* Fails unless the version is known and the interpreter's own descriptions of its types agree with the layout. */
bool hs_python_find_layout(struct hs_script_reader *reader, struct hs_loaded *image, struct hs_python_layout *layout,
                           GError **error);

#endif
