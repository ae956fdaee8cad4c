/* Runs a fuzzer over the files on the command line, without libFuzzer. */

#include "lib/base/basics.h"
#include "lib/base/file.h"
#include "tests/fuzz/fuzzer.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        AUTO(buffer_release) struct buffer input = {0};
        int r = file_read(AT_FDCWD, argv[i], SIZE_MAX, &input);
        if (r < 0) {
            fprintf(stderr, "%s: %s\n", argv[i], strerror(-r));
            return EXIT_FAILURE;
        }
        LLVMFuzzerTestOneInput((const uint8_t *)input.data, input.size);
    }
    return EXIT_SUCCESS;
}
