/* Any text is either a recipe, or is refused with the file's name and a line. */
#include "builder/recipe.h"

#include <assert.h>
#include <stdint.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    error err = {0};
    AUTO_RECIPE recipe *r = recipe_parse((span){(const char *)data, size}, "t.yaml", &err);
    unsigned line = 0;
    assert(r || (sscanf(err.message, "t.yaml:%u: ", &line) == 1 && line > 0));
    return 0;
}
