#include "common/base/units.h"

#include "common/base/clock.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct unit {
    const char *spellings; /* Separated by spaces. Case does not matter. */
    uint64_t scale;
};

struct quantity {
    const char *noun;
    const char *examples;
    const char *unit_names;
    const char *smallest;
    const char *largest;
    uint64_t max;
    bool has_parts;           /* As in 1h30m. */
    const struct unit *units; /* Ends with a scale of 0. */
};

static const struct unit size_units[] = {
    {"B By byte bytes", 1},          {"kB", UINT64_C(1000)},
    {"MB", UINT64_C(1000000)},       {"GB", UINT64_C(1000000000)},
    {"TB", UINT64_C(1000000000000)}, {"KiB Ki", UINT64_C(1) << 10},
    {"MiB Mi", UINT64_C(1) << 20},   {"GiB Gi", UINT64_C(1) << 30},
    {"TiB Ti", UINT64_C(1) << 40},   {NULL, 0},
};

static const struct unit duration_units[] = {
    {"ns nanosecond nanoseconds", 1},
    /* With the micro sign, and with the Greek letter. */
    {"us \u00b5s \u03bcs microsecond microseconds", NS_PER_US},
    {"ms millisecond milliseconds", NS_PER_MS},
    {"s sec secs second seconds", NS_PER_SECOND},
    {"m min mins minute minutes", NS_PER_MINUTE},
    {"h hr hrs hour hours", NS_PER_HOUR},
    {"d day days", NS_PER_DAY},
    {"w week weeks", 7 * NS_PER_DAY},
    {NULL, 0},
};

static const struct quantity sizes = {
    .noun = "size",
    .examples = "64MiB or 1.5GB",
    .unit_names = "B, kB, MB, GB, TB, KiB, MiB, GiB or TiB",
    .smallest = "1B",
    .largest = "16777215TiB",
    .max = UINT64_MAX,
    .units = size_units,
};

static const struct quantity durations = {
    .noun = "duration",
    .examples = "500ms, 1h30m or 7d",
    .unit_names = "ns, us, ms, s, m, h, d or w",
    .smallest = "1ns",
    .largest = "106751d",
    .max = INT64_MAX,
    .has_parts = true,
    .units = duration_units,
};

/* A number and its unit, as typed. */
struct part {
    const char *whole;
    size_t whole_digits;
    const char *fraction;
    size_t fraction_digits;
    const char *unit;
    size_t unit_size;
};

