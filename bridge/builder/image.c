#include "builder/image.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/host_program.h"
#include "builder/image_config.h"
#include "builder/report.h"
#include "ipc/json_file.h"

static bool inspect(const image *im, const char *part, buffer *out, error *err)
{
    const char *argv[] = {
        "skopeo",
        "inspect",
        part,
        im->source.name,
        im->source.is_on_loopback ? "--tls-verify=false" : NULL,
        NULL,
    };
    if (host_program_output(argv, im->source.dir, out, err))
        return true;
    if (im->source.is_in_registry && err->code != ERR_NOT_FOUND)
        error_prefix(err, "not pulled (a private image needs `skopeo login` or `docker login`)");
    return false;
}

static bool learn_digest(image *im, const char *reference, error *err)
{
    AUTO_BUFFER buffer manifest = {0};
    if (!inspect(im, "--raw", &manifest, err))
        return false;
    AUTO_FREE char *digest = image_digest_of(buffer_span(&manifest));
    im->origin = json_pack("{ss, ss}", "reference", reference, "digest", digest);
    image_source_pin(&im->source, digest);
    return true;
}

static bool learn_config(image *im, error *err)
{
    AUTO_BUFFER buffer text = {0};
    return inspect(im, "--config", &text, err) &&
           (im->config = json_parse_object(buffer_span(&text), err)) &&
           (im->diff_ids = image_config_diff_ids(im->config, err));
}

image *image_open(const recipe *r, const shelf *s, bool fresh, error *err)
{
    image *im = xalloc(sizeof *im);
    const char *reference = recipe_text(r, "image");
    if (!image_source_find(&im->source, r, s, fresh, err) || !learn_digest(im, reference, err) ||
        !learn_config(im, err)) {
        image_free(im);
        return NULL;
    }
    report_line("%s: %s is %s", recipe_text(r, "name"), reference,
                json_get_string(im->origin, "digest"));
    return im;
}

void image_free(image *im)
{
    if (!im)
        return;
    image_source_release(&im->source);
    json_decref(im->origin);
    json_decref(im->config);
    json_decref(im->blobs);
    free(im);
}

static json_t *read_json(const shelf *s, const char *path, error *err)
{
    return json_file_read_at(s->fd, path, 4 * MIB, err);
}

static char *blob_path(const json_t *descriptor)
{
    return xasprintf(SHELF_BLOBS "/sha256/%s",
                     image_digest_hex(json_object_get(descriptor, "digest")) ?: "unnamed");
}

static bool fetch(image *im, const shelf *s, error *err)
{
    AUTO_FREE char *partial = xasprintf("%s/" SHELF_PULL, s->dir);
    AUTO_FREE char *blobs = xasprintf("%s/" SHELF_BLOBS, s->dir);
    AUTO_FREE char *layout = xasprintf("oci:%s", partial);
    const char *argv[] = {
        "skopeo",
        "copy",
        "--remove-signatures",
        "--retry-times=2",
        "--dest-oci-accept-uncompressed-layers",
        "--dest-shared-blob-dir",
        blobs,
        im->source.name,
        layout,
        im->source.is_on_loopback ? "--src-tls-verify=false" : NULL,
        NULL,
    };
    if (strchr(s->dir, ':'))
        return error_set(err, ERR_UNSUPPORTED, "skopeo cannot write to a path with a colon: %s",
                         s->dir);
    if (!file_remove_tree(s->fd, SHELF_PULL, err) ||
        !host_program_download(argv, im->source.dir, (const char *[]){partial, blobs, NULL}, err))
        return false;
    AUTO_JSON json_t *index = read_json(s, SHELF_PULL "/index.json", err);
    AUTO_FREE char *path = blob_path(json_array_get(json_object_get(index, "manifests"), 0));
    AUTO_JSON json_t *manifest = index ? read_json(s, path, err) : NULL;
    im->blobs = manifest ? json_incref(image_manifest_layers(manifest, im->diff_ids, err)) : NULL;
    return im->blobs != NULL;
}

int image_open_layer(image *im, const shelf *s, size_t index, const char *keeper, error *err)
{
    if (!im->blobs && !fetch(im, s, err))
        return -1;
    AUTO_FREE char *path = blob_path(json_array_get(im->blobs, index));
    AUTO_FREE char *kept = xasprintf("%s/blob", keeper);
    AUTO_FD int fd = openat(s->fd, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || (im->source.is_in_registry && linkat(s->fd, path, AT_FDCWD, kept, 0) < 0)) {
        error_errno(err, errno, "open its layer %zu", index + 1);
        return -1;
    }
    return TAKE_FD(fd);
}
