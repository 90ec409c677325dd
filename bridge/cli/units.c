#include "cli/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static const struct {
    const char *suffix;
    int64_t seconds;
} time_units[] = {{"d", 24 * 60 * 60}, {"h", 60 * 60}, {"m", 60}, {"s", 1}};

units_text units_size(int64_t bytes)
{
    static const char *const names[] = {"B", "kB", "MB", "GB", "TB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1000 && unit + 1 < ARRAY_LEN(names); unit++)
        amount /= 1000;
    units_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit ? 1 : 0, amount, names[unit]);
    return out;
}

static units_text units_duration(int64_t seconds)
{
    size_t unit = 0;
    while (seconds < time_units[unit].seconds && unit + 1 < ARRAY_LEN(time_units))
        unit++;
    units_text out;
    snprintf(out.text, sizeof out.text, "%" PRId64 "%s", seconds / time_units[unit].seconds,
             time_units[unit].suffix);
    return out;
}

units_text units_age(const char *moment)
{
    struct tm parts = {0};
    if (!moment || !strptime(moment, "%Y-%m-%dT%H:%M:%S", &parts))
        return (units_text){"-"};
    return units_duration(time(NULL) - timegm(&parts));
}

bool units_parse_duration(const char *text, int64_t *seconds, error *err)
{
    char *suffix;
    errno = 0;
    int64_t count = strtoll(text, &suffix, 10);
    bool is_number = isdigit((unsigned char)text[0]) && errno == 0;
    for (size_t i = 0; is_number && i < ARRAY_LEN(time_units); i++) {
        if (strcasecmp(*suffix ? suffix : "s", time_units[i].suffix) == 0 &&
            !__builtin_mul_overflow(count, time_units[i].seconds, seconds))
            return true;
    }
    return error_set(err, ERR_INVALID, "'%s' is not a length of time like 90s, 15m, 12h or 30d",
                     text);
}

units_text units_moment(const char *moment)
{
    units_text out = {"-"};
    if (moment)
        snprintf(out.text, sizeof out.text, "%.19sZ", moment);
    return out;
}

bool units_parse_time(const char *text, int64_t *epoch_s)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest && *rest)
        rest = strptime(rest, "T%H:%M:%SZ", &parts);
    /* timegm would carry the 31st of a shorter month into the next. */
    int day = parts.tm_mday;
    *epoch_s = timegm(&parts);
    return rest && !*rest && parts.tm_mday == day;
}

bool units_parse_moment(const char *text, int64_t *epoch_s, error *err)
{
    int64_t ago_s;
    if (units_parse_time(text, epoch_s))
        return true;
    /* A bare number might be meant as a year, or as seconds since the epoch. */
    if (!text[strspn(text, "0123456789")] || !units_parse_duration(text, &ago_s, NULL))
        return error_set(err, ERR_INVALID,
                         "'%s' is not like 2027-01-31, 2027-01-31T09:00:00Z or 12h", text);
    *epoch_s = ago_s < time(NULL) ? time(NULL) - ago_s : 0;
    return true;
}
