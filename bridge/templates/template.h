/* A built template, as the rest of the bridge reads it.
 *
 * The store holds STORE/NAME/VERSION/{template.json,root/} and a link STORE/NAME/current. A version
 * never changes once it is there, so everything below stays true for as long as it is open. */
#pragma once

#include "base/error.h"
#include "templates/sandbox_limits.h"

#include <jansson.h>

#define TEMPLATE_DEFAULT "data-analysis"

enum {
    TEMPLATE_FORMAT = 1,
    TEMPLATE_MAX_NAME_LEN = 63,
    TEMPLATE_MAX_MANIFEST_LEN = 4 * 1024 * 1024
};

typedef struct template template;

/* One language of a template: everything in which kernels differ. Borrowed from the template. */
typedef struct {
    const char *language;      /* lower case, as contexts report it */
    const char *display_name;  /* for kernelspecs */
    const json_t *aliases;     /* array of other names for the language */
    const json_t *argv;        /* array; argv[0] is absolute; holds "{connection_file}" */
    const json_t *env;         /* object; goes over template_env(), under the sandbox's variables */
    bool interrupt_by_message; /* interrupt_request on control; else SIGINT to its process group */
    bool misses_interrupts;    /* at times; they are repeated until the cell ends */
    bool native;               /* built on kernel/core: takes --bridged, and env_vars as metadata */
    bool from_zygote;          /* may be forked from the template's zygote */
    bool checkpoints;          /* answers checkpoint_request and restore_request */
    bool forwards_descriptors; /* publishes what is written to descriptors 1 and 2, and echoes it */
    bool listed_at_start;      /* its default context is listed before first use, as E2B does */
    const char *startup_code;  /* run silently once the kernel is up; NULL if there is none */
    const char *set_variable_code;      /* see template_kernel_set_variables() */
    const char *restore_variables_code; /* run silently after such a cell; NULL if unsupported */
} template_kernel;

/* The current version of the template with this name or alias. ERR_NOT_FOUND names the templates
 * that exist. */
template *template_open(const char *name, error *err);

/* One version, by the folder that template_dir() gave earlier. */
template *template_open_dir(const char *dir, error *err);
/* The same for a process that cannot read the store. */
template *template_from_manifest(const char *dir, json_t *manifest, error *err);
void template_free(template *t);

static inline void template_release(template **t)
{
    template_free(TAKE(*t));
}

#define AUTO_TEMPLATE AUTO(template_release)

/* Writes the folder of the current version of `name` (not an alias) to `dir` without opening it,
 * for a caller who keeps templates open and must notice a rebuild. */
MUST_CHECK bool template_current_dir(const char *name, char *dir, size_t size, error *err);

/* Lower-case letters, digits, "-", "_" and ".", starting with a letter or digit. */
bool template_is_name(const char *text);

/* The names of the built templates, as a new sorted array of strings. */
json_t *template_names(void);

/* A new object of the manifests of their current versions, by folder, in that order. */
json_t *template_catalog(void);

const char *template_name(const template *t);
const char *template_version(const template *t);
const char *template_description(const template *t);
const json_t *template_aliases(const template *t);

/* Absolute paths: the version's folder, and the lower layer of a sandbox's root within it. */
const char *template_dir(const template *t);
const char *template_root(const template *t);

/* True if the host's /usr (and real /bin, /lib*, /sbin) must be mounted read-only over the root. */
bool template_borrows_host(const template *t);

/* {reference, digest} of the image that its root was made from, or NULL. */
const json_t *template_image(const template *t);

/* The whole base environment of kernels, commands and the zygote: PATH, HOME, LANG and so on. */
const json_t *template_env(const template *t);

const json_t *template_zygote_argv(const template *t);

/* A field is zero where the template leaves that limit to the bridge. */
sandbox_limits template_default_limits(const template *t);

/* A shell command to start in the background, as `user`, each time a sandbox's processes are
 * started; NULL if there is none. */
const char *template_start_command(const template *t);

/* Its sandboxes answer the calls in protocol/desktop.h. */
bool template_has_desktop(const template *t);

/* All of template.json. */
const json_t *template_manifest(const template *t);

/* Python comes first. */
size_t template_kernel_count(const template *t);
const template_kernel *template_kernel_at(const template *t, size_t index);

/* By language or alias, in any letter case; NULL means Python. ERR_INVALID lists the languages. */
const template_kernel *template_find_kernel(const template *t, const char *language, error *err);

/* For a kernel that is not native: new code, to run silently before a cell, which sets `variables`
 * (an object of strings) until restore_variables_code runs. Names and values travel as hex, so
 * they stay text. Fails with ERR_INVALID if the kernel has no such code. */
char *template_kernel_set_variables(const template_kernel *kernel, const json_t *variables,
                                    error *err);

/* Keeps this version from being pruned for as long as the folder `holder` (an absolute path: a
 * sandbox's or a snapshot's) exists. It leaves a link in that folder, which may be renamed within
 * its parent. Nothing needs undoing. */
MUST_CHECK bool template_pin(const template *t, const char *holder, error *err);
