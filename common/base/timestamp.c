#include "common/base/timestamp.h"

#include "common/base/clock.h"
#include "common/base/units.h"

#include <glib.h>
#include <string.h>

#define DIGITS "0123456789"
#define SPACES " \t\r\n"

enum {
    SECONDS_PER_DAY = 86400,
    UNIX_EPOCH_JULIAN = 719163, /* 1970-01-01, as GDate counts days. */
};

/* A time as written. */
struct civil {
    int year;
    int month;
    int day;
    int hour;
    int minute;
    int second;
    int64_t fraction_ns;
    int offset_minutes;
};

/* Each take_ function moves `*at` past what it reads. */

static bool take_char(const char **at, const char *choices)
{
    if (**at == '\0' || strchr(choices, **at) == NULL) {
        return false;
    }
    (*at)++;
    return true;
}

static bool take_word(const char **at, const char *word)
{
    if (g_ascii_strncasecmp(*at, word, strlen(word)) != 0) {
        return false;
    }
    *at += strlen(word);
    return true;
}

static void take_spaces(const char **at)
{
    *at += strspn(*at, SPACES);
}

static bool take_number(const char **at, int least_digits, int most_digits, int *number)
{
    int digits = 0;
    for (*number = 0; digits < most_digits && g_ascii_isdigit(**at); digits++) {
        *number = *number * 10 + (*(*at)++ - '0');
    }
    return digits >= least_digits;
}

/* Decimals past the ninth are dropped. */
static int64_t take_fraction_ns(const char **at)
{
    int64_t ns = 0;
    for (int64_t place = NS_PER_SECOND / 10; g_ascii_isdigit(**at); place /= 10) {
        ns += (*(*at)++ - '0') * place;
    }
    return ns;
}

static bool take_date(const char **at, struct civil *civil)
{
    return take_number(at, 4, 4, &civil->year) && take_char(at, "-/") &&
           take_number(at, 1, 2, &civil->month) && take_char(at, "-/") &&
           take_number(at, 1, 2, &civil->day);
}

static bool take_clock(const char **at, struct civil *civil)
{
    if (!take_number(at, 1, 2, &civil->hour) || !take_char(at, ":") ||
        !take_number(at, 2, 2, &civil->minute)) {
        return false;
    }
    if (!take_char(at, ":")) {
        return true;
    }
    if (!take_number(at, 2, 2, &civil->second)) {
        return false;
    }
    if (take_char(at, ".,")) {
        const char *first = *at;
        civil->fraction_ns = take_fraction_ns(at);
        return *at > first;
    }
    return true;
}

static bool take_offset(const char **at, struct civil *civil)
{
    int sign = **at == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;
    if (!take_char(at, "+-") || !take_number(at, 2, 2, &hours)) {
        return false;
    }
    if ((take_char(at, ":") || g_ascii_isdigit(**at)) && !take_number(at, 2, 2, &minutes)) {
        return false;
    }
    civil->offset_minutes = sign * (hours * 60 + minutes);
    return hours < 24 && minutes < 60;
}

/* The zone, if any, must end the string. */
static bool take_zone(const char **at, struct civil *civil)
{
    take_spaces(at);
    if (!take_word(at, "Z") && !take_word(at, "UTC") && !take_word(at, "GMT") && **at != '\0' &&
        !take_offset(at, civil)) {
        return false;
    }
    take_spaces(at);
    return **at == '\0';
}

static bool refuse_form(const char *string, struct error *err)
{
    const char *at = string + strspn(string, SPACES);
    int number = 0;
    if (take_number(&at, 1, 2, &number) && take_char(&at, "-/.") &&
        take_number(&at, 1, 2, &number) && take_char(&at, "-/.")) {
        return error_set(err, ERROR_INVALID,
                         "the date '%.60s' is ambiguous; write the year first, like 2026-12-25",
                         string);
    }
    return error_set(err, ERROR_INVALID,
                     "'%.60s' is not a time; write one like 2026-12-25T10:43:44Z", string);
}

