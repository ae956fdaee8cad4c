/* The library that `chains library` loads. */
void in_library(void (*back)(void));

void in_library(void (*back)(void))
{
    back();
    __asm__ volatile("" ::: "memory");
}
