/* Writes the code with which a kernel that is not ours sets one cell's environment variables. */
#include "base/alloc.h"
#include "base/buffer.h"
#include "templates/placeholder.h"
#include "templates/template.h"

#include <sodium.h>

static char *fill_with_hex(const char *code, const char *placeholder, const char *text)
{
    size_t len = strlen(text);
    AUTO_FREE char *hex = xalloc(2 * len + 1);
    sodium_bin2hex(hex, 2 * len + 1, (const unsigned char *)text, len);
    return placeholder_fill(code, placeholder, hex);
}

char *template_kernel_set_variables(const template_kernel *kernel, const json_t *variables,
                                    error *err)
{
    if (!kernel->set_variable_code) {
        error_format(err, ERR_INVALID,
                     "the %s kernel cannot take env_vars for one cell: its template gives it no "
                     "set_variable_code",
                     kernel->language);
        return NULL;
    }
    buffer code = {0};
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)variables, name, value) {
        AUTO_FREE char *named = fill_with_hex(kernel->set_variable_code, "{name_hex}", name);
        AUTO_FREE char *line = fill_with_hex(named, "{value_hex}", json_string_value(value));
        buffer_printf(&code, "%s\n", line);
    }
    return buffer_take_string(&code);
}
