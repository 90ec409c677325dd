/* unpack ROOT DIFF_ID [MAX_BYTES MAX_ENTRIES] < LAYER: applies one layer of an image to a folder.
 *
 * DIFF_ID is the digest of the uncompressed layer, or "-". It runs confined, as layers are hostile.
 */
#include "base/file.h"
#include "image/layer.h"

#include <stdio.h>
#include <sys/stat.h>

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 5) {
        fputs("usage: unpack ROOT DIFF_ID [MAX_BYTES MAX_ENTRIES] < LAYER\n", stderr);
        return 2;
    }
    umask(022);
    layer_terms terms = {
        .diff_id = strcmp(argv[2], "-") == 0 ? NULL : argv[2],
        .max_bytes = argc == 5 ? strtoull(argv[3], NULL, 10) : UINT64_MAX,
        .max_entries = argc == 5 ? strtoull(argv[4], NULL, 10) : UINT64_MAX,
    };
    error err;
    AUTO_FD int root_fd = file_open_dir(AT_FDCWD, argv[1], &err);
    if (root_fd >= 0 && layer_apply(STDIN_FILENO, root_fd, &terms, &err))
        return 0;
    fprintf(stderr, "%s\n", err.message);
    return 1;
}
