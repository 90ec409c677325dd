/* The input is tried as a result's event, a page, a Plotly figure and an image. An image that comes
 * out is one that models take. */
#include "decoder/html_text.h"
#include "decoder/image.h"
#include "decoder/plotly_text.h"
#include "decoder/result.h"
#include "protocol/decoder.h"

#include <assert.h>

static bool accept_image(void *data, span file, bool is_svg)
{
    (void)data;
    AUTO_BUFFER buffer copy = {0};
    buffer_add(&copy, file);
    return is_svg;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span input = {(const char *)data, size};
    AUTO_JSON json_t *images = json_array();
    /* With no room for images, no program is started to draw an SVG. */
    decoded_result result = {.images = images};
    result_decode(input, &result);
    html_text(input, (html_images){accept_image, NULL}, &result.text);
    plotly_text(input, &result.text);
    buffer_release(&result.text);
    assert(json_array_size(images) == 0);

    AUTO(fitted_image_release) fitted_image image = {0};
    error err;
    if (image_fit(input, &image, &err))
        assert(image.file.len > 0 && image.file.len <= DECODER_MAX_IMAGE_BYTES);
    return 0;
}
