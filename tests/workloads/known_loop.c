/* known_loop N: runs a loop of N instructions, two to a round. */

#include <stdint.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    uint64_t rounds = argc == 2 ? strtoull(argv[1], NULL, 10) / 2 : 0;
    if (rounds == 0)
        return EXIT_FAILURE;
#ifdef __aarch64__
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
    return EXIT_SUCCESS;
}
