/* A build is a row of stages. Each starts from a copy of the root that the one before left, and
 * its result is kept as a layer until its inputs change. */
#pragma once

#include "builder/fingerprint.h"
#include "builder/plan.h"

/* A root that is being written. */
typedef struct {
    const plan *plan;
    const char *dir;  /* private to this build; holds `root`, and anything else that is needed */
    const char *root; /* on the host */
    int root_fd;
} draft;

typedef struct {
    const char *title;
    bool (*applies)(const plan *p); /* NULL for the stages that only an image has */
    /* Adds all that `run` depends on, and so checks that the recipe's files are there. */
    bool (*describe)(const plan *p, fingerprint *inputs, error *err);
    bool (*run)(const draft *d, error *err);
} stage;

/* The folders or root file system, the interpreter, and the Python kernel's packages. */
extern const stage STAGE_SYSTEM;
/* For a plan that borrows the host: what an image needs of it, in the
 * folder STAGE_FURNITURE_DIR. */
extern const stage STAGE_FURNITURE;
#define STAGE_FURNITURE_DIR "/furniture"
/* Adds that to an image's layers, and sets the kernels up there. */
extern const stage STAGE_ADOPT;
extern const stage STAGE_NPM;
extern const stage STAGE_PIP;
/* The host's settings, the recipe's files and set-up command, and caches. */
extern const stage STAGE_FINISH;
