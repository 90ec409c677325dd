#include "init/trust.h"

#include "base/file.h"
#include "protocol/init.h"

/* update-ca-certificates makes the bundle anew, and then runs this. Its own folder for further
 * authorities is in /usr, which may be the host's. */
#define HOOK_PATH "/etc/ca-certificates/update.d/cellbridge"
#define HOOK "#!/bin/sh\ncat " INIT_TRUSTED_AUTHORITY " >> " INIT_TRUSTED_BUNDLE "\n"

enum { MAX_BUNDLE_LEN = 16 * MIB };

/* Appending leaves the file whole for a program that is reading it. */
static bool add_to_file(const char *path, span lines, mode_t mode, error *err)
{
    if (!file_make_parents(AT_FDCWD, path, 0755, err))
        return false;
    AUTO_FD int file = open(path, O_RDWR | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, mode);
    if (file < 0)
        return error_errno(err, errno, "open %s", path);
    AUTO_BUFFER buffer text = {0};
    if (!file_read_all(file, MAX_BUNDLE_LEN, &text, err))
        return error_wrap(err, "%s", path);
    if (memmem(buffer_span(&text).data, text.len, lines.data, lines.len))
        return true;
    bool ends_line = text.len == 0 || text.data[text.len - 1] == '\n';
    return ((ends_line || file_write_all(file, SPAN("\n"), err)) &&
            file_write_all(file, lines, err)) ||
           error_wrap(err, "%s", path);
}

bool trust_authority(init_call *call, error *err)
{
    span certificate = span_of(json_get_string(call->opening, "certificate") ?: "");
    return add_to_file(INIT_TRUSTED_BUNDLE, certificate, 0644, err) &&
           add_to_file(INIT_TRUSTED_AUTHORITY, certificate, 0644, err) &&
           add_to_file(HOOK_PATH, SPAN(HOOK), 0755, err);
}
