/* Reads the little that is needed of S3's XML. */
#pragma once

#include "base/span.h"

/* Finds the next element of that name, and leaves *xml after it. Its text stays escaped. */
bool listing_next(span *xml, const char *element, span *text);
