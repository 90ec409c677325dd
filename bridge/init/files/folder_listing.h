/* The entries of a folder, in byte order, less ".", ".." and unfinished uploads. */
#pragma once

#include "base/error.h"

#include <dirent.h>

typedef struct {
    struct dirent **entries; /* each with its d_type known */
    int count;
} folder_listing;

#define AUTO_LISTING AUTO(folder_listing_release)

MUST_CHECK bool folder_listing_read(const char *path, folder_listing *out, error *err);
void folder_listing_release(folder_listing *listing);
