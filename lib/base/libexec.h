#pragma once

/* The path of a helper program: in libexec/ beside this one in a build folder, else installed. NULL if out of
 * memory; the caller frees it. */
char *libexec_path(const char *name);
