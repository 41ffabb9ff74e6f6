#include "server/query/rank.h"

#include <math.h>

#define SIGN_BIT (UINT64_C(1) << 63)

static uint64_t order_double(double real)
{
    real += 0.0; /* Makes -0 equal to 0. */
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return (bits & SIGN_BIT) != 0 ? ~bits : bits | SIGN_BIT;
}

/* Integers and doubles compare by their exact values. False if the event has none. */
static bool rank_value(enum value_type type, uint64_t bits, struct rank *rank)
{
    struct value value = {.type = type, .bits = bits};
    if (type == VALUE_INT) {
        double rounded = (double)value.integer;
        rank->high = order_double(rounded);
        rank->low = (uint64_t)(value.integer - (__int128)rounded) ^ SIGN_BIT;
        return true;
    }
    rank->high = order_double(value.real);
    rank->low = SIGN_BIT;
    return type == VALUE_DOUBLE && !isnan(value.real);
}

struct rank rank_of(struct sort sort, const struct batch *batch, uint32_t row, uint64_t position)
{
    uint64_t bits = batch->columns[sort.column][row];
    struct rank rank = {bits ^ SIGN_BIT, 0, position};
    bool has_field = true;
    if (sort.column != BATCH_TIME) {
        const Tailrace__Dictionary__Type *type =
            batch->dictionary->types[batch->columns[BATCH_TYPE][row]];
        has_field = sort.column == BATCH_DUR
                        ? batch_has_dur(batch, row)
                        : rank_value((enum value_type)type->value, bits, &rank);
    }
    if (sort.is_descending) {
        rank = (struct rank){~rank.high, ~rank.low, ~rank.tie};
    }
    return has_field ? rank : (struct rank){UINT64_MAX, UINT64_MAX, rank.tie};
}

/* Puts `rank` in place of the top of a heap of `count`. */
static void sift_down(struct rank *ranks, size_t count, struct rank rank)
{
    size_t at = 0;
    for (size_t child = 1; child < count; child = 2 * at + 1) {
        if (child + 1 < count && rank_before(ranks[child], ranks[child + 1])) {
            child++;
        }
        if (!rank_before(rank, ranks[child])) {
            break;
        }
        ranks[at] = ranks[child];
        at = child;
    }
    ranks[at] = rank;
}

void best_offer(struct best *best, struct rank rank)
{
    struct rank *ranks = best->ranks;
    if (best->count == best->capacity) {
        if (rank_before(rank, ranks[0])) {
            sift_down(ranks, best->count, rank);
        }
        return;
    }
    size_t at = best->count++;
    for (; at > 0 && rank_before(ranks[(at - 1) / 2], rank); at = (at - 1) / 2) {
        ranks[at] = ranks[(at - 1) / 2];
    }
    ranks[at] = rank;
}

void best_sort(struct best *best)
{
    for (size_t count = best->count; count > 1; count--) {
        struct rank last = best->ranks[count - 1];
        best->ranks[count - 1] = best->ranks[0];
        sift_down(best->ranks, count - 1, last);
    }
}
