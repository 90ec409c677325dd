/* Shows a cell's events on a terminal: text is printed as it comes, images are saved to files,
 * and other results read as they do to a model (render/rendering.h). */
#pragma once

#include "base/id.h"
#include "cli/client.h"

typedef struct {
    const client *bridge;
    const json_t *sandbox;
    const char *image_dir; /* made when the first image comes; NULL saves none */
    bool as_json;          /* print each event as it is, and save nothing */
    bool for_model;        /* print nothing until the end, and then the rendering */
    bool warns_of_files;   /* name the files that the cell wrote, as they will be deleted */
    const json_t *mounts;  /* whose files will not be */

    /* Private. */
    unsigned last_image_number;
    char execution_id[ID_UUID_SIZE];
} cell_printer;

/* A cell_runner's on_event, whose data is a cell_printer. */
bool cell_printer_show(void *data, span event, error *err);
