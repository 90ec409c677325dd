#include "builder/image_config.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/json.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>

#if defined(__aarch64__)
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

enum { HEX_LEN = 2 * SHA256_DIGEST_SIZE, MAX_LAYERS = 256 };

static const char SHA256[] = "sha256:";

const char *image_digest_hex(const json_t *digest)
{
    const char *text = json_string_value(digest) ?: "";
    if (!span_starts_with(span_of(text), SHA256))
        return NULL;
    text += strlen(SHA256);
    return id_is_hex(text, HEX_LEN) ? text : NULL;
}

char *image_digest_of(span manifest)
{
    struct sha256_ctx state;
    uint8_t hash[SHA256_DIGEST_SIZE];
    char hex[HEX_LEN + 1] = "";
    sha256_init(&state);
    sha256_update(&state, manifest.len, (const uint8_t *)manifest.data);
    sha256_digest(&state, sizeof hash, hash);
    base16_encode_update(hex, sizeof hash, hash);
    return xasprintf("%s%s", SHA256, hex);
}

char *image_name_with_digest(const char *name, const char *digest)
{
    AUTO_FREE char *bare = xstrndup(name, strcspn(name, "@"));
    *strchrnul(strrchr(bare, '/') ?: bare, ':') = '\0';
    return xasprintf("%s@%s", bare, digest);
}

static bool check_platform(const json_t *config, error *err)
{
    const char *system = json_get_string(config, "os") ?: "";
    const char *architecture = json_get_string(config, "architecture") ?: "";
    return (strcmp(system, "linux") == 0 && strcmp(architecture, ARCHITECTURE) == 0) ||
           error_set(err, ERR_UNSUPPORTED,
                     "it is for %.20s/%.20s, and this host is linux/" ARCHITECTURE, system,
                     architecture);
}

static bool check_diff_ids(const json_t *diff_ids, error *err)
{
    size_t count = json_array_size(diff_ids);
    if (count == 0 || count > MAX_LAYERS)
        return error_set(err, ERR_INVALID, "it must have from 1 to %d layers", MAX_LAYERS);
    for (size_t i = 0; i < count; i++)
        if (!image_digest_hex(json_array_get(diff_ids, i)))
            return error_set(err, ERR_INVALID, "its layer %zu has no SHA-256 digest", i + 1);
    return true;
}

json_t *image_config_diff_ids(const json_t *config, error *err)
{
    json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    return check_platform(config, err) && check_diff_ids(diff_ids, err) ? diff_ids : NULL;
}

json_t *image_manifest_layers(const json_t *manifest, const json_t *diff_ids, error *err)
{
    json_t *layers = json_object_get(manifest, "layers");
    if (json_array_size(layers) == json_array_size(diff_ids))
        return layers;
    error_format(err, ERR_INVALID,
                 "its manifest and its configuration list different numbers of layers");
    return NULL;
}

json_t *image_config_env(const json_t *config)
{
    const json_t *variables = json_object_get(json_object_get(config, "config"), "Env");
    json_t *env = json_object();
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i)) ?: "";
        size_t name_len = strcspn(variable, "=");
        if (name_len > 0 && variable[name_len] &&
            !span_starts_with(span_of(variable), "CELLBRIDGE_"))
            json_object_setn_new(env, variable, name_len, json_string(variable + name_len + 1));
    }
    return env;
}

const char *image_config_setting(const json_t *config, const char *name)
{
    return json_get_string(json_object_get(config, "config"), name) ?: "";
}
