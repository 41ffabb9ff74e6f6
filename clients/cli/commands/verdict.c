#include "clients/cli/commands/verdict.h"

#include "clients/cli/client/profile_reply.h"
#include "clients/cli/output/output.h"

#include <math.h>
#include <stdlib.h>

/* Doubles are rounded, and that alone must not pass a limit. */
#define ROUNDING 1e-12L

enum {
    BLAMED_MAX = 5
};

bool verdict_read_rule(const struct options *options, struct verdict_rule *rule, struct error *err)
{
    const char *typed = options_text(options, FLAG_FAIL_OVER);
    *rule = (struct verdict_rule){options_number(options, FLAG_NORMALIZE), typed != NULL, 0};
    if (typed == NULL) {
        return true;
    }
    g_autofree char *text = g_strstrip(g_strdup(typed));
    g_autofree char *digits = g_strndup(text, strspn(text, G_CSET_DIGITS "."));
    char *end = NULL;
    rule->percent = strtold(digits, &end);
    const char *unit = g_strchug(text + strlen(digits));
    bool is_number = end > digits && *end == '\0';
    if (is_number && *unit == '\0' && rule->percent != 0) {
        return error_set(err, ERROR_INVALID,
                         "--fail-over is '%.100s', which could be a fraction or a percentage; "
                         "write it with %%, such as 10%%",
                         typed);
    }
    return (is_number && (*unit == '\0' || strcmp(unit, "%") == 0)) ||
           error_set(err, ERROR_INVALID,
                     "--fail-over is '%.100s'; it must be a percentage, such as 10%% or 2.5%%",
                     typed);
}

static long double scaled_base(const struct json_node *reply)
{
    const struct json_node *base = json_node_member(reply, "base");
    return profile_reply_value(base, "total") * profile_reply_value(base, "scale");
}

long double verdict_measure(const struct json_node *reply)
{
    return fabsl(scaled_base(reply));
}

long double verdict_growth(const struct json_node *function, const char *member)
{
    const char *base = strcmp(member, "self") == 0 ? "base_self" : "base_total";
    return profile_reply_value(function, member) - profile_reply_value(function, base);
}

static bool is_too_much(const struct verdict_rule *rule, const struct json_node *reply,
                        long double growth)
{
    return rule->has_limit && growth > verdict_measure(reply) * (rule->percent / 100 + ROUNDING);
}

bool verdict_blames(const struct verdict_rule *rule, const struct json_node *reply,
                    const struct json_node *function)
{
    return is_too_much(rule, reply,
                       MAX(verdict_growth(function, "self"), verdict_growth(function, "total")));
}

static bool is_side_sound(const struct json_node *side, const char *name)
{
    uint64_t lost = reply_count(side, "own_lost");
    if (reply_count(side, "samples") == 0) {
        output_note("cannot compare: %s has no samples", name);
    }
    if (lost > 0) {
        output_note("cannot compare: %s may lack samples, since %s event%s lost; "
                    "'tailrace query kind=loss' says where and why",
                    name, output_format_count(lost).text, lost == 1 ? " was" : "s were");
    }
    return reply_count(side, "samples") > 0 && lost == 0;
}

static bool is_sound(const struct verdict_rule *rule, const struct json_node *reply)
{
    const struct json_node *base = json_node_member(reply, "base");
    bool is_base_sound = is_side_sound(base, "the base");
    if (!is_side_sound(reply, "the profile") || !is_base_sound) {
        return false;
    }
    if (rule->is_normalized &&
        MIN(profile_reply_value(reply, "total"), profile_reply_value(base, "total")) <= 0) {
        output_note("cannot compare shares, since a total is not above 0; leave out --normalize");
        return false;
    }
    if (rule->has_limit && reply_count(reply, "more") > 0) {
        output_note("cannot compare more than %d functions; narrow the filters",
                    PROFILE_FUNCTIONS_MAX);
        return false;
    }
    return true;
}

static void note_regression(const struct verdict_rule *rule, const struct json_node *reply,
                            const char *what, long double growth)
{
    long double measure = verdict_measure(reply);
    g_autofree char *amount = profile_reply_describe(reply, growth);
    if (measure > 0) {
        output_note("regression: %s grew by %s, which is %.2Lf%% of the base; the limit is %Lg%%",
                    what, amount, 100 * growth / measure, rule->percent);
    } else {
        output_note("regression: %s grew by %s, and the base's total is 0", what, amount);
    }
}

/* Its callers grow with a function, so they are named only if none grew too much by itself. */
static size_t note_functions(const struct verdict_rule *rule, const struct json_node *reply,
                             const char *member)
{
    const struct json_node *functions = json_node_member(reply, "functions");
    size_t count = 0;
    for (const struct json_node *at = NULL; (at = json_node_next(functions, at)) != NULL;) {
        long double growth = verdict_growth(at, member);
        if (is_too_much(rule, reply, growth) && count++ < BLAMED_MAX) {
            g_autofree char *what =
                g_strconcat(profile_reply_text(at, "name").data,
                            strcmp(member, "self") == 0 ? "" : ", with what it calls,", NULL);
            note_regression(rule, reply, what, growth);
        }
    }
    return count;
}

/* Two standard errors of the difference of two shares near a half, where it is greatest. */
static void note_noise(const struct verdict_rule *rule, const struct json_node *reply)
{
    double samples = (double)reply_count(reply, "samples");
    double base_samples = (double)reply_count(json_node_member(reply, "base"), "samples");
    double noise_percent = 100 * sqrt(1 / samples + 1 / base_samples);
    struct text type = profile_reply_text(reply, "type");
    bool is_sampled = text_equal(type, text_of("cpu")) || text_equal(type, text_of("alloc"));
    if (is_sampled && noise_percent > rule->percent) {
        output_note("warning: with so few samples, chance alone can move a function by %.2g%%; "
                    "profile for longer, or raise --fail-over",
                    MIN(noise_percent, 99));
    }
}

enum cli_status verdict_pass(const struct verdict_rule *rule, const struct json_node *reply)
{
    if (!is_sound(rule, reply)) {
        return CLI_FAILED;
    }
    if (!rule->has_limit) {
        return CLI_DONE;
    }
    note_noise(rule, reply);
    long double growth = profile_reply_value(reply, "total") - scaled_base(reply);
    bool has_total_grown = !rule->is_normalized && is_too_much(rule, reply, growth);
    if (has_total_grown) {
        note_regression(rule, reply, "the total", growth);
    }
    if (note_functions(rule, reply, "self") > 0 || has_total_grown ||
        note_functions(rule, reply, "total") > 0) {
        return CLI_REGRESSION;
    }
    output_note("nothing grew by more than %Lg%% of the base", rule->percent);
    return CLI_DONE;
}
