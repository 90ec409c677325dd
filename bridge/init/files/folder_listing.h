/* The entries of a folder, in byte order, less ".", ".." and unfinished uploads. */
#pragma once

#include "base/error.h"
#include "init/call.h"

#include <dirent.h>

typedef struct {
    struct dirent **entries; /* each with its d_type known */
    int count;
} folder_listing;

#define AUTO_LISTING AUTO(folder_listing_release)

MUST_CHECK bool folder_listing_read(const char *path, folder_listing *out, error *err);
void folder_listing_release(folder_listing *listing);

/* Writes each entry as an item of the call's reply, down to `depth` levels. An entry that goes
 * meanwhile is passed over, and so is the inside of a folder that is closed. */
MUST_CHECK bool folder_listing_write(init_call *call, const char *folder,
                                     const folder_listing *listing, int64_t depth,
                                     json_t *(*describe)(const char *path, error *err), error *err);