static bool refuse_zone(const char *string, const char *zone, struct error *err)
{
    bool lost_plus = zone[0] == ' ' && g_ascii_isdigit(zone[1]);
    return error_set(err, ERROR_INVALID,
                     "the time '%.60s' has an unknown or ambiguous zone; use a 24-hour clock and "
                     "end with Z or an offset like +02:00%s",
                     string, lost_plus ? " (in a URL, write + as %2B)" : "");
}

static bool refuse_range(const char *string, struct error *err)
{
    return error_set(err, ERROR_LIMIT,
                     "the time '%.60s' is outside the years that 64-bit nanoseconds hold, "
                     "1677-09-21 to 2262-04-11",
                     string);
}

static bool join_ns(int64_t seconds, int64_t fraction_ns, int64_t *ns)
{
    __int128 sum = (__int128)seconds * NS_PER_SECOND + fraction_ns;
    if (sum < INT64_MIN || sum > INT64_MAX) {
        return false;
    }
    *ns = (int64_t)sum;
    return true;
}

static bool date_exists(const struct civil *civil)
{
    return g_date_valid_dmy((GDateDay)civil->day, (GDateMonth)civil->month, (GDateYear)civil->year);
}

static bool civil_to_ns(const struct civil *civil, const char *string, int64_t *ns,
                        struct error *err)
{
    if (civil->year == 0) {
        return refuse_range(string, err);
    }
    if (!date_exists(civil)) {
        return error_set(err, ERROR_INVALID,
                         "the date in '%.60s' does not exist; the order is year-month-day", string);
    }
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_dmy(&date, (GDateDay)civil->day, (GDateMonth)civil->month, (GDateYear)civil->year);
    int64_t days = (int64_t)g_date_get_julian(&date) - UNIX_EPOCH_JULIAN;
    int64_t minutes = civil->hour * 60 + civil->minute - civil->offset_minutes;
    int64_t seconds = days * SECONDS_PER_DAY + minutes * 60 + civil->second;
    /* Unix time has no leap second, so one counts as the midnight after it. */
    bool is_leap = civil->second == 60 && seconds % SECONDS_PER_DAY == 0;
    if (civil->hour > 23 || civil->minute > 59 || (civil->second > 59 && !is_leap)) {
        return error_set(err, ERROR_INVALID,
                         "the time of day in '%.60s' does not exist; write 00:00:00 to 23:59:59",
                         string);
    }
    return join_ns(seconds, civil->fraction_ns, ns) || refuse_range(string, err);
}

bool timestamp_parse_rfc3339(const char *string, int64_t *ns, struct error *err)
{
    struct civil civil = {0};
    const char *at = string;
    take_spaces(&at);
    if (!take_date(&at, &civil)) {
        return refuse_form(string, err);
    }
    if (at[strspn(at, SPACES)] != '\0') {
        if (!take_char(&at, "Tt ") || !take_clock(&at, &civil)) {
            return refuse_form(string, err);
        }
        const char *zone = at;
        if (!take_zone(&at, &civil)) {
            return refuse_zone(string, zone, err);
        }
    }
    return civil_to_ns(&civil, string, ns, err);
}

static bool is_compact_date(const char *at)
{
    struct civil civil = {0};
    return take_number(&at, 4, 4, &civil.year) && take_number(&at, 2, 2, &civil.month) &&
           take_number(&at, 2, 2, &civil.day) && *at == '\0' && civil.year >= 1970 &&
           civil.year <= 2262 && date_exists(&civil);
}

/* For a number too large to be seconds. */
static bool refuse_finer_unit(const char *string, struct error *err)
{
    static const char *const names[] = {"milliseconds", "microseconds", "nanoseconds"};
    size_t digits = strspn(string, DIGITS);
    if (digits < 12 || digits > 19) {
        return refuse_range(string, err);
    }
    size_t thousands = (digits - 9) / 3;
    int whole = (int)(digits - 3 * thousands);
    return error_set(err, ERROR_INVALID,
                     "the time '%.60s' looks like Unix %s; write seconds, like %.*s.%.*s", string,
                     names[thousands - 1], whole, string, (int)(3 * thousands), string + whole);
}

