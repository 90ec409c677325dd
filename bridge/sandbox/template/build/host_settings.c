#include "sandbox/template/build/host_settings.h"

#include "sandbox/template/build/tree.h"

#include <glob.h>

#define CERTIFICATES "ssl/certs/ca-*.crt,ssl/cert.pem,pki/tls/certs/ca-bundle.crt,pki/tls/cert.pem"

static const char FOR_ANY_ROOT[] = "/etc/{" CERTIFICATES "}";
static const char FOR_BORROWERS[] =
    "/etc/{" CERTIFICATES ",ssl/certs/*.[0-9],ssl/certs/java,ssl/openssl.cnf,crypto-policies,"
    "alternatives,ld.so.conf,ld.so.conf.d,os-release,debian_version,lsb-release,"
    "protocols,services,mime.types,magic,inputrc,terminfo,shells,locale.alias,papersize,"
    "fonts,ghostscript,ImageMagick-*,R,java,java-*,perl,python3,python3.*,texmf}";

/* Not copied, but the caches that a build makes must follow them. */
static const char *const CACHED[] = {"/etc/ld.so.cache", "/usr/share/fonts"};

static void find_settings(const plan *p, glob_t *found)
{
    glob(p->borrows_host ? FOR_BORROWERS : FOR_ANY_ROOT, GLOB_BRACE, NULL, found);
}

void host_settings_describe(const plan *p, fingerprint *inputs)
{
    AUTO(globfree) glob_t found = {0};
    find_settings(p, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        fingerprint_add_text(inputs, found.gl_pathv[i]);
        fingerprint_add_listing(inputs, found.gl_pathv[i], NULL);
    }
    for (size_t i = 0; p->borrows_host && i < ARRAY_LEN(CACHED); i++)
        fingerprint_add_listing(inputs, CACHED[i], NULL);
}

bool host_settings_copy(const draft *d, error *err)
{
    tree_copy_options options = {
        .owner = TREE_ROOT,
        .public_only = true,
        .keep_existing = d->plan->parent || !d->plan->borrows_host,
    };
    AUTO(globfree) glob_t found = {0};
    find_settings(d->plan, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (access(path, R_OK) == 0 && !tree_copy(path, d->root_fd, path, &options, err))
            return false;
    }
    return true;
}
