/* Where cellbridge's own files lie in an image, and the programs that put them there. */
#pragma once

#include "base/paths.h"

/* Runs where the host's programs are borrowed: unpack, furnish, pull. */
#define IMAGE_SUPPLY PATHS_RUNTIME_MOUNT "/image/supply"
/* Runs in the image: switch-root, prepare, adopt. */
#define IMAGE_ADAPT PATHS_RUNTIME_MOUNT "/image/adapt"
/* Runs a cell in each kernel. It needs IMAGE_LOADER. */
#define IMAGE_CHECK PATHS_RUNTIME_MOUNT "/image/check"

/* Where a sandbox that pulls an image keeps it, until that becomes its root. */
#define IMAGE_PULL "/.image"
#define IMAGE_PULL_ROOT IMAGE_PULL "/root"
/* USER:PASSWORD in base64, or nothing. It is in memory, which no snapshot of a step holds. */
#define IMAGE_PULL_LOGIN "/dev/shm/registry-login"

/* Images have their own /opt/venv and /opt/python. */
#define IMAGE_TOP "/opt/cellbridge"
/* Holds `python` and `driver`, which start the kernels. */
#define IMAGE_LAUNCHERS IMAGE_TOP "/bin"
/* Holds `python` and `pip`, for the interpreter that runs the cells. */
#define IMAGE_SHIMS IMAGE_TOP "/shims"
/* The Python kernel's packages. */
#define IMAGE_PACKAGES IMAGE_TOP "/packages"
/* Files for /etc. */
#define IMAGE_SETTINGS IMAGE_TOP "/etc"
/* The template's environment, as `env -0` prints it. */
#define IMAGE_VARIABLES IMAGE_TOP "/variables"
#define IMAGE_OUR_PYTHON IMAGE_TOP "/python"
#define IMAGE_OUR_INTERPRETER IMAGE_OUR_PYTHON "/bin/interpreter"

/* The host's libraries. */
#define IMAGE_GLIBC IMAGE_TOP "/lib/glibc"
#define IMAGE_KERNEL_LIBRARIES IMAGE_TOP "/lib/kernel"
#define IMAGE_PYTHON_LIBRARIES IMAGE_TOP "/lib/python"

/* Shell code that runs a program on those, and leaves the image's glibc to what that starts. More
 * folders can be appended. */
#define IMAGE_LOADER IMAGE_GLIBC "/ld.so --library-path " IMAGE_GLIBC ":" IMAGE_KERNEL_LIBRARIES

/* For an image that sets none. */
#define IMAGE_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
