#include "proto/measure.h"

#include <float.h>
#include <math.h>

enum {
    BUCKETS_PER_OCTAVE = 64,
    EXACT_ROOM_MIN = 4,
};

void measure_release(struct measure *measure)
{
    g_free(measure->positive.counts);
    g_free(measure->negative.counts);
    g_free(measure->exact);
    *measure = MEASURE_EMPTY;
}

/* Its own inverse: between the bits of a double and an integer that sorts as the double does. */
static int64_t flip_order(int64_t bits)
{
    return bits < 0 ? bits ^ INT64_MAX : bits;
}

static int64_t exact_of_real(double real)
{
    return flip_order((struct value){.real = real}.integer);
}

static double exact_as_real(const struct measure *measure, int64_t exact)
{
    return measure->reals == 0 ? (double)exact : (struct value){.integer = flip_order(exact)}.real;
}

/* Makes room for the buckets from `first` up to `end`, in whole octaves. */
static void widen(struct buckets *buckets, uint32_t first, uint32_t end, size_t *bytes)
{
    uint32_t old_end = buckets->first + buckets->size;
    if (buckets->size > 0) {
        if (first >= buckets->first && end <= old_end) {
            return;
        }
        first = MIN(first, buckets->first);
        end = MAX(end, old_end);
    }
    first -= first % BUCKETS_PER_OCTAVE;
    end += (0 - end) % BUCKETS_PER_OCTAVE;
    uint64_t *counts = g_new0(uint64_t, end - first);
    if (buckets->size > 0) {
        memcpy(counts + buckets->first - first, buckets->counts, buckets->size * sizeof *counts);
    }
    *bytes += (end - first - buckets->size) * sizeof *counts;
    g_free(buckets->counts);
    *buckets = (struct buckets){counts, first, end - first};
}

static void count_in_bucket(struct measure *measure, double number, size_t *bytes)
{
    if (fabs(number) < DBL_MIN) {
        measure->zeros++;
        return;
    }
    struct buckets *buckets = number > 0 ? &measure->positive : &measure->negative;
    uint32_t bucket = measure_bucket(fabs(number));
    widen(buckets, bucket, bucket + 1, bytes);
    buckets->counts[bucket - buckets->first]++;
}

static void switch_to_buckets(struct measure *measure, size_t *bytes)
{
    for (uint32_t i = 0; i < measure->exact_count; i++) {
        count_in_bucket(measure, exact_as_real(measure, measure->exact[i]), bytes);
    }
    *bytes -= measure->exact_count * sizeof *measure->exact;
    g_clear_pointer(&measure->exact, g_free);
    measure->exact_count = 0;
    measure->has_buckets = true;
}

/* `exact` is `number` in the form that the measure keeps. */
static void place(struct measure *measure, double number, int64_t exact, size_t *bytes)
{
    uint32_t count = measure->exact_count;
    if (count == MEASURE_EXACT_MAX) {
        switch_to_buckets(measure, bytes);
    }
    if (measure->has_buckets) {
        count_in_bucket(measure, number, bytes);
        return;
    }
    if (count == 0 || (count >= EXACT_ROOM_MIN && (count & (count - 1)) == 0)) {
        measure->exact = g_renew(int64_t, measure->exact, MAX(2 * count, EXACT_ROOM_MIN));
    }
    measure->exact[measure->exact_count++] = exact;
    *bytes += sizeof exact;
}

static long double bucket_start(uint32_t bucket)
{
    return (struct value){.bits = (uint64_t)bucket << MEASURE_BUCKET_SHIFT}.real;
}

/* What this finds stays true, since the ends and the buckets only widen. It does not count on the
 * buckets reaching `greatest`, which may have come from a file. */
static void find_usual(struct measure *measure)
{
    const struct buckets *buckets = &measure->positive;
    if (buckets->size == 0) {
        return;
    }
    long double first = MAX(ceill(bucket_start(buckets->first)), measure->least);
    double last_in_buckets = nextafter((double)bucket_start(buckets->first + buckets->size), 0);
    long double last = MIN(floorl(last_in_buckets), measure->greatest);
    if (first <= last) {
        measure->first_usual = (uint64_t)first;
        measure->usual_count = (uint64_t)last - measure->first_usual + 1;
    }
}

void measure_add_unusual(struct measure *measure, int64_t integer, size_t *bytes)
{
    measure->sum += integer;
    measure->integers++;
    measure->least = MIN(measure->least, integer);
    measure->greatest = MAX(measure->greatest, integer);
    double number = (double)integer;
    place(measure, number, measure->reals == 0 ? integer : exact_of_real(number), bytes);
    if (integer > 0) {
        find_usual(measure);
    }
}

static void note_reals(struct measure *measure, uint64_t count, double least, double greatest,
                       long double sum)
{
    bool is_first = measure->reals == 0;
    for (uint32_t i = 0; is_first && i < measure->exact_count; i++) {
        measure->exact[i] = exact_of_real((double)measure->exact[i]);
    }
    measure->real_least = is_first ? least : MIN(measure->real_least, least);
    measure->real_greatest = is_first ? greatest : MAX(measure->real_greatest, greatest);
    measure->real_sum += sum;
    measure->reals += count;
}

