/* Memory that several roots reach, and structures whose fields DWARF names. Each case has its own size. */
#include <stddef.h>

#include "tests/programs/holders_support.h"

struct message {
    int size;
    char *payload;
};

struct topic {
    struct topic *children, *next;
    struct message *retained;
};

struct database {
    int version;
    struct topic *subscriptions, *retains;
} db;

typedef struct {
    long key;
    void *value;
} slot;

struct {
    size_t count;
    slot *slots;
} g_table;

/* As uthash links its elements. */
struct item {
    char *name;
    struct {
        void *next;
    } handle;
} * g_items;

/* As an intrusive list does. */
struct hook {
    struct hook *next;
};
struct job {
    long number;
    struct hook hook;
    char *input;
} * g_jobs;

struct queue {
    size_t count;
    struct link *lists[];
};
__thread struct queue *t_queue;

union {
    struct message *message;
    struct topic *topic;
} g_either;

struct box {
    void *inside;
};
struct box *g_by_start, *g_far, *g_after_libc;
void *g_by_middle, *g_near, *g_copied;

static void *filled(size_t size)
{
    return memset(malloc(size), 'x', size);
}

static struct box *boxed(void *inside)
{
    struct box *box = calloc(1, sizeof *box);
    box->inside = inside;
    return box;
}

static struct topic *add_topic(struct topic *parent)
{
    struct topic *topic = calloc(1, sizeof *topic);
    topic->next = parent->children;
    return parent->children = topic;
}

static NOINLINE void fill_structures(void)
{
    db.subscriptions = calloc(1, sizeof *db.subscriptions);
    db.retains = calloc(1, sizeof *db.retains);
    for (int i = 0; i < 100; i++) {
        struct topic *device = add_topic(db.retains);
        for (int j = 0; j < 200; j++) {
            struct message *message = add_topic(device)->retained = calloc(1, sizeof *message);
            message->payload = filled(1000);
        }
    }
    g_table.slots = calloc(1000, sizeof(slot));
    for (int i = 0; i < 1000; i++)
        g_table.slots[i].value = filled(9000);
    for (int i = 0; i < 1000; i++) {
        struct item *item = calloc(1, sizeof *item);
        *item = (struct item){filled(8008), {g_items}};
        g_items = item;
    }
    for (int i = 0; i < 500; i++) {
        struct job *job = calloc(1, sizeof *job);
        *job = (struct job){i, {g_jobs ? &g_jobs->hook : NULL}, filled(20008)};
        g_jobs = job;
    }
    t_queue = calloc(1, sizeof *t_queue + 7 * sizeof(struct link *));
    for (int i = 0; i < 7; i++)
        t_queue->lists[i] = make_list(1);
    g_either.message = calloc(1, sizeof(struct message));
    g_either.message->payload = filled(6 * MEGABYTE);
    static struct message *latest;
    latest = calloc(1, sizeof *latest);
    latest->payload = filled(11 * MEGABYTE);
    escape(&latest);
}

static NOINLINE void share(void)
{
    char *block = filled(2 * MEGABYTE);
    g_by_middle = block + 1000;
    g_by_start = boxed(boxed(block));
    g_near = filled(3 * MEGABYTE);
    g_far = boxed(g_near);
    /* strtok remembers its place, which is the start of this block. */
    block = calloc(4, MEGABYTE);
    escape(strtok(block, " "));
    g_after_libc = boxed(boxed(block));
    g_copied = make_list(5);
}

int main(void)
{
    fill_structures();
    share();
    void *volatile copy = g_copied;
    struct box *volatile own = boxed(make_list(1));
    own->inside = ((void **)memcpy(calloc(2, sizeof(void *)), (void *[]){own->inside, copy}, 2 * sizeof(void *)));
    wipe_stack();
    say_ready();
    pause();
    return own == copy;
}
