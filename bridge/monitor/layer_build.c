#include "monitor/layer_build.h"

#include "base/alloc.h"
#include "base/file.h"
#include "protocol/archive.h"

#include <nettle/sha2.h>
#include <sodium.h>

enum { PIPE_BYTES = 1024 * 1024 };

bool layer_build_pipe(int *reading, int *writing, error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, errno, "make a pipe");
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    *reading = ends[0];
    *writing = ends[1];
    return true;
}

int layer_build_pack(archiver *a, const layer_view *source, int writable, const layer_stack *base,
                     bool files_only, error *err)
{
    layer_view beneath = *source;
    beneath.stack = *base;
    AUTO_FD int tree = layer_view_open(source, writable, err);
    AUTO_FD int second = tree < 0 ? -1 : layer_view_open(&beneath, -1, err);
    AUTO_FD int reading = -1;
    AUTO_FD int writing = -1;
    return second >= 0 && layer_build_pipe(&reading, &writing, err) &&
                   archiver_pack(a, source->config, source->slot,
                                 (archiver_fds){tree, writing, second}, files_only, err)
               ? TAKE_FD(reading)
               : -1;
}

/* The name is worked out here, as the program that parses the stream could be made to lie. It
 * covers what lies beneath, without which a layer means nothing. Processors have instructions for
 * SHA-256, and any other hash would be most of a fork's time. Returns the stream's length. */
static uint64_t pass_on(const layer_view *base, int from, int to, char name[LAYER_NAME_SIZE])
{
    const layer_stack *stack = &base->stack;
    const char *beneath =
        stack->count > 0 ? stack->names[stack->count - 1] : template_dir(base->template);
    struct sha256_ctx state;
    sha256_init(&state);
    sha256_update(&state, strlen(beneath) + 1, (const uint8_t *)beneath);
    AUTO_FREE char *block = xrealloc(NULL, PIPE_BYTES / 4);
    uint64_t total = 0;
    for (ssize_t len; (len = read(from, block, PIPE_BYTES / 4)) > 0; total += (uint64_t)len) {
        sha256_update(&state, (size_t)len, (const uint8_t *)block);
        if (!file_write_all(to, (span){block, (size_t)len}, NULL))
            from = -1;
    }
    uint8_t hash[SHA256_DIGEST_SIZE];
    sha256_digest(&state, sizeof hash, hash);
    sodium_bin2hex(name, LAYER_NAME_SIZE, hash, LAYER_NAME_SIZE / 2);
    return total;
}

/* Through an overlay, so that Linux records the deletions in whatever way this bridge needs. */
static int start_unpacking(archiver *a, const layer_view *base, const folder_name *to,
                           int64_t max_bytes, error *err)
{
    AUTO_FD int draft = layer_store_open_draft(base->store, to, err);
    AUTO_FD int tree = draft < 0 ? -1 : layer_view_mount(base, draft, true, err);
    if (tree < 0)
        return -1;
    AUTO_FD int links = openat(draft, LAYER_LINKS, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    AUTO_FD int reading = -1;
    AUTO_FD int writing = -1;
    return (links >= 0 || error_errno(err, errno, "make " LAYER_LINKS)) &&
                   layer_build_pipe(&reading, &writing, err) &&
                   archiver_unpack(a, base->config, base->slot,
                                   (archiver_fds){tree, reading, links}, max_bytes, err)
               ? TAKE_FD(writing)
               : -1;
}

bool layer_build_unpack(layer_view *base, const folder_name *to, int stream, int64_t max_bytes,
                        error *err)
{
    base->slot = 0;
    archiver a;
    int input = start_unpacking(&a, base, to, max_bytes, err);
    if (input < 0)
        return false;
    char name[LAYER_NAME_SIZE];
    bool is_empty = pass_on(base, stream, input, name) <= ARCHIVE_END_BYTES;
    close(input);
    return archiver_finish(&a, err) &&
           layer_store_commit(base->store, to, is_empty ? NULL : name, &base->stack, err);
}
