/* Shows a cell's events on a terminal: text is printed, and images are saved to files. */
#pragma once

#include "base/json.h"

typedef struct {
    const char *image_dir; /* made when the first image comes; NULL saves none */
    bool as_json;          /* print each event as it is, and save nothing */
    bool warns_of_files;   /* name the files that the cell wrote, as they will be deleted */
    const json_t *mounts;  /* whose files will not be */
    unsigned last_image_number;
} cell_printer;

/* A cell_runner's on_event, whose data is a cell_printer. */
bool cell_printer_show(void *data, span event, error *err);
