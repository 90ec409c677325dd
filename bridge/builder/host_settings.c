#include "builder/host_settings.h"

#include "base/file.h"
#include "builder/certificates.h"
#include "builder/tree.h"

#include <glob.h>

/* Private authorities, from which installing or upgrading ca-certificates makes a bundle anew. */
#define AUTHORITIES "/usr/local/share/ca-certificates/*,/etc/pki/ca-trust/source/anchors/*"

static const char FOR_ANY_ROOT[] = "{/etc/{" CERTIFICATE_BUNDLES "}," AUTHORITIES "}";
static const char FOR_BORROWERS[] =
    "/etc/{" CERTIFICATE_BUNDLES
    ",ssl/certs/*.[0-9],ssl/certs/java,ssl/openssl.cnf,crypto-policies,"
    "alternatives,ld.so.conf,ld.so.conf.d,os-release,debian_version,lsb-release,"
    "protocols,services,mime.types,magic,inputrc,terminfo,shells,locale.alias,papersize,"
    "adduser.conf,login.defs,skel,fonts,ghostscript,groff,ImageMagick-*,libreoffice,maven,"
    "R,java,java-*,perl,python3,python3.*,sgml,texmf,xml}";

/* For su, adduser and chpasswd. The host's own rules may name its directory servers. */
static const char PAM_RULES[] = "auth sufficient pam_rootok.so\n"
                                "auth required pam_unix.so\n"
                                "account required pam_permit.so\n"
                                "password required pam_unix.so\n"
                                "session required pam_permit.so\n";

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
    if (!d->plan->borrows_host)
        return certificates_trust_hosts(d->root_fd, err);
    return tree_has(d->root_fd, "/etc/pam.d") ||
           tree_write(d->root_fd, "/etc/pam.d/other", span_of(PAM_RULES), err);
}
