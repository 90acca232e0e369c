/* What the readers of both languages build their answer with.
 * Trust: the snapshot may be corrupt, or taken in the middle of any change. So every read succeeds, with zeros where
 * there is nothing, and each count is cut to the block that it is about. */
#ifndef HS_HOLDERS_SCRIPT_READER_H
#define HS_HOLDERS_SCRIPT_READER_H

#include "exporter/holders/graph/graph.h"
#include "exporter/holders/script/script.h"

enum { HS_LONGEST_SCRIPT_NAME = 200 };

/* Indexes of names that are always there. */
enum { HS_STEP_NONE, HS_STEP_ITEM, HS_TYPE_INTERNAL };
/* Added to the step of an edge from a word of unknown type, until the reader has finished. */
#define HS_STEP_GUESSED (UINT32_C(1) << 31)

struct hs_script_block {
    uint32_t type; /* a name; a buffer has that of its object. 0 if the block is not the interpreter's */
    uint32_t first_edge, edge_count;
    bool is_object, is_guessed;
    uint8_t offset; /* of the object in the block */
    uint8_t state;  /* for the language's own use */
};

struct hs_script_root {
    uint32_t name;
    enum hs_holder_kind kind;
    enum hs_root_rank rank;
    GArray *edges; /* struct hs_reference */
};

struct hs_script_reader {
    struct hs_heap *heap;
    GPtrArray *names;
    struct hs_script_block *blocks; /* one for each of the heap's */
    GArray *edges;                  /* struct hs_reference, whose block may have HS_EDGE_DOUBTFUL */
    GPtrArray *roots;               /* struct hs_script_root; within a rank, the more plausible first */
    GHashTable *name_indexes, *roots_by_name;
    GHashTable *file_pages;      /* that the process never wrote */
    uint32_t source;             /* the block whose edges are being added, or HS_NONE */
    struct hs_script_root *root; /* or else this one's */
};

/* A language. `read` fails if the layout is not the one that it knows; without an error if nothing runs yet,
 * or if the heap has overflowed. */
struct hs_language {
    const char *name;
    const char *symbol; /* a function that the interpreter's image defines */
    bool (*read)(struct hs_script_reader *reader, struct hs_loaded *image, GError **error);
};

extern const struct hs_language hs_python_language, hs_ruby_language;

/* memory.c */
uint64_t hs_reader_file_word(struct hs_script_reader *reader, uint64_t address);

static inline uint64_t hs_reader_word(struct hs_script_reader *reader, uint64_t address)
{
    struct hs_snapshot *snapshot = reader->heap->snapshot;
    uint64_t word = hs_snapshot_word(snapshot, address);
    return word || hs_area_has(snapshot->latest.range, address) ? word : hs_reader_file_word(reader, address);
}

/* Where a variable of `image` lies. A program that embeds the interpreter has its own copy of those that it uses. */
struct hs_area hs_reader_variable(const struct hs_script_reader *reader, struct hs_loaded *image, const char *name);
/* An unsigned number of 1, 2 or 4 bytes, aligned to its size. */
uint32_t hs_reader_number(struct hs_script_reader *reader, uint64_t address, unsigned bytes);
/* Up to `length` bytes or a zero, as valid UTF-8; free it with g_free. */
char *hs_reader_text(struct hs_script_reader *reader, uint64_t address, uint64_t length);
/* How many of `count` elements at `address` lie in one block or, outside the heap, in one run or image. */
uint64_t hs_reader_fit(struct hs_script_reader *reader, uint64_t address, uint64_t count, uint64_t element_bytes);
/* Whether the text could name a variable. */
bool hs_is_identifier(const char *text);

/* reader.c */
/* Call it once all blocks are added, and before anything below. False if there is no room for so many. */
bool hs_reader_begin(struct hs_script_reader *reader);
uint32_t hs_reader_name(struct hs_script_reader *reader, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline const char *hs_reader_name_at(const struct hs_script_reader *reader, uint32_t name)
{
    return reader->names->pdata[name];
}

static inline struct hs_script_block *hs_reader_block(const struct hs_script_reader *reader, uint32_t block)
{
    return &reader->blocks[block];
}

static inline uint64_t hs_reader_address(const struct hs_script_reader *reader, uint32_t block)
{
    return hs_block_at(reader->heap, block)->start + (uint64_t)hs_reader_block(reader, block)->offset;
}

/* The block of the object at exactly that address, or HS_NONE. */
static inline uint32_t hs_reader_object(const struct hs_script_reader *reader, uint64_t address)
{
    uint32_t block = hs_heap_find(reader->heap, address);
    return block != HS_NONE && hs_reader_block(reader, block)->is_object && hs_reader_address(reader, block) == address
               ? block
               : HS_NONE;
}

/* These two choose where the next edges start. A block is chosen once; a root, which is made if new, at any time. */
void hs_reader_from_block(struct hs_script_reader *reader, uint32_t block);
void hs_reader_from_root(struct hs_script_reader *reader, enum hs_root_rank rank, enum hs_holder_kind kind,
                         const char *format, ...) G_GNUC_PRINTF(4, 5);

void hs_reader_edge(struct hs_script_reader *reader, uint32_t target, uint32_t step);
/* An edge to the object at `address`, if there is one. */
void hs_reader_refer(struct hs_script_reader *reader, uint64_t address, uint32_t step);
/* The same for each of `count` words. */
void hs_reader_refer_all(struct hs_script_reader *reader, uint64_t address, uint64_t count, uint32_t step);
/* An edge to the block around `address`, a buffer whose contents the caller knows, so that nobody else searches it. */
void hs_reader_own(struct hs_script_reader *reader, uint64_t address);
/* For a word of unknown type: an edge to the object or the other block that it points to. */
void hs_reader_guess(struct hs_script_reader *reader, uint64_t word, uint32_t step);
void hs_reader_guess_all(struct hs_script_reader *reader, struct hs_area range);

/* closure.c */
/* Searches the blocks that guesses have led to, and so on. There, a pointer to an object's buffer never counts. Nor
 * does one to an object whose entry in `unexplained`, if that is given, says that all its references are known. */
void hs_reader_follow_guesses(struct hs_script_reader *reader, const int64_t *unexplained);
/* C structures are full of stale words, and one that points into a list would take the rest of it from its owner. So
 * this makes a guess doubtful if a known reference has the same target. */
void hs_reader_doubt_guesses(struct hs_script_reader *reader);
/* Adds to `live`, which has a flag for each block, all that those blocks and the roots reach. */
void hs_reader_mark(const struct hs_script_reader *reader, bool *live);
/* Gives the interpreter's other blocks to a root of their own, and cuts their edges to what lives. */
void hs_reader_add_garbage(struct hs_script_reader *reader, const bool *live);

#endif
