#include "image/files.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "builder/tree.h"
#include "protocol/sandbox_variables.h"
#include "templates/image_layout.h"

#include <sys/stat.h>

char *files_read(const char *path)
{
    AUTO_BUFFER buffer text = {0};
    return file_read(AT_FDCWD, path, 16 * MIB, &text, NULL) ? buffer_take_string(&text)
                                                            : xstrdup("");
}

static bool write_beneath(const char *root, const char *path, span bytes, error *err)
{
    AUTO_FD int root_fd = file_open_dir(AT_FDCWD, root, err);
    return root_fd >= 0 && tree_write(root_fd, path, bytes, err);
}

bool files_replace(const char *path, const char *text, error *err)
{
    return write_beneath("/", path, span_of(text), err);
}

bool files_write_script(const char *path, const char *code, error *err)
{
    AUTO_FREE char *script = xasprintf("#!/bin/sh\n%s\n", code);
    return files_replace(path, script, err) &&
           (chmod(path, 0755) == 0 || error_errno(err, errno, "make %s a program", path));
}

bool files_write_variables(const char *root, const json_t *env, error *err)
{
    AUTO_BUFFER buffer text = {0};
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)env, name, value) {
        buffer_printf(&text, "%s=%s", name, json_string_value(value));
        buffer_append(&text, "", 1);
    }
    return write_beneath(root, IMAGE_VARIABLES, buffer_span(&text), err);
}

void files_note_workdir(json_t *env, const char *workdir)
{
    span path = span_of(workdir + strspn(workdir, "/"));
    while (path.len > 0 && path.data[path.len - 1] == '/')
        path.len--;
    if (path.len > 0)
        json_object_set_new(env, SANDBOX_VARIABLE_WORKDIR, json_sprintf("/%.*s", SPAN_ARGS(path)));
}
