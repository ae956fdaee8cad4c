#include "lib/symbols/demangle.h"

#include <libiberty/demangle.h>

static void append(const char *piece, size_t size, void *out)
{
    buffer_add(out, piece, size);
}

void demangle(struct buffer *out, const char *name)
{
    size_t start = out->size;
    if (name[0] == '_' && (name[1] == 'Z' || name[1] == 'R')) {
        /* Rust's older scheme is also valid C++, so Rust goes first. */
        if (rust_demangle_callback(name, DMGL_NO_OPTS, append, out))
            return;
        out->size = start;
        if (cplus_demangle_v3_callback(name, DMGL_NO_OPTS, append, out))
            return;
        out->size = start;
    }
    buffer_add_text(out, name);
}
