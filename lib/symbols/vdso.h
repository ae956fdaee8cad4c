#pragma once

#define VDSO_NAME "[vdso]"

/* A file with this process's vDSO, which all 64-bit processes of the running kernel have; or a negative
 * errno. */
int vdso_open(void);
