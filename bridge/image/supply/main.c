/* Brings an image's files together. It runs confined, as images are hostile, and where the host's
 * programs are borrowed.
 *
 *   supply unpack ROOT DIFF_ID [MAX_BYTES MAX_ENTRIES] < LAYER
 *   supply furnish ROOT
 *   supply pull REFERENCE
 *
 * DIFF_ID is the digest of the uncompressed layer, or "-". */
#include "base/file.h"
#include "image/supply/furnish.h"
#include "image/supply/layer.h"
#include "image/supply/pull.h"

#include <stdio.h>
#include <sys/stat.h>

static bool unpack(int count, char **args, error *err)
{
    layer_terms terms = {
        .diff_id = strcmp(args[1], "-") == 0 ? NULL : args[1],
        .max_bytes = count == 4 ? strtoull(args[2], NULL, 10) : LAYER_MAX_BYTES,
        .max_entries = count == 4 ? strtoull(args[3], NULL, 10) : LAYER_MAX_ENTRIES,
    };
    AUTO_FD int root_fd = file_open_dir(AT_FDCWD, args[0], err);
    return root_fd >= 0 && layer_apply(STDIN_FILENO, root_fd, &terms, err);
}

static bool run(int argc, char **argv, error *err)
{
    if ((argc == 4 || argc == 6) && strcmp(argv[1], "unpack") == 0)
        return unpack(argc - 2, argv + 2, err);
    if (argc == 3 && strcmp(argv[1], "furnish") == 0)
        return furnish_root(argv[2], err);
    if (argc == 3 && strcmp(argv[1], "pull") == 0)
        return pull_image(argv[2], err) || error_wrap(err, "The image cannot be used");
    return error_set(err, ERR_INVALID, "usage: supply unpack|furnish|pull ARGUMENT...");
}

int main(int argc, char **argv)
{
    umask(022);
    setlinebuf(stdout);
    error err;
    if (run(argc, argv, &err))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
