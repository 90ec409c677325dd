/* Serves the console's files from the binary, and its libraries from an archive. They hold no
 * secret: the page asks for the key, and is then a client of the API like any other. */
#include "server/api/console.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/file.h"
#include "base/paths.h"
#include "server/api/api.h"

#include <assert.h>
#include <sodium.h>
#include <string.h>
#include <sys/mman.h>

#define LIBRARIES_FILE "console-libraries.tar"

enum { TAR_BLOCK = 512, TAR_NAME_LEN = 100, TAR_SIZE_AT = 124, GZIP_TRAILER_LEN = 8 };

/* The page runs only its own scripts, and no string can be made into markup in it. xterm.js writes
 * style sheets. */
#define PAGE_POLICY                                                                                \
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' "     \
    "data:; "                                                                                      \
    "connect-src 'self'; frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; "              \
    "form-action 'none'; require-trusted-types-for 'script'"

/* The frame shows a sandbox's HTML and charts. It has no origin, runs none of that HTML's scripts,
 * and cannot load or send anything. The page hands it the libraries as blobs. */
#define FRAME_FILE "frame.html"
#define FRAME_POLICY                                                                               \
    "sandbox allow-scripts; default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; "  \
    "font-src data:; frame-ancestors 'self'; base-uri 'none'; form-action 'none'"

#define CONSOLE_FILE(symbol, name)                                                                 \
    extern const char console_##symbol[], console_##symbol##_end[];                                \
    __asm__(".pushsection .rodata\n"                                                               \
            ".hidden console_" #symbol ", console_" #symbol "_end\n"                               \
            "console_" #symbol ": .incbin \"bridge/server/console/" name "\"\n"                    \
            "console_" #symbol "_end:\n"                                                           \
            ".popsection");
#include "console_files.h"
#undef CONSOLE_FILE

typedef struct {
    const char *name;
    const char *start;
    const char *end;
} embedded_file;

static const embedded_file files[] = {
#define CONSOLE_FILE(symbol, name) {name, console_##symbol, console_##symbol##_end},
#include "console_files.h"
#undef CONSOLE_FILE
};

static const struct {
    const char *extension;
    const char *type;
} content_types[] = {
    {".css", "text/css; charset=utf-8"},       {".html", "text/html; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"}, {".svg", "image/svg+xml"},
    {".txt", "text/plain; charset=utf-8"},
};

static const char *content_type(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(content_types); i++) {
        if (strcmp(strrchr(name, '.') ?: "", content_types[i].extension) == 0)
            return content_types[i].type;
    }
    return "application/octet-stream";
}

/* Lets the frame run its one inline script. */
static void add_frame_policy(http_request *http, span page)
{
    const char *opening = memmem(page.data, page.len, "<script>", strlen("<script>"));
    const char *closing = memmem(page.data, page.len, "</script>", strlen("</script>"));
    assert(opening && closing);
    const char *script = opening + strlen("<script>");
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)script, (size_t)(closing - script));

    AUTO_BUFFER buffer policy = {0};
    buffer_add_text(&policy, FRAME_POLICY "; script-src blob: 'sha256-");
    base64_encode(&policy, (span){(const char *)hash, sizeof hash});
    buffer_add_text(&policy, "'");
    http_add_header(http, "Content-Security-Policy", buffer_string(&policy));
}

static void send_file(http_request *http, const embedded_file *file)
{
    span body = {file->start, (uintptr_t)file->end - (uintptr_t)file->start};
    if (strcmp(file->name, FRAME_FILE) == 0)
        add_frame_policy(http, body);
    else
        http_add_header(http, "Content-Security-Policy", PAGE_POLICY);
    http_add_header(http, "X-Content-Type-Options", "nosniff");
    http_add_header(http, "Cache-Control", "no-cache");
    http_reply(http, 200, content_type(file->name), body);
}

static void get_file(api_request *request)
{
    const char *name = http_param(request->http, "file");
    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        if (strcmp(files[i].name, name ? name : "index.html") == 0) {
            send_file(request->http, &files[i]);
            return;
        }
    }
    api_refuse(request, ERR_NOT_FOUND, "the console has no such file");
}

span console_map_libraries(void)
{
    AUTO_FREE char *path = paths_lib(LIBRARIES_FILE);
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    return bytes == MAP_FAILED ? (span){0} : (span){bytes, (size_t)size};
}

/* The archive is our own build's: plain files with short names. */
static span find_member(span archive, const char *name)
{
    while (archive.len > TAR_BLOCK && archive.data[0]) {
        size_t len = strtoul(archive.data + TAR_SIZE_AT, NULL, 8);
        span rest = span_after(archive, TAR_BLOCK);
        if (strncmp(archive.data, name, TAR_NAME_LEN) == 0)
            return span_head(rest, len);
        archive = span_after(rest, (len + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK);
    }
    return (span){0};
}

static void send_library(http_request *http, const char *name, span gzipped)
{
    /* The trailer is the content's checksum and length. */
    AUTO_BUFFER buffer tag = {0};
    buffer_add_text(&tag, "\"");
    base64_encode(&tag, span_after(gzipped, gzipped.len - GZIP_TRAILER_LEN));
    buffer_add_text(&tag, "\"");
    http_add_header(http, "ETag", buffer_string(&tag));
    http_add_header(http, "Cache-Control", "no-cache");
    if (strstr(http_header(http, "If-None-Match") ?: "", buffer_string(&tag))) {
        http_reply_empty(http, 304);
        return;
    }
    http_add_header(http, "X-Content-Type-Options", "nosniff");
    http_add_header(http, "Content-Encoding", "gzip");
    http_reply(http, 200, content_type(name), gzipped);
}

static void get_library(api_request *request)
{
    const char *name = http_param(request->http, "path");
    span gzipped = find_member(request->api->console_libraries, name);
    if (request->api->console_libraries.len == 0)
        api_refuse(request, ERR_NOT_FOUND,
                   "the console's libraries are missing: run make, and start the bridge again");
    else if (gzipped.len < GZIP_TRAILER_LEN)
        api_refuse(request, ERR_NOT_FOUND, "the console has no such library");
    else
        send_library(request->http, name, gzipped);
}

static const api_route console_routes[] = {
    {"GET", "/console", get_file, .access = ACCESS_PUBLIC},
    {"GET", "/console/{file}", get_file, .access = ACCESS_PUBLIC},
    {"GET", "/console/lib/{path...}", get_library, .access = ACCESS_PUBLIC},
};
API_SURFACE(console_routes);
