/* Times the kit's programs on this chip, and prints a measurements file for firmsight calibrate.
 *
 * Add every .c file of this folder to a project that sets up the clock and the flash as your product does.
 * Call firmsight_kit(put) with a function that sends one character, and save what it sends beside the ELF.
 * Or define KIT_MAIN, for a main that prints with putchar. No C library is needed otherwise.
 */
#include <stdint.h>

#ifndef KIT_PROGRAM
#define KIT_PROGRAM "kit.elf" /* the name of your ELF file */
#endif

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define REPEATS 3

#ifdef KIT_CYCLES /* your own expression for a rising count of core cycles */
#define COUNTER_MASK 0xFFFFFFFFu
static void start_counter(void) {}
#elif defined(__ARM_ARCH_6M__) || defined(__ARM_ARCH_8M_BASE__) || defined(KIT_SYSTICK)
#define KIT_CYCLES (0u - REGISTER(0xE000E018))
#define COUNTER_MASK 0xFFFFFFu
static void start_counter(void)
{
    REGISTER(0xE000E014) = COUNTER_MASK;
    REGISTER(0xE000E018) = 0;
    REGISTER(0xE000E010) = 5; /* on, at the core's clock, with no interrupt */
}
#else
#define KIT_CYCLES REGISTER(0xE0001004)
#define COUNTER_MASK 0xFFFFFFFFu
static void start_counter(void)
{
    REGISTER(0xE000EDFC) |= 1u << 24;  /* TRCENA */
    REGISTER(0xE0001FB0) = 0xC5ACCE55; /* the M7's DWT may be locked */
    REGISTER(0xE0001000) |= 1;
}
#endif

struct test {
    const char *call, *setup;
    void (*work)(void), (*reset)(void);
};

#define TEST(work, reset) void work(void), reset(void);
#include "kit_tests.h"
#undef TEST

#define TEST(work, reset) {#work, #reset, work, reset},
static const struct test tests[] = {
#include "kit_tests.h"
};

__attribute__((noinline)) void kit_nothing(void) { __asm__ volatile(""); }

__attribute__((noinline)) static uint32_t cycles_of(void (*volatile function)(void))
{
    uint32_t start = KIT_CYCLES;
    function();
    return (KIT_CYCLES - start) & COUNTER_MASK;
}

/* As its row tells firmsight to: the set-up, one call to warm up, and the call that counts. */
static uint32_t measure(void (*work)(void), void (*reset)(void))
{
    uint32_t mask, least = UINT32_MAX;
    __asm__ volatile("mrs %0, primask\n cpsid i" : "=r"(mask) : : "memory");
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        reset();
        work();
        uint32_t cycles = cycles_of(work);
        least = cycles < least ? cycles : least;
    }
    __asm__ volatile("msr primask, %0" : : "r"(mask) : "memory");
    return least;
}

static void put_text(void (*put)(char), const char *text)
{
    while (*text) put(*text++);
}

static void put_number(void (*put)(char), uint32_t number)
{
    if (number >= 10) put_number(put, number / 10);
    put((char)('0' + number % 10));
}

void firmsight_kit(void (*put)(char))
{
    start_counter();
    uint32_t overhead = measure(kit_nothing, kit_nothing) - 2; /* its return is part of a call */
    put_text(put, "program,call,setup,warm_up,cycles\n");
    for (const struct test *test = tests; test < tests + sizeof tests / sizeof *tests; test++) {
        uint32_t cycles = measure(test->work, test->reset) - overhead;
        put_text(put, KIT_PROGRAM ",");
        put_text(put, test->call);
        put(',');
        put_text(put, test->setup);
        put_text(put, ",1,");
        put_number(put, cycles);
        put('\n');
    }
}

#ifdef KIT_MAIN
int putchar(int character);
static void put_by_library(char character) { putchar(character); }

int main(void)
{
    firmsight_kit(put_by_library);
    return 0;
}
#endif
