#include "render/error_text.h"

#include "ipc/event.h"

enum { MAX_MODULE_BYTES = 100 };

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.@/"

typedef struct {
    const char *message; /* what comes just before the module's name in an error's value */
    const char *before;  /* and these two surround the package's name in the advice */
    const char *after;
    bool is_python;
} installer;

#define PIP "run `%pip install ", "` in a cell", .is_python = true
#define NPM "run `npm install ", "` in a shell", .is_python = false
#define CRAN "run `install.packages(\"", "\")` in a cell", .is_python = false

static const installer installers[] = {
    {"No module named '", PIP},
    {"Missing optional dependency '", PIP},
    {"`Import ", PIP},
    {"Cannot find module '", NPM},
    {"Cannot find package '", NPM},
    {"there is no package called ‘", CRAN},
    {"there is no package called '", CRAN},
    {"cannot load such file -- ", "run `gem install --user-install ", "` in a shell",
     .is_python = false},
};

/* Installing these by the module's name would fetch nothing, or a stranger's package. No one
 * package gives those that have none here. */
static const char *const python_packages[][2] = {
    {"Bio", "biopython"},
    {"Crypto", "pycryptodome"},
    {"MySQLdb", "mysqlclient"},
    {"OpenSSL", "pyOpenSSL"},
    {"PIL", "pillow"},
    {"Tkinter", ""},
    {"_tkinter", ""},
    {"attr", "attrs"},
    {"azure", ""},
    {"bs4", "beautifulsoup4"},
    {"community", "python-louvain"},
    {"cv2", "opencv-python-headless"},
    {"dateutil", "python-dateutil"},
    {"distutils", "setuptools"},
    {"dns", "dnspython"},
    {"docx", "python-docx"},
    {"dotenv", "python-dotenv"},
    {"faiss", "faiss-cpu"},
    {"fitz", "pymupdf"},
    {"git", "GitPython"},
    {"google", ""},
    {"imblearn", "imbalanced-learn"},
    {"jwt", "PyJWT"},
    {"magic", "python-magic"},
    {"odf", "odfpy"},
    {"pdfminer", "pdfminer.six"},
    {"pkg_resources", "\"setuptools<81\""},
    {"pptx", "python-pptx"},
    {"psycopg2", "psycopg2-binary"},
    {"pytables", "tables"},
    {"pywt", "PyWavelets"},
    {"serial", "pyserial"},
    {"skimage", "scikit-image"},
    {"sklearn", "scikit-learn"},
    {"skopt", "scikit-optimize"},
    {"tkinter", ""},
    {"umap", "umap-learn"},
    {"yaml", "pyyaml"},
};

void error_text(span event, buffer *out)
{
    AUTO_BUFFER buffer name = {0};
    AUTO_BUFFER buffer traceback = {0};
    bool has_name = event_string(event, "name", &name);
    bool has_traceback = event_string(event, "traceback", &traceback);
    buffer_add(out, buffer_span(&traceback));
    if (has_name &&
        !(has_traceback && memmem(traceback.data, traceback.len, name.data, name.len))) {
        buffer_printf(out, "%s%s: ", has_traceback ? "\n" : "", buffer_string(&name));
        event_string(event, "value", out);
    }
}

/* Empty for a path, and for a missing part of a Python package that is there. */
static span package_of(const installer *how, const char *module)
{
    span name = {module, strspn(module, NAME_LETTERS)};
    if (name.len == 0 || name.len > MAX_MODULE_BYTES || strchr("./-", *module) ||
        module[name.len] == ':' || (how->is_python && memchr(name.data, '.', name.len)))
        return SPAN("");
    for (size_t i = 0; how->is_python && i < ARRAY_LEN(python_packages); i++) {
        if (span_is(name, python_packages[i][0]))
            return span_of(python_packages[i][1]);
    }
    size_t len = strcspn(module, "/");
    if (*module == '@' && len < name.len)
        len += 1 + strcspn(module + len + 1, "/");
    return span_head(name, len);
}

void error_text_advice(span event, install_outlook outlook, buffer *out)
{
    static const char *const conditions[] = {
        [INSTALLS_UNKNOWN] = " That needs the sandbox to have a network.",
        [INSTALLS_POSSIBLE] = "",
        [INSTALLS_RESTRICTED] = " This sandbox can reach only some hosts, so that may fail.",
    };
    AUTO_BUFFER buffer value = {0};
    event_string(event, "value", &value);
    for (const installer *how = installers; how < installers + ARRAY_LEN(installers); how++) {
        const char *found = strstr(buffer_string(&value), how->message);
        span package = found ? package_of(how, found + strlen(how->message)) : SPAN("");
        if (package.len == 0)
            continue;
        if (outlook == INSTALLS_OFFLINE)
            buffer_printf(out,
                          "[%.*s cannot be installed, because this sandbox's network is off. Use "
                          "what is installed.]\n",
                          SPAN_ARGS(package));
        else
            buffer_printf(out, "[To install it, %s%.*s%s.%s]\n", how->before, SPAN_ARGS(package),
                          how->after, conditions[outlook]);
        return;
    }
}
