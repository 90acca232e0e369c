/* Where glibc keeps each thread's descriptor, stack and thread-locals. */
#ifndef HS_HOLDERS_PROCESS_THREAD_DATA_H
#define HS_HOLDERS_PROCESS_THREAD_DATA_H

#include "exporter/holders/process/images.h"

enum { HS_DESCRIPTOR_ALIGNMENT = HS_LOCALS_ARE_ABOVE ? 16 : 64 };

/* The thread-locals that one image has in one thread. */
struct hs_locals {
    struct hs_area range;
    struct hs_loaded *image;
    const struct hs_thread *thread;
};

/* The address (uint64_t) of the loader's record of each image. */
GArray *hs_link_maps(struct hs_snapshot *snapshot, const struct hs_images *images);
/* struct hs_locals */
GArray *hs_locals_list(struct hs_snapshot *snapshot, const struct hs_images *images);

uint64_t hs_descriptor_size(const struct hs_images *images);
/* How far the thread pointer is above the start of the descriptor. */
uint64_t hs_descriptor_distance(uint64_t size);
/* The stack that pthread_create gave to the descriptor at `address`, which lies at its top. All zeros if there is no
 * descriptor, or it is the first thread's. */
struct hs_area hs_descriptor_stack(struct hs_snapshot *snapshot, uint64_t address, uint64_t size);

#endif
