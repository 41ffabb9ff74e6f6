/* Hashes of what events say, for comparing two ways to the same result. */
#ifndef TESTS_FUZZ_DIGEST_H
#define TESTS_FUZZ_DIGEST_H

#include "proto/event.h"

/* The order of attributes and labels does not count, but of two with one key the later does. */
uint64_t digest_event(const struct event *event);
uint64_t digest_add(uint64_t digest, uint64_t number);

#endif
