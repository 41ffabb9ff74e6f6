#include "common/formats/sorter.h"

#include "tests/unit/unit.h"

#include <fcntl.h>
#include <unistd.h>

struct numbered {
    int64_t time_ns;
    uint64_t number;
};

/* Sizes that end anywhere in a word, and now and then past the buffer of a run. */
static size_t size_of(uint64_t number)
{
    return sizeof(struct numbered) + (number % 500 == 7 ? 200000 : number % 23);
}

static void add_records(struct record_sorter *sorter, uint64_t count)
{
    g_autofree char *record = g_malloc(size_of(7));
    for (uint64_t number = 0; number < count; number++) {
        struct numbered head = {g_rand_int_range(unit_random(), -50, 50), number};
        memset(record, (int)number, size_of(number));
        memcpy(record, &head, sizeof head);
        struct error err;
        CHECK(
            record_sorter_add(sorter, head.time_ns, (struct text){record, size_of(number)}, &err));
    }
}

static void check_order(struct record_sorter *sorter, uint64_t count)
{
    struct numbered last = {INT64_MIN, 0};
    struct text record;
    struct error err;
    for (uint64_t i = 0; i < count; i++) {
        CHECK(record_sorter_next(sorter, &record, &err) && record.data != NULL);
        struct numbered head = *(const struct numbered *)record.data;
        CHECK(head.time_ns > last.time_ns ||
              (head.time_ns == last.time_ns && head.number > last.number));
        CHECK_INT(record.size, size_of(head.number));
        CHECK(record.size == sizeof head || record.data[record.size - 1] == (char)head.number);
        last = head;
    }
    for (int again = 0; again < 2; again++) {
        CHECK(record_sorter_next(sorter, &record, &err) && record.data == NULL);
    }
}

TEST(records_come_by_time_and_then_in_their_order_however_many_runs_they_take)
{
    static const size_t run_sizes[] = {512, 5000, 300000, 10000000};
    static const uint64_t counts[] = {0, 1, 2, 1000};
    struct scratch scratch = {open(unit_directory(), O_RDONLY | O_DIRECTORY), UINT64_MAX};
    for (size_t run = 0; run < G_N_ELEMENTS(run_sizes); run++) {
        for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
            struct record_sorter *sorter = record_sorter_new(scratch, run_sizes[run]);
            add_records(sorter, counts[i]);
            check_order(sorter, counts[i]);
            record_sorter_free(sorter);
        }
    }
    (void)close(scratch.dir_fd);
}
