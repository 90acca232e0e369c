/* Stands in for the CPU's header, so that refusals.c sees each system call of the library, and none of the host's. */
#ifndef TESTS_REFUSING_CPU_H
#define TESTS_REFUSING_CPU_H

#include REAL_CPU_HEADER

/* An error number negated, or 0 to let the call through. */
long refusal_of(long number);

#define hs_raw_system_call(number, ...) (refusal_of(number) ?: hs_raw_system_call(number, __VA_ARGS__))

#endif
