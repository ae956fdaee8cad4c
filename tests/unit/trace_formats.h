/* Record layouts in the syntax of tracefs's `format` files, and two kernel symbols. */
#pragma once

#include "lib/base/basics.h"
#include "lib/symbols/symtab.h"
#include "lib/trace/layouts.h"

#define ADDRESS_OUTER UINT64_C(0xffffffff81000000)
#define ADDRESS_INNER UINT64_C(0xffffffff81000100)

enum {
    TYPE_FUNCTION = 1,
    TYPE_ENTRY,
    TYPE_EXIT,
    TYPE_NEW_TASK,
    TYPE_RENAME,
    TYPE_MIXED,
};

/* clang-format off */
#define FIELD(declaration, offset, size, is_signed) \
    "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #is_signed ";\n"
#define FORMAT(name, type, fields, print) \
    "name: " name "\nID: " #type "\nformat:\n" FIELD("unsigned short common_type", 0, 2, 0) \
    FIELD("int common_pid", 4, 4, 1) "\n" fields "\nprint fmt: " print "\n"

static const char *const sample_formats[][2] = {
    {"ftrace", FORMAT("function", 1,
        FIELD("unsigned long ip", 8, 8, 0) FIELD("unsigned long parent_ip", 16, 8, 0), "")},
    {"ftrace", FORMAT("funcgraph_entry", 2,
        FIELD("unsigned long func", 8, 8, 0) FIELD("int depth", 16, 4, 1), "")},
    {"ftrace", FORMAT("funcgraph_exit", 3,
        FIELD("unsigned long func", 8, 8, 0) FIELD("int depth", 16, 4, 1)
        FIELD("unsigned long long calltime", 24, 8, 0) FIELD("unsigned long long rettime", 32, 8, 0), "")},
    {"task", FORMAT("task_newtask", 4, FIELD("pid_t pid", 8, 4, 1) FIELD("char comm[16]", 12, 16, 0), "")},
    {"task", FORMAT("task_rename", 5, FIELD("char newcomm[16]", 8, 16, 0), "")},
    {"test", FORMAT("mixed", 6,
        FIELD("short small", 8, 2, 1) FIELD("u8 pair[2]", 10, 2, 0) FIELD("int state", 12, 4, 1)
        FIELD("void * where", 16, 8, 0) FIELD("__data_loc char[] path", 24, 4, 0)
        FIELD("__rel_loc u32[] words", 28, 4, 0),
        "\"%s\", __print_symbolic(REC->state, { 1, \"OPEN\" }, { LATER, \"LATER\" }, { 0x2, \"SHUT\" })")},
};
/* clang-format on */

static inline int samples_load(struct layouts *layouts, struct symtab *symbols)
{
    for (size_t i = 0; i < ARRAY_SIZE(sample_formats); i++)
        if (layouts_add(layouts, sample_formats[i][0], sample_formats[i][1], true) < 0)
            return -1;
    if (symtab_add(symbols, ADDRESS_OUTER, 0x100, 0, "outer", 5) < 0 ||
        symtab_add(symbols, ADDRESS_INNER, 0x100, 0, "inner", 5) < 0)
        return -1;
    return symtab_sort(symbols);
}
