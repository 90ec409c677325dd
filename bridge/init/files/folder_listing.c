#include "init/files/folder_listing.h"

#include "init/files/draft.h"
#include "init/files/file_path.h"

#include <sys/stat.h>

static int is_shown(const struct dirent *entry)
{
    const char *name = entry->d_name;
    return strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && draft_kind_of(name) == DRAFT_NONE;
}

bool folder_listing_read(const char *path, folder_listing *out, error *err)
{
    int count = scandir(path, &out->entries, is_shown, alphasort);
    if (count < 0)
        return error_errno(err, errno, "list %s", path);
    out->count = count;
    for (int i = 0; i < count; i++) {
        struct dirent *entry = out->entries[i];
        if (entry->d_type != DT_UNKNOWN)
            continue;
        AUTO_FREE char *entry_path = file_path_join(path, entry->d_name);
        struct stat status;
        if (lstat(entry_path, &status) == 0)
            entry->d_type = IFTODT(status.st_mode);
    }
    return true;
}

void folder_listing_release(folder_listing *listing)
{
    while (listing->count > 0)
        free(listing->entries[--listing->count]);
    free(TAKE(listing->entries));
}

bool folder_listing_write(init_call *call, const char *folder, const folder_listing *listing,
                          int64_t depth, json_t *(*describe)(const char *path, error *err),
                          error *err)
{
    for (int i = 0; i < listing->count; i++) {
        AUTO_FREE char *path = file_path_join(folder, listing->entries[i]->d_name);
        json_t *entry = describe(path, NULL);
        if (entry && !init_call_write_item(call, entry, err))
            return false;
        AUTO_LISTING folder_listing inner = {0};
        if (depth > 1 && listing->entries[i]->d_type == DT_DIR &&
            folder_listing_read(path, &inner, NULL) &&
            !folder_listing_write(call, path, &inner, depth - 1, describe, err))
            return false;
    }
    return true;
}
