/* Stands in for the runtime of an instrumented file, where there is no operating system. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

extern uint64_t __firmsight_counts[][4];
extern const uint32_t __firmsight_stores;
int main(void);

void __firmsight_junk(void *start, size_t size) {}
int __firmsight_copy_is_silent(const void *to, const void *from, size_t size) { return !memcmp(to, from, size); }

int __firmsight_fill_is_silent(const unsigned char *to, int byte, size_t size)
{
    while (size && to[size - 1] == (unsigned char)byte)
        size--;
    return !size;
}

void run_and_print(void)
{
    main();
    for (uint32_t store = 0; store < __firmsight_stores; store++) {
        unsigned noisy = __firmsight_counts[store][0], silent = __firmsight_counts[store][1];
        printf("# %u %u\n", noisy + silent, silent);
    }
}
