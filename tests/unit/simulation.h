/* A seeded model of a program under the sampler, which gives profiles like the collector's. Times are seconds. */
#ifndef HS_TESTS_SIMULATION_H
#define HS_TESTS_SIMULATION_H

#include "exporter/profile/profile.h"

struct simulation {
    GRand *random;
    double seconds;  /* until the process ends */
    double interval; /* mean bytes between samples */
    uint64_t process;
    const char *heap; /* of what is allocated next */
    GArray *samples;
    GPtrArray *stacks;
    bool numbered;

    /* Its place in a service. */
    double starts;         /* after the service did */
    double every;          /* between profiles; 0 for a peak and a final one alone */
    bool is_alive;         /* its last profile is a periodic one */
    bool is_out_of_memory; /* it was killed for that */
    const char *command;   /* NULL is that of all others */
    /* Resident bytes at a share of its life. RSS is recorded if either is set. */
    double (*unseen)(double share), (*kept_free)(double share);
    /* If heapsip attached to it: its anonymous memory then, and what it gains at an even pace over its life. */
    double earlier, gain;
    double gain_starts, gain_ends; /* shares of its life; 0 for its start and its end */
    const char *note;              /* of its profiles, if any */
    double mapped;                 /* in its mmap view, of which nothing is resident */
};

/* Blocks of one size, allocated evenly between two times. They live for ever unless a member says otherwise. */
struct allocations {
    double from, to;
    double bytes, size;
    double lifetime;      /* of each */
    double mean_lifetime; /* of each, at random */
    double freed_at;      /* all that are left */
};

struct simulation *simulation_new(uint32_t seed, double seconds, double interval);
void simulation_free(struct simulation *simulation);
typedef struct simulation simulation;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(simulation, simulation_free)

/* `stack` is folded: "main;serve;store". A name that starts with lib_ is a library's. */
void simulation_allocate(struct simulation *simulation, const char *stack, struct allocations allocations);
/* Frees all that is live at that time. */
void simulation_tear_down(struct simulation *simulation, double seconds);

struct hs_profile *simulation_profile(struct simulation *simulation, double seconds, const char *reason);
double simulation_peak_time(struct simulation *simulation);

/* Writes a process folder: a profile for each period, the peak, and the final one. */
void simulation_write(struct simulation *simulation, const char *folder, double every);

/* The verdict on these processes, which are in order of their start. Their ids count from 100. One whose heap is "mmap"
 * is the mmap view of the process before it. */
struct hs_verdict *simulation_judge(struct simulation *const *processes, unsigned count);

#endif
