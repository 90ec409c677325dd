#include "builder/image_source.h"

#include "base/alloc.h"
#include "builder/dockerfile.h"
#include "builder/image_config.h"

#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>
#include <libgen.h>
#include <sys/stat.h>

static const char REGISTRY[] = "docker://";
static const char TRANSPORTS[] =
    "@(oci|oci-archive|docker-archive|docker-daemon|containers-storage):*";
static const char LOOPBACK[] =
    "@(localhost|127.+([0-9]).+([0-9]).+([0-9])|\\[::1\\])?(:+([0-9]))/*";
static const char PATH_LIKE[] = "@([./~]*|*.tar|*.tar.gz|*.tgz|Dockerfile|Containerfile)";
static const char DOCKERFILE[] = "*@(Dockerfile|Containerfile)*";

static bool fits(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool is_layout(const recipe *r, const char *name)
{
    AUTO_FREE char *marker = xasprintf("%s/oci-layout", name);
    AUTO_FREE char *path = recipe_find(r, marker, NULL);
    return path != NULL;
}

/* FOLDER, or FOLDER:TAG. */
static bool find_layout(image_source *source, const recipe *r, const char *text)
{
    AUTO_FREE char *folder = xstrndup(text, is_layout(r, text) ? strlen(text) : strcspn(text, ":"));
    if (!is_layout(r, folder))
        return false;
    source->dir = recipe_find(r, folder, NULL);
    source->name = xasprintf("oci:.%s", text + strlen(folder));
    return true;
}

/* `docker save` writes a manifest.json. Only names are read, and no compressed archive is. */
static bool is_oci_archive(const char *path)
{
    struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    bool has_layout = false, has_manifest = false;
    struct archive_entry *entry;
    int status = archive_read_open_filename(tar, path, 64 * KIB);
    while (status == ARCHIVE_OK && (status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK) {
        has_layout |= fits("?(./)oci-layout", archive_entry_pathname(entry) ?: "");
        has_manifest |= fits("?(./)manifest.json", archive_entry_pathname(entry) ?: "");
    }
    archive_read_free(tar);
    return has_layout && !has_manifest;
}

static bool use_file(image_source *source, const char *path, const recipe *r, const shelf *s,
                     bool fresh, error *err)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *name = strrchr(path, '/') + 1;
    source->dir = xstrdup(dirname(copy));
    source->name = fits(DOCKERFILE, name) && !fits("*.t?(ar|gz)*(.gz)", name)
                       ? dockerfile_build(path, source->dir, recipe_text(r, "name"), s, fresh, err)
                       : xasprintf("%s-archive:%s", is_oci_archive(path) ? "oci" : "docker", name);
    return source->name != NULL;
}

bool image_source_find(image_source *source, const recipe *r, const shelf *s, bool fresh,
                       error *err)
{
    const char *text = recipe_text(r, "image");
    if (find_layout(source, r, text))
        return true;
    AUTO_FREE char *path = recipe_find(r, text, err);
    struct stat info;
    if (path && stat(path, &info) == 0 && S_ISREG(info.st_mode))
        return use_file(source, path, r, s, fresh, err);
    bool has_transport = fits(TRANSPORTS, text);
    if (!has_transport && fits(PATH_LIKE, text))
        return path &&
               error_set(err, ERR_INVALID,
                         "%s is not an OCI layout; a folder of plain files is a `rootfs`", path);
    if (span_starts_with(span_of(text), REGISTRY))
        text += strlen(REGISTRY);
    *source = (image_source){
        .name = xasprintf("%s%s", has_transport ? "" : REGISTRY, text),
        .dir = recipe_find(r, ".", err),
        .is_in_registry = !has_transport,
        .is_on_loopback = fits(LOOPBACK, text),
    };
    AUTO_FREE char *digest = strchr(text, '@') ? xstrdup(strchr(text, '@') + 1) : NULL;
    if (digest)
        image_source_pin(source, digest);
    return source->dir != NULL;
}

void image_source_pin(image_source *source, const char *digest)
{
    if (source->is_in_registry)
        free(TAKE_VALUE(source->name, image_name_with_digest(source->name, digest)));
}

void image_source_release(image_source *source)
{
    free(source->name);
    free(source->dir);
}
