#include "image/supply/pull.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/certificates.h"
#include "builder/host_program.h"
#include "builder/image_config.h"
#include "image/files.h"
#include "image/supply/furnish.h"
#include "image/supply/layer.h"
#include "protocol/sandbox_variables.h"
#include "templates/image_layout.h"

#include <stdio.h>

#define BLOBS IMAGE_PULL "/blobs"

static const char WITHOUT_TLS[] = "http://";

/* As Docker reads a name. */
static char *registry_of(const char *name)
{
    size_t len = strcspn(name, "/");
    bool is_host =
        name[len] && (strcspn(name, ".:") < len || span_is((span){name, len}, "localhost"));
    return is_host ? xstrndup(name, len) : xstrdup("docker.io");
}

static bool write_login(const char *name, error *err)
{
    AUTO_FREE char *login = files_read(IMAGE_PULL_LOGIN);
    AUTO_FREE char *registry = registry_of(name);
    AUTO_JSON json_t *logins =
        *login ? json_pack("{s{s{ss}}}", "auths", registry, "auth", login) : json_object();
    AUTO_BUFFER buffer text = {0};
    json_write(&text, logins);
    return file_write(AT_FDCWD, IMAGE_PULL_LOGIN, buffer_span(&text), 0600, err);
}

static bool download(const char *reference, error *err)
{
    bool has_tls = !span_starts_with(span_of(reference), WITHOUT_TLS);
    const char *name = reference + (has_tls ? 0 : strlen(WITHOUT_TLS));
    const char *at = strchr(name, '@');
    AUTO_FREE char *given = xasprintf("docker://%s", name);
    AUTO_FREE char *source = at ? image_name_with_digest(given, at + 1) : xstrdup(given);
    const char *argv[] = {
        "skopeo",
        "--insecure-policy",
        "copy",
        "--remove-signatures",
        "--src-authfile",
        IMAGE_PULL_LOGIN,
        has_tls ? "--src-tls-verify=true" : "--src-tls-verify=false",
        source,
        ("dir:" BLOBS),
        NULL,
    };
    if (!write_login(name, err))
        return false;
    if (host_program_download(argv, NULL, (const char *[]){BLOBS, NULL}, err))
        return file_remove_tree(AT_FDCWD, IMAGE_PULL_LOGIN, err);
    return error_wrap(err, err->code == ERR_NOT_FOUND
                               ? "on the bridge's host"
                               : "not pulled (sandboxes must be allowed to reach its registry)");
}

static char *blob_path(const json_t *descriptor)
{
    return xasprintf(BLOBS "/%s",
                     image_digest_hex(json_object_get(descriptor, "digest")) ?: "unnamed");
}

static bool is_needed_again(const json_t *layers, size_t index)
{
    const json_t *digest = json_object_get(json_array_get(layers, index), "digest");
    while (++index < json_array_size(layers))
        if (json_equal(digest, json_object_get(json_array_get(layers, index), "digest")))
            return true;
    return false;
}

static bool unpack(int root_fd, const json_t *layers, const json_t *diff_ids, error *err)
{
    for (size_t i = 0; i < json_array_size(layers); i++) {
        printf("Unpacking layer %zu of %zu\n", i + 1, json_array_size(layers));
        AUTO_FREE char *path = blob_path(json_array_get(layers, i));
        AUTO_FD int blob = open(path, O_RDONLY | O_CLOEXEC);
        if (blob < 0)
            return error_errno(err, errno, "open its layer %zu", i + 1);
        if (!is_needed_again(layers, i))
            unlink(path);
        layer_terms terms = {.diff_id = json_string_value(json_array_get(diff_ids, i)),
                             .max_bytes = LAYER_MAX_BYTES,
                             .max_entries = LAYER_MAX_ENTRIES};
        if (!layer_apply(blob, root_fd, &terms, err))
            return error_wrap(err, "layer %zu", i + 1);
    }
    return true;
}

static bool write_variables(const json_t *config, const char *pinned, error *err)
{
    AUTO_JSON json_t *env = image_config_env(config);
    /* For `sudo`. */
    json_object_set_new(env, "PATH",
                        json_sprintf(PATHS_RUNTIME_MOUNT "/bin:%s",
                                     json_get_string(env, "PATH") ?: IMAGE_DEFAULT_PATH));
    files_note_workdir(env, image_config_setting(config, "WorkingDir"));
    json_object_set_new(env, SANDBOX_VARIABLE_IMAGE, json_string(pinned));
    return files_write_variables(IMAGE_PULL_ROOT, env, err);
}

static bool install(const char *manifest_text, const char *pinned, error *err)
{
    AUTO_JSON json_t *manifest = json_parse_object(span_of(manifest_text), NULL);
    AUTO_FREE char *config_path = blob_path(json_object_get(manifest, "config"));
    AUTO_FREE char *config_text = files_read(config_path);
    AUTO_JSON json_t *config = json_parse_object(span_of(config_text), err);
    if (!config)
        return error_wrap(err, "its configuration");
    const json_t *diff_ids = image_config_diff_ids(config, err);
    const json_t *layers = diff_ids ? image_manifest_layers(manifest, diff_ids, err) : NULL;
    AUTO_FD int root_fd = layers ? file_open_dir(AT_FDCWD, IMAGE_PULL_ROOT, err) : -1;
    return root_fd >= 0 && unpack(root_fd, layers, diff_ids, err) &&
           furnish_root(IMAGE_PULL_ROOT, err) && certificates_trust_hosts(root_fd, err) &&
           write_variables(config, pinned, err);
}

bool pull_image(const char *reference, error *err)
{
    if (!file_make_dirs(AT_FDCWD, IMAGE_PULL_ROOT, 0755, err) || !download(reference, err))
        return false;
    AUTO_FREE char *manifest = files_read(BLOBS "/manifest.json");
    AUTO_FREE char *digest = image_digest_of(span_of(manifest));
    AUTO_FREE char *pinned = xasprintf("%.*s@%s", (int)strcspn(reference, "@"), reference, digest);
    printf("Pulled %s\n", pinned);
    return install(manifest, pinned, err);
}
