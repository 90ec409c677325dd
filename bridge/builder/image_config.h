/* What an image says of itself, as OCI defines it. All of it may be hostile. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <jansson.h>

/* The digits of a SHA-256 digest, or NULL if it is not one. */
const char *image_digest_hex(const json_t *digest);

/* "sha256:…", for the caller to free. */
char *image_digest_of(span manifest);

/* A "docker://" name with that digest and no tag, since skopeo refuses both. The caller
 * frees it. */
char *image_name_with_digest(const char *name, const char *digest);

/* The digests of the uncompressed layers, lowest first. Fails unless the image is for this host. */
json_t *image_config_diff_ids(const json_t *config, error *err);

/* The descriptors of those layers as they travel. */
json_t *image_manifest_layers(const json_t *manifest, const json_t *diff_ids, error *err);

/* As a new object, without the variables that mean something to cellbridge. */
json_t *image_config_env(const json_t *config);

/* "WorkingDir" or "User"; "" if it is not set. */
const char *image_config_setting(const json_t *config, const char *name);
