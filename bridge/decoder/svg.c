/* librsvg needs fonts and a dozen shared libraries, so its own program does the drawing. */
#include "base/alloc.h"
#include "base/file.h"
#include "base/process.h"
#include "decoder/formats.h"
#include "protocol/decoder.h"

#include <sys/mman.h>
#include <sys/wait.h>

#define PROGRAM "/usr/bin/rsvg-convert"

bool svg_can_be_drawn(void)
{
    return access(PROGRAM, X_OK) == 0;
}

static bool run(const int fds[3])
{
    AUTO_FREE char *side = xasprintf("%d", DECODER_MAX_SIDE);
    pid_t pid = fork();
    /* Together with a zoom other than 1, the width and the height are only maxima. */
    if (pid == 0 && process_place_fds(fds, 3))
        execl(PROGRAM, PROGRAM, "--zoom=2", "--keep-aspect-ratio", "--width", side, "--height",
              side, "--background-color=white", NULL);
    if (pid == 0)
        _exit(127);
    int status;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

static bool read_back(int fd, size_t max_len, buffer *out, error *err)
{
    lseek(fd, 0, SEEK_SET);
    return file_read_all(fd, max_len, out, err);
}

bool svg_to_png(span source, buffer *png, error *err)
{
    if (!svg_can_be_drawn())
        return error_set(err, ERR_UNSUPPORTED, "drawing SVG takes rsvg-convert (librsvg2-bin)");
    AUTO_FD int input = memfd_create("svg", MFD_CLOEXEC);
    AUTO_FD int output = memfd_create("png", MFD_CLOEXEC);
    AUTO_FD int complaints = memfd_create("errors", MFD_CLOEXEC);
    if (!file_write_all(input, source, err))
        return false;
    lseek(input, 0, SEEK_SET);
    if (run((int[]){input, output, complaints}))
        return read_back(output, DECODER_MAX_EVENT_BYTES, png, err);
    AUTO_BUFFER buffer text = {0};
    const char *why = read_back(complaints, MIB, &text, NULL) ? buffer_string(&text) : "";
    why = strstr(why, "stdin: ") ? strstr(why, "stdin: ") + strlen("stdin: ") : why;
    return error_set(err, ERR_INVALID, "the SVG cannot be drawn: %.*s", (int)strcspn(why, "\n"),
                     why);
}