static const char *skip_spaces(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* Returns what follows the part. */
static const char *scan_part(const char *at, struct part *part)
{
    part->whole = at;
    part->whole_digits = strspn(at, "0123456789");
    at += part->whole_digits;
    part->fraction = at + (*at == '.');
    part->fraction_digits = strspn(part->fraction, "0123456789");
    part->unit = skip_spaces(part->fraction + part->fraction_digits);
    at = part->unit;
    while (g_ascii_isalpha(*at) || (guchar)*at >= 0x80) {
        at++;
    }
    part->unit_size = (size_t)(at - part->unit);
    return skip_spaces(at);
}

static bool has_fraction(const struct part *part)
{
    return strspn(part->fraction, "0") < part->fraction_digits;
}

static bool is_zero(const struct part *part)
{
    return strspn(part->whole, "0") == part->whole_digits && !has_fraction(part);
}

/* Returns 0 if there is no such unit. */
static uint64_t find_scale(const struct unit *units, const struct part *part)
{
    /* Elsewhere a lone M means months or millions. */
    if (part->unit_size == 1 && part->unit[0] == 'M') {
        return 0;
    }
    for (const struct unit *unit = units; unit->scale != 0; unit++) {
        for (const char *at = unit->spellings; *at != '\0';) {
            size_t size = strcspn(at, " ");
            if (size == part->unit_size && g_ascii_strncasecmp(at, part->unit, size) == 0) {
                return unit->scale;
            }
            at = skip_spaces(at + size);
        }
    }
    return 0;
}

/* Rounds down. False on overflow. */
static bool scale_part(const struct part *part, uint64_t scale, uint64_t *amount)
{
    uint64_t whole = 0;
    for (size_t i = 0; i < part->whole_digits; i++) {
        if (!g_uint64_checked_mul(&whole, whole, 10) ||
            !g_uint64_checked_add(&whole, whole, (uint64_t)(part->whole[i] - '0'))) {
            return false;
        }
    }
    /* From the last digit, so that any number of decimals is exact. */
    uint64_t fraction = 0;
    for (size_t i = part->fraction_digits; i > 0; i--) {
        fraction = (fraction + (uint64_t)(part->fraction[i - 1] - '0') * scale) / 10;
    }
    return g_uint64_checked_mul(&whole, whole, scale) &&
           g_uint64_checked_add(amount, whole, fraction);
}

static bool refuse_form(const struct quantity *quantity, const char *string, struct error *err)
{
    return error_set(err, ERROR_INVALID, "'%.60s' is not a %s; write a number and a unit, like %s",
                     string, quantity->noun, quantity->examples);
}

static bool refuse_unit(const struct quantity *quantity, const char *string,
                        const struct part *part, struct error *err)
{
    if (part->unit_size == 0) {
        return error_set(err, ERROR_INVALID, "the %s '%.60s' needs a unit: %s, like %s",
                         quantity->noun, string, quantity->unit_names, quantity->examples);
    }
    char letter = g_ascii_toupper(part->unit[0]);
    if (quantity == &sizes && part->unit_size == 1 && strchr("KMGT", letter) != NULL) {
        return error_set(err, ERROR_INVALID,
                         "the size '%.60s' is ambiguous; write %ciB for powers of 1024 or %cB "
                         "for powers of 1000",
                         string, letter, letter);
    }
    return error_set(err, ERROR_INVALID, "the %s '%.60s' has an unknown unit; use %s",
                     quantity->noun, string, quantity->unit_names);
}

static bool add_part(const struct quantity *quantity, const char *string, const struct part *part,
                     uint64_t scale, uint64_t *total, struct error *err)
{
    uint64_t amount = 0;
    if (!scale_part(part, scale, &amount) || amount > quantity->max - *total) {
        return error_set(err, ERROR_LIMIT, "the %s '%.60s' is too large; write at most %s",
                         quantity->noun, string, quantity->largest);
    }
    if (has_fraction(part) && (scale == 1 || amount == 0)) {
        return error_set(err, ERROR_INVALID, "the %s '%.60s' is too fine; write a multiple of %s",
                         quantity->noun, string, quantity->smallest);
    }
    *total += amount;
    return true;
}

static bool parse_quantity(const struct quantity *quantity, const char *string, uint64_t *total,
                           struct error *err)
{
    const char *at = skip_spaces(string);
    if (*at == '-') {
        return error_set(err, ERROR_INVALID, "the %s '%.60s' is negative; write one like %s",
                         quantity->noun, string, quantity->examples);
    }
    *total = 0;
    uint64_t last_scale = UINT64_MAX;
    do {
        struct part part;
        at = scan_part(at, &part);
        bool has_more = *at != '\0';
        if (part.whole_digits + part.fraction_digits == 0 ||
            (has_more && (part.unit_size == 0 || !quantity->has_parts))) {
            return refuse_form(quantity, string, err);
        }
        if (part.unit_size == 0 && is_zero(&part)) {
            return true;
        }
        uint64_t scale = find_scale(quantity->units, &part);
        if (scale == 0) {
            return refuse_unit(quantity, string, &part, err);
        }
        if (scale >= last_scale) {
            return error_set(err, ERROR_INVALID,
                             "the %s '%.60s' must go from larger units to smaller, like 1h30m",
                             quantity->noun, string);
        }
        if (!add_part(quantity, string, &part, scale, total, err)) {
            return false;
        }
        last_scale = scale;
    } while (*at != '\0');
    return true;
}

bool units_parse_size(const char *string, uint64_t *bytes, struct error *err)
{
    uint64_t total = 0;
    if (!parse_quantity(&sizes, string, &total, err)) {
        return false;
    }
    *bytes = total;
    return true;
}

bool units_parse_duration(const char *string, int64_t *ns, struct error *err)
{
    uint64_t total = 0;
    if (!parse_quantity(&durations, string, &total, err)) {
        return false;
    }
    *ns = (int64_t)total;
    return true;
}

/* In the first of `names`, each `step` times the last, that keeps the number under `step`. */
static struct units_text format_scaled(const char *sign, uint64_t amount, unsigned step,
                                       const char *const *names)
{
    double scaled = (double)amount;
    while (scaled >= step - 0.5 && names[1] != NULL) {
        scaled /= step;
        names++;
    }
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_ascii_formatd(digits, sizeof digits, scaled < 100 ? "%.3g" : "%.0f", scaled);
    struct units_text out;
    g_snprintf(out.text, sizeof out.text, "%s%s%s", sign, digits, *names);
    return out;
}

struct units_text units_format_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", NULL};
    /* Rounding must not carry it past what the parser takes. */
    return format_scaled("", MIN(bytes, UINT64_MAX << 40), 1024, names);
}

/* From a minute up, people read 1m40s more easily than 1.67m. */
static struct units_text format_in_two_units(const char *sign, uint64_t ns)
{
    static const uint64_t scales[] = {NS_PER_DAY, NS_PER_HOUR, NS_PER_MINUTE, NS_PER_SECOND};
    static const char names[] = "dhms";
    size_t large = 0;
    while (ns < scales[large]) {
        large++;
    }
    uint64_t rest = ns % scales[large] / scales[large + 1];
    struct units_text out;
    int size = g_snprintf(out.text, sizeof out.text, "%s%" PRIu64 "%c", sign, ns / scales[large],
                          names[large]);
    if (rest > 0) {
        g_snprintf(out.text + size, sizeof out.text - (size_t)size, "%" PRIu64 "%c", rest,
                   names[large + 1]);
    }
    return out;
}

struct units_text units_format_duration(int64_t ns)
{
    static const char *const names[] = {"ns", "us", "ms", "s", NULL};
    const char *sign = ns < 0 ? "-" : "";
    uint64_t length_ns = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
    if (length_ns >= NS_PER_MINUTE) {
        return format_in_two_units(sign, length_ns);
    }
    return ns == 0 ? (struct units_text){"0s"} : format_scaled(sign, length_ns, 1000, names);
}