void measure_add_real(struct measure *measure, double real, size_t *bytes)
{
    real += 0.0; /* Makes -0 equal to 0. */
    note_reals(measure, 1, real, real, real);
    place(measure, real, exact_of_real(real), bytes);
}

static void merge_buckets(struct buckets *buckets, const struct buckets *other, size_t *bytes)
{
    if (other->size == 0) {
        return;
    }
    widen(buckets, other->first, other->first + other->size, bytes);
    uint64_t *restrict counts = buckets->counts + other->first - buckets->first;
    const uint64_t *restrict more = other->counts;
    for (size_t i = 0, size = other->size; i < size; i++) {
        counts[i] += more[i];
    }
}

void measure_merge(struct measure *measure, const struct measure *other, size_t *bytes)
{
    measure->sum += other->sum;
    measure->least = MIN(measure->least, other->least);
    measure->greatest = MAX(measure->greatest, other->greatest);
    measure->integers += other->integers;
    if (other->reals > 0) {
        note_reals(measure, other->reals, other->real_least, other->real_greatest, other->real_sum);
    }
    for (uint32_t i = 0; i < other->exact_count; i++) {
        double number = exact_as_real(other, other->exact[i]);
        place(measure, number, measure->reals == 0 ? other->exact[i] : exact_of_real(number),
              bytes);
    }
    if (other->has_buckets) {
        switch_to_buckets(measure, bytes);
        merge_buckets(&measure->positive, &other->positive, bytes);
        merge_buckets(&measure->negative, &other->negative, bytes);
        measure->zeros += other->zeros;
    }
}

static struct value integer_value(int64_t integer)
{
    return (struct value){.type = VALUE_INT, .integer = integer};
}

static struct value real_value(double real)
{
    return (struct value){.type = VALUE_DOUBLE, .real = real};
}

struct value measure_least(const struct measure *measure)
{
    bool is_integer = measure->reals == 0 ||
                      (measure->integers > 0 && (long double)measure->least <= measure->real_least);
    return is_integer ? integer_value(measure->least) : real_value(measure->real_least);
}

struct value measure_greatest(const struct measure *measure)
{
    bool is_integer =
        measure->reals == 0 ||
        (measure->integers > 0 && (long double)measure->greatest >= measure->real_greatest);
    return is_integer ? integer_value(measure->greatest) : real_value(measure->real_greatest);
}

/* Hoare's selection: the item that a sort would put at `rank`. */
static int64_t select_rank(int64_t *items, int count, int rank)
{
    for (int low = 0, high = count - 1; low < high;) {
        int64_t pivot = items[rank];
        int left = low;
        int right = high;
        while (left <= right) {
            while (items[left] < pivot) {
                left++;
            }
            while (items[right] > pivot) {
                right--;
            }
            if (left <= right) {
                int64_t item = items[left];
                items[left++] = items[right];
                items[right--] = item;
            }
        }
        low = right < rank ? left : low;
        high = rank < left ? right : high;
    }
    return items[rank];
}

/* For integers, the middle of the whole numbers in it, so that small ones come back exactly. */
static long double bucket_middle(uint32_t bucket, bool is_integer)
{
    long double start = bucket_start(bucket);
    long double middle =
        (struct value){.bits = (2 * (uint64_t)bucket + 1) << (MEASURE_BUCKET_SHIFT - 1)}.real;
    return is_integer ? MAX(start, ceill(middle) - 1) : middle;
}

/* `rank` counts from 0. */
static long double estimate(const struct measure *measure, uint64_t rank)
{
    bool is_integer = measure->reals == 0;
    const struct buckets *negative = &measure->negative;
    for (uint32_t i = negative->size; i-- > 0; rank -= negative->counts[i]) {
        if (rank < negative->counts[i]) {
            return -bucket_middle(negative->first + i, is_integer);
        }
    }
    if (rank < measure->zeros) {
        return 0;
    }
    rank -= measure->zeros;
    const struct buckets *positive = &measure->positive;
    uint32_t at = 0;
    for (; at + 1 < positive->size && rank >= positive->counts[at]; at++) {
        rank -= positive->counts[at];
    }
    return bucket_middle(positive->first + at, is_integer);
}

static long double as_number(struct value value)
{
    return value.type == VALUE_INT ? (long double)value.integer : value.real;
}

struct value measure_quantile(struct measure *measure, unsigned percent)
{
    uint64_t rank = (uint64_t)(((__int128)measure_count(measure) * percent + 99) / 100) - 1;
    if (!measure->has_buckets) {
        int64_t exact = select_rank(measure->exact, (int)measure->exact_count, (int)rank);
        return measure->reals == 0 ? integer_value(exact)
                                   : real_value(exact_as_real(measure, exact));
    }
    long double number = estimate(measure, rank);
    number = MAX(number, as_number(measure_least(measure)));
    number = MIN(number, as_number(measure_greatest(measure)));
    return measure->reals == 0 ? integer_value((int64_t)number) : real_value((double)number);
}
