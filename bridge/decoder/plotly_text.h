/* A Plotly figure's JSON as its title, its axes and a line for each array of each trace. */
#pragma once

#include "base/buffer.h"

void plotly_text(span figure, buffer *out);
