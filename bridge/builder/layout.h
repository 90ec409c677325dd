/* Where things lie in every template. templates/common/defaults.yaml names the same places. */
#pragma once

#include <stddef.h>

#define LAYOUT_HOME "/home/user"
#define LAYOUT_PYTHON "/opt/python"
#define LAYOUT_VENV "/opt/venv"
#define LAYOUT_VENV_PYTHON "/opt/venv/bin/python"
#define LAYOUT_NODE "/opt/node"
/* The host's libraries that the interpreter and our kernels need, in a root that is not
 * the host's. */
#define LAYOUT_LIBRARIES "/opt/libraries"
#define LAYOUT_MATPLOTLIB "/var/cache/matplotlib"
/* What a stage of the build needs only while it runs. */
#define LAYOUT_SCRATCH "/.build"

/* apt's downloader changes to another user, and an ordinary user's sandbox has no other. */
#define LAYOUT_APT_FILE "/etc/apt/apt.conf.d/cellbridge"
#define LAYOUT_APT_SETTINGS "APT::Sandbox::User \"root\";\n"

/* These belong to `user`, whoever wrote in them during the build. */
static const char *const LAYOUT_USER_DIRS[] = {
    LAYOUT_HOME, LAYOUT_VENV, LAYOUT_NODE, LAYOUT_MATPLOTLIB, "/root", "/var/lib/cellbridge", NULL,
};

/* In a template that borrows the host, these are the host's, or links into /usr as on the host. */
static const char *const LAYOUT_BORROWED_DIRS[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", NULL,
};