static bool parse_unix(const char *string, int64_t *ns, struct error *err)
{
    if (is_compact_date(string)) {
        return error_set(err, ERROR_INVALID,
                         "the time '%s' is ambiguous; write %.4s-%.2s-%.2s for the date, or %s.0 "
                         "for Unix seconds",
                         string, string, string + 4, string + 6, string);
    }
    /* It saturates, which join_ns() then refuses. */
    int64_t seconds = g_ascii_strtoll(string, NULL, 10);
    const char *at = string + strspn(string, DIGITS);
    int64_t fraction_ns = take_char(&at, ".") ? take_fraction_ns(&at) : 0;
    return join_ns(seconds, fraction_ns, ns) || refuse_finer_unit(string, err);
}

static bool is_decimal(const char *string)
{
    const char *at = string + strspn(string, DIGITS);
    if (at > string && take_char(&at, ".")) {
        at += strspn(at, DIGITS);
    }
    return at > string && *at == '\0';
}

/* Starts as no duration or plain number does: 2026-12, 12/25, 25.12.2026. */
static bool looks_like_date(const char *string)
{
    const char *at = string + strspn(string, DIGITS);
    if (at == string) {
        return false;
    }
    return take_char(&at, "-/") || (take_char(&at, ".") && at[strspn(at, DIGITS)] == '.');
}

static bool refuse_relative(const char *string, struct error *err)
{
    return error_set(err, ERROR_INVALID,
                     "'%.60s' is not a time; write one like 2026-12-25T10:43:44Z, 2026-12-25, "
                     "now, 5m (ago), now-5m, or Unix seconds",
                     string);
}

static bool parse_relative(const char *string, int64_t now_ns, int64_t *ns, struct error *err)
{
    const char *at = string;
    bool says_now = take_word(&at, "now");
    if (says_now && *at == '\0') {
        *ns = now_ns;
        return true;
    }
    take_spaces(&at);
    bool is_ahead = says_now && take_char(&at, "+");
    if (!is_ahead && !take_char(&at, "-") && says_now) {
        return refuse_relative(string, err);
    }
    int64_t length_ns = 0;
    if (!units_parse_duration(at, &length_ns, err)) {
        return says_now || err->code == ERROR_LIMIT ? false : refuse_relative(string, err);
    }
    int64_t sum = 0;
    if (__builtin_add_overflow(now_ns, is_ahead ? length_ns : -length_ns, &sum)) {
        return refuse_range(string, err);
    }
    *ns = sum;
    return true;
}

bool timestamp_parse(const char *string, int64_t now_ns, int64_t *ns, struct error *err)
{
    g_autofree char *trimmed = g_strstrip(g_strdup(string));
    if (is_decimal(trimmed)) {
        return parse_unix(trimmed, ns, err);
    }
    if (looks_like_date(trimmed)) {
        return timestamp_parse_rfc3339(trimmed, ns, err);
    }
    return parse_relative(trimmed, now_ns, ns, err);
}

static void put_digits(char *at, int digits, uint32_t number)
{
    for (int i = digits - 1; i >= 0; i--) {
        at[i] = (char)('0' + number % 10);
        number /= 10;
    }
}

/* Returns the remainder, which is never negative. */
static uint32_t divide_down(int64_t *number, int64_t divisor)
{
    int64_t rest = *number % divisor;
    *number = *number / divisor - (rest < 0);
    return (uint32_t)(rest < 0 ? rest + divisor : rest);
}

struct timestamp_text timestamp_format(int64_t ns)
{
    int64_t count = ns;
    uint32_t fraction_ns = divide_down(&count, NS_PER_SECOND);
    uint32_t second = divide_down(&count, SECONDS_PER_DAY);
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_julian(&date, (guint32)(count + UNIX_EPOCH_JULIAN));

    struct timestamp_text out = {"YYYY-MM-DDThh:mm:ss.nnnnnnnnnZ"};
    put_digits(out.text, 4, g_date_get_year(&date));
    put_digits(out.text + 5, 2, g_date_get_month(&date));
    put_digits(out.text + 8, 2, g_date_get_day(&date));
    put_digits(out.text + 11, 2, second / 3600);
    put_digits(out.text + 14, 2, second / 60 % 60);
    put_digits(out.text + 17, 2, second % 60);
    put_digits(out.text + 20, 9, fraction_ns);
    return out;
}
