#pragma once

/* Gives up root and all capabilities, and then every system call but those that read the fds it is sent. */
int confine(void);
