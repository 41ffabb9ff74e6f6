#ifndef TESTS_FUZZ_RECORDS_H
#define TESTS_FUZZ_RECORDS_H

#include <stddef.h>
#include <stdint.h>

/* Gives records the right lengths and checksums, but for the one of that number, counted from 1. */
void fuzz_seal_records(uint8_t *data, size_t size, unsigned spared);

#endif
