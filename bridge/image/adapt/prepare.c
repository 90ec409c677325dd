#include "image/adapt/prepare.h"

#include "base/alloc.h"
#include "base/dir.h"
#include "base/file.h"
#include "builder/layout.h"
#include "image/adapt/access.h"
#include "image/adapt/accounts.h"
#include "image/adapt/glibc.h"
#include "image/files.h"
#include "templates/image_layout.h"

#include <sys/stat.h>

static const char *const SHARED_FOLDERS[] = {"/run",  "/tmp", "/var/tmp", "/opt",
                                             "/home", "/mnt", "/media",   "/srv"};

static bool share_folders(error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(SHARED_FOLDERS); i++) {
        if (!file_make_dirs(AT_FDCWD, SHARED_FOLDERS[i], 0755, err))
            return false;
        if (chmod(SHARED_FOLDERS[i], 01777) < 0)
            return error_errno(err, errno, "set the mode of %s", SHARED_FOLDERS[i]);
    }
    return true;
}

/* Ours replaces the image's, but for the libraries that it preloads. */
static bool add_setting(const char *name, error *err)
{
    AUTO_FREE char *source = xasprintf(IMAGE_SETTINGS "/%s", name);
    AUTO_FREE char *path = xasprintf("/etc/%s", name);
    AUTO_FREE char *ours = files_read(source);
    AUTO_FREE char *kept = strcmp(name, "ld.so.preload") == 0 ? files_read(path) : xstrdup("");
    AUTO_FREE char *both = xasprintf("%s%s", strstr(kept, ours) ? "" : ours, kept);
    return files_replace(path, both, err);
}

static bool add_settings(error *err)
{
    AUTO_DIR DIR *settings = opendir(IMAGE_SETTINGS);
    if (!settings)
        return error_errno(err, errno, "open " IMAGE_SETTINGS);
    for (const char *name; (name = dir_next(settings));)
        if (!add_setting(name, err))
            return false;
    return access("/etc/apt", F_OK) < 0 || files_replace(LAYOUT_APT_FILE, LAYOUT_APT_SETTINGS, err);
}

bool prepare_root(error *err)
{
    return glibc_require(err) && share_folders(err) && accounts_add_user(err) &&
           access_let_user_write(LAYOUT_HOME, err) && add_settings(err);
}
