#include "base/number.h"

#include <string.h>

bool number_from_real(double real, int64_t *out)
{
    /* From here on, a double no longer tells neighbouring integers apart. */
    const double limit = 0x1p53;
    if (!(real > -limit && real < limit) || real != (double)(int64_t)real)
        return false;
    *out = (int64_t)real;
    return true;
}

bool number_parse(const char *text, int64_t min, int64_t max, int64_t *out)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    bool is_real = *end && strchr(".eE", *end);
    if (is_real && !number_from_real(strtod(text, &end), &number))
        return false;
    if (errno || end == text || *end || number < min || number > max)
        return false;
    *out = number;
    return true;
}
