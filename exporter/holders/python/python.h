/* Reads CPython's heap. python.c runs the steps. */
#ifndef HS_HOLDERS_PYTHON_PYTHON_H
#define HS_HOLDERS_PYTHON_PYTHON_H

#include "exporter/holders/python/layout.h"

/* The built-in type that an object starts as, where its references are more than a row of fields. */
enum hs_python_shape {
    HS_PYTHON_OTHER,
    HS_PYTHON_PLAIN, /* numbers and bytes */
    HS_PYTHON_STRING,
    HS_PYTHON_TUPLE,
    HS_PYTHON_LIST,
    HS_PYTHON_DICT,
    HS_PYTHON_SET,
    HS_PYTHON_DEQUE,
    HS_PYTHON_WEAK_REFERENCE,
    HS_PYTHON_CLASS,
    HS_PYTHON_MODULE,
    HS_PYTHON_FUNCTION,
    HS_PYTHON_CODE,
    HS_PYTHON_FRAME,
    HS_PYTHON_GENERATOR,
    HS_PYTHON_TASK,
    HS_PYTHON_CACHE,
    HS_PYTHON_THREAD_LOCAL,
};

struct hs_python_field {
    uint32_t offset, step;
};

/* Its offsets are from an object's address, in any build. */
struct hs_python_type {
    uint64_t address, flags, size, item_size;
    int64_t dict_offset; /* 0 if it has none, or a managed one */
    uint32_t name;       /* 0 until hs_python_type_name */
    uint32_t block;      /* HS_NONE if it is static */
    enum hs_python_shape shape;
    unsigned prefix;       /* bytes before the object */
    uint64_t hidden_items; /* a structure sequence has as many, whatever its length */
    GArray *fields;        /* struct hs_python_field: the words that its shape does not explain */
};

/* The states of a block. */
enum {
    HS_PYTHON_ATTRIBUTES = 1, /* a dict whose keys name attributes */
    HS_PYTHON_NAMESPACE = 2,  /* of a module or a class, which the roots have taken apart */
    HS_PYTHON_IN_CODE = 4,    /* a string that some code uses as a name */
    HS_PYTHON_SEARCHED = 8,
    HS_PYTHON_RUN_BY_TASK = 16,
};

struct hs_python_running {
    uint64_t frame;
    struct hs_script_root *root;
};

struct hs_python {
    struct hs_script_reader *reader;
    struct hs_loaded *image;
    struct hs_python_layout layout;
    uint64_t type_type;
    GHashTable *types; /* by address */
    GHashTable *steps; /* by the address of a string */
    GArray *running;   /* struct hs_python_running: the frames of all threads */
    uint32_t key_step, class_step, unnamed_step;
    int64_t *unexplained; /* for each object, its reference count less the references found */
};

static inline uint64_t hs_python_field(const struct hs_python *python, uint64_t object, uint64_t offset)
{
    return hs_reader_word(python->reader, object + python->layout.header + offset);
}

/* pools.c: adds the blocks of pymalloc to the heap. */
void hs_python_add_pools(struct hs_heap *heap);

/* types.c */
/* NULL unless a type lies at that address. */
struct hs_python_type *hs_python_type_at(struct hs_python *python, uint64_t address);
void hs_python_type_free(void *type);
uint32_t hs_python_type_name(struct hs_python *python, struct hs_python_type *type);

static inline struct hs_python_type *hs_python_type_of(struct hs_python *python, uint64_t object)
{
    return object ? hs_python_type_at(python, hs_python_field(python, object, HS_PYTHON_TYPE)) : NULL;
}

static inline enum hs_python_shape hs_python_shape_of(struct hs_python *python, uint64_t object)
{
    const struct hs_python_type *type = hs_python_type_of(python, object);
    return type ? type->shape : HS_PYTHON_OTHER;
}

/* values.c */
/* NULL unless it is a string; free it with g_free. */
char *hs_python_text(struct hs_python *python, uint64_t string);
/* ".name" for a string that is an identifier. */
uint32_t hs_python_step(struct hs_python *python, uint64_t string);
/* 0 for what is no tuple. */
uint64_t hs_python_tuple_length(struct hs_python *python, uint64_t tuple);
uint64_t hs_python_tuple_item(struct hs_python *python, uint64_t tuple, uint64_t index);

/* Goes through a dict:
 *     for (struct hs_python_entries at = hs_python_entries_of(python, dict); hs_python_next(python, &at);) */
struct hs_python_entries {
    uint64_t key, value;
    uint64_t keys, values; /* the dict's two buffers; `values` is 0 unless the keys are shared */
    uint64_t next_key, next_value, key_stride, value_stride, left;
};

struct hs_python_entries hs_python_entries_of(struct hs_python *python, uint64_t dict);
/* The same for a set of keys, and values that lie apart from it if `values` is not 0. */
struct hs_python_entries hs_python_entries_in(struct hs_python *python, uint64_t keys, uint64_t values);
/* Also gives entries without a key or a value. */
bool hs_python_next(struct hs_python *python, struct hs_python_entries *entries);
/* The value under a string, or 0. */
uint64_t hs_python_look_up(struct hs_python *python, uint64_t dict, const char *key);

/* references.c: adds the edges of all objects. */
void hs_python_add_references(struct hs_python *python);

/* frames.c */
/* The frame of a generator or a coroutine that has not finished, or 0. */
uint64_t hs_python_generator_frame(struct hs_python *python, uint64_t generator);
/* The name of the function that the frame runs; free it with g_free. */
char *hs_python_frame_name(struct hs_python *python, uint64_t frame);
void hs_python_refer_frame(struct hs_python *python, uint64_t frame);
void hs_python_refer_closure(struct hs_python *python, uint64_t cells, uint64_t code);
/* False if the interpreter's list of threads was not found. */
bool hs_python_add_threads(struct hs_python *python);
/* What running expressions hold, such as the list of a `for`. Call it once `unexplained` is known. */
void hs_python_add_operands(struct hs_python *python);

/* roots.c. False if there is no sys.modules. */
bool hs_python_add_variables(struct hs_python *python);
void hs_python_add_tasks(struct hs_python *python);

#endif
