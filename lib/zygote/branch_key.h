/* Names a branch of a zygote (branches.h). The empty key names the zygote itself. */
#pragma once

#include "base/span.h"

enum { BRANCH_KEY_MAX_LEN = 15 };

typedef struct {
    char text[BRANCH_KEY_MAX_LEN + 1];
} branch_key;

/* Any bytes make a key. What is cut off is only left to an ordinary import. */
static inline branch_key branch_key_of(span text)
{
    branch_key key = {0};
    for (size_t i = 0; i < text.len && i < BRANCH_KEY_MAX_LEN; i++)
        key.text[i] = text.data[i];
    return key;
}
