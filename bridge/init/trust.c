#include "init/trust.h"

#include "base/file.h"
#include "protocol/init.h"

/* update-ca-certificates makes the bundle anew, and then runs this. Its own folder for further
 * authorities is in /usr, which may be the host's. */
#define HOOK_PATH "/etc/ca-certificates/update.d/cellbridge"
#define HOOK "#!/bin/sh\ncat " INIT_TRUSTED_AUTHORITY " >> " INIT_TRUSTED_BUNDLE "\n"
/* Chromium reads no bundle. */
#define CHROMIUM_POLICY_PATH "/etc/chromium/policies/managed/cellbridge-authority.json"

enum { MAX_BUNDLE_LEN = 16 * MIB };

typedef enum { KEEP_REST, DROP_REST } rest_of_file;

/* Appending leaves the file whole for a program that is reading it. A file that has the lines is
 * not written to, so a sandbox whose disk is full still starts. */
static bool add_to_file(const char *path, span lines, rest_of_file rest, mode_t mode, error *err)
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
    if (rest == DROP_REST && ftruncate(file, 0) < 0)
        return error_errno(err, errno, "empty %s", path);
    bool ends_line = text.len == 0 || text.data[text.len - 1] == '\n';
    return ((ends_line || file_write_all(file, SPAN("\n"), err)) &&
            file_write_all(file, lines, err)) ||
           error_wrap(err, "%s", path);
}

/* The policy takes a certificate's base64 alone, without the PEM's first and last lines. */
static bool tell_chromium(const char *pem, error *err)
{
    AUTO_BUFFER buffer policy = {0};
    buffer_add_text(&policy, "{\"CACertificates\": [\"");
    while (*pem) {
        size_t len = strcspn(pem, "\n");
        if (*pem != '-')
            buffer_append(&policy, pem, len);
        pem += len + strspn(pem + len, "\n");
    }
    buffer_add_text(&policy, "\"]}\n");
    return add_to_file(CHROMIUM_POLICY_PATH, buffer_span(&policy), DROP_REST, 0644, err);
}

bool trust_authority(init_call *call, error *err)
{
    const char *pem = json_get_string(call->opening, "certificate") ?: "";
    span certificate = span_of(pem);
    return add_to_file(INIT_TRUSTED_BUNDLE, certificate, KEEP_REST, 0644, err) &&
           add_to_file(INIT_TRUSTED_AUTHORITY, certificate, KEEP_REST, 0644, err) &&
           add_to_file(HOOK_PATH, SPAN(HOOK), KEEP_REST, 0755, err) && tell_chromium(pem, err);
}
