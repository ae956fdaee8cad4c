/* The words that go with a negative errno, for whoever shows the failure to a person. */
#pragma once

struct reason {
    char text[512];
};

/* Does nothing if `reason` is NULL. %m stands for `error`, and the arguments may include reason->text. */
void reason_format(struct reason *reason, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* return reason_set(reason, -errno, "cannot open %s: %m", path); */
#define reason_set(reason, error, ...)                                                                       \
    ({                                                                                                       \
        int error_ = (error);                                                                                \
        reason_format(reason, error_, __VA_ARGS__);                                                          \
        error_;                                                                                              \
    })
