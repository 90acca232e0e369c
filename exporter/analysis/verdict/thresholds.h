/* Every number that decides a verdict, with its reason. docs/verdict.md explains the rule that uses them. */
#ifndef HS_ANALYSIS_VERDICT_THRESHOLDS_H
#define HS_ANALYSIS_VERDICT_THRESHOLDS_H

/* ---- The rule ---- */

/* A history is cut into this many equal ticks. Eight to a window are enough to find the troughs of a sawtooth. */
#define HS_TICKS 32
/* Blocks count from an age of 0, 1 and 2 times this many ticks. Garbage and working sets are gone at the oldest. */
#define HS_AGE_STEP 4
#define HS_AGES 3
/* This share of a curve is its warm-up, in which every program grows. The rest makes three windows. */
#define HS_WARM_UP 0.25
/* The chance that sampling alone makes the whole rise of any site significant, shared among all that are tested. */
#define HS_FALSE_ALARMS 0.002
/* A site with fewer samples cannot reach any such bar, so it does not raise the bar for others (Tarone). */
#define HS_TESTABLE_SAMPLES 10
/* Deviations for a one-sided 5% test. It suits checks that must all pass together, such as the three windows. */
#define HS_LIKELY 1.65
/* Deviations for a one-sided 0.6% test. It suits a single check that may acquit a leak. */
#define HS_CLEARLY 2.5
/* Growth fades if each window keeps less than this share of the one before. A square root, which is unbounded, keeps
 * 0.8; a cache that fills with a time constant of half the history keeps 0.6. */
#define HS_FADING 0.6
/* A rise is even if all halves of its windows but one have this share of their mean, and each window has
 * this share of the outer ones. Three steps are not even, nor is a warm-up that a burst follows. */
#define HS_EVEN 0.2
/* One amount accounts for another if it is at least this share of it. Estimates from samples are that rough. */
#define HS_COMPARABLE 0.5
/* Growth begins at the last tick that has no more than this share of the whole rise behind it. */
#define HS_ONSET 0.05
/* Growth that began after halfway may be a burst, unless it has lasted this many seconds, and evenly. */
#define HS_LONG_GROWTH 3600.0
/* The ticks at which the windows of a reallocated block begin. Erlang's steps can be 2.4 times as far apart as the
 * last. */
#define HS_BUFFER_EDGES 2, 6, 16

/* ---- What is worth telling ---- */

/* Seconds. Every program grows in its first. */
#define HS_SHORTEST_HISTORY 1.0
/* Where every block is sampled, a few kilobytes are significant, yet nobody's problem. A leak must have added this
 * share of the heap, or else the most bytes, and never under the fewest. */
#define HS_LEAST_SHARE 0.01
#define HS_FEWEST_LEAKED_BYTES 64e3
#define HS_MOST_LEAKED_BYTES 1e6
/* RSS creeps by a few megabytes in healthy programs, as they touch their code, stacks and tables. */
#define HS_LEAST_RESIDENT_RISE 5e6
/* RSS has no birth times, so it needs a reading at each edge of a window, and one to spare. */
#define HS_FEWEST_READINGS 5
/* What is no leak is listed from this share of the heap, or of RSS, and from this many bytes. */
#define HS_NOTABLE_SHARE 0.04
#define HS_NOTABLE_BYTES 2e6
/* Growth that is too recent to judge makes the verdict `too-short` from this share of the heap, or of RSS. */
#define HS_DOUBTFUL_SHARE 0.1
/* A site that once held this many times what it holds at the end had a spike, unless it allocated as many times that.
 */
#define HS_SPIKE 2.5

/* ---- Who is named ---- */

/* A leaking site keeps its own name if it has this share of its caller's growth. Smaller ones go to the caller. */
#define HS_OWN_NAME 0.2
/* Among callers that leak, the innermost with this share of the fastest one's growth is named. */
#define HS_MOST_OF 0.75

/* ---- The end of a process ---- */

/* A fall that begins after this share of an ended process's life, and runs to its end, is its teardown. */
#define HS_WAY_OUT 0.85
/* A fork's way out is at least this many seconds, since a recycled worker may take longer to exit than it worked. */
#define HS_SHUTDOWN 2.0
/* So is a loss of all but this share of the heap, if the trail shows that it came in the last window. */
#define HS_EMPTIED 0.25
/* A process is idle once it has taken this share of all its samples. Idle time is left out if the work before it
 * lasted HS_SERVING of the history. Work that kept most of what it allocated may be loading, and needs HS_LOADING. */
#define HS_NEARLY_ALL 0.97
#define HS_SERVING 0.5
#define HS_LOADING 0.7

/* ---- After attaching ---- */

/* A process may grow by this share more or less than the sites that leak in it, as headers and free space come and go.
 */
#define HS_SIZE_SLACK 0.15
/* A site that mostly replaces earlier memory still leaks if the process grows steadily by HS_NET_GROWTH of its pace.
 * Under HS_CREEP is what turnover does to an allocator. In between, only a longer history can tell. */
#define HS_NET_GROWTH 0.2
#define HS_CREEP 0.05

/* ---- The service ---- */

/* Processes of one program are pooled if their lives are within this factor. One that is older still is an elder. */
#define HS_PEERS 2.0
/* Processes that lived, all together, under this share of one that went on without them were passing jobs. */
#define HS_PASSING 0.1

#endif
