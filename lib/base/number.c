#include "base/number.h"

bool number_parse(const char *text, int64_t min, int64_t max, int64_t *out)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < min || number > max)
        return false;
    *out = number;
    return true;
}
