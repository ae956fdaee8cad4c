/* The names that a tracepoint's print format gives to the values of a field, such as TCP's states. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct enumerator {
    uint64_t value;
    char name[56];
};

/* Zeroed is empty. The caller frees `items`. */
struct enumerators {
    struct enumerator *items;
    size_t count, capacity;
};

/* Reads `__print_symbolic(REC->FIELD, { 1, "NAME" }, ...)`. Passes over values that are not plain numbers. */
int enumerators_parse(struct enumerators *names, const char *format, const char *field);

/* NULL if the value has no name. */
const char *enumerators_find(const struct enumerators *names, uint64_t value);
