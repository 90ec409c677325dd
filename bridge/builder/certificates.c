#include "builder/certificates.h"

#include "base/file.h"
#include "builder/tree.h"

#include <glob.h>

static bool add_missing_certificates(int root_fd, const char *bundle, error *err)
{
    static const char BEGIN[] = "-----BEGIN CERTIFICATE-----", END[] = "-----END CERTIFICATE-----";
    AUTO_BUFFER buffer hosts = {0};
    AUTO_BUFFER buffer roots = {0};
    if (!file_read(AT_FDCWD, bundle, 4 * MIB, &hosts, NULL))
        return true;
    /* The root may have a link here that leads nowhere. */
    size_t len_before = tree_read(root_fd, bundle, &roots, NULL) ? roots.len : 0;
    const char *end = buffer_string(&hosts);
    for (const char *begin; (begin = strstr(end, BEGIN)) && (end = strstr(begin, END));) {
        end += strlen(END);
        if (!memmem(buffer_string(&roots), len_before, begin, (size_t)(end - begin)))
            buffer_printf(&roots, "\n%.*s\n", (int)(end - begin), begin);
    }
    return roots.len == len_before || tree_write(root_fd, bundle, buffer_span(&roots), err);
}

bool certificates_trust_hosts(int root_fd, error *err)
{
    AUTO(globfree) glob_t bundles = {0};
    glob("/etc/{" CERTIFICATE_BUNDLES "}", GLOB_BRACE, NULL, &bundles);
    for (size_t i = 0; i < bundles.gl_pathc; i++)
        if (!add_missing_certificates(root_fd, bundles.gl_pathv[i], err))
            return false;
    /* Where the interpreter's OpenSSL looks, if it is Debian's. */
    static const char DEFAULT[] = "/usr/lib/ssl/cert.pem";
    return bundles.gl_pathc == 0 || tree_has(root_fd, DEFAULT) ||
           tree_link(root_fd, DEFAULT, bundles.gl_pathv[0], err);
}
