/* A data logger that can lose power at any moment, so it checkpoints its whole state to non-volatile memory after
 * every sample. Two slots take turns, and one of them is always whole. Few words change from one to the next. */
#include <stdint.h>
#include <stdio.h>

enum { SAMPLES = 500, CHANNELS = 4, BINS = 16, HISTORY = 32 };

struct settings {
    char site[16];
    uint32_t interval_ms;
    int32_t offset[CHANNELS], alarm_above[CHANNELS];
};

struct channel {
    int16_t lowest, highest;
    int32_t sum;
    uint16_t alarms, histogram[BINS];
};

struct state {
    struct settings settings;
    struct channel channels[CHANNELS];
    int16_t history[HISTORY];
    uint32_t samples;
};

__attribute__((section(".nvm"))) struct {
    struct state slots[2];
    volatile uint32_t newest; /* volatile, so it gets no guard */
} checkpoint;

static struct state state = {.settings = {"greenhouse 3", 1000, {0, -4, 2, 0}, {300, 300, 280, 900}}};

static int16_t read_sensor(int channel)
{
    static uint32_t noise = 1;
    noise = noise * 1664525 + 1013904223;
    return 180 + 30 * channel + (noise >> 28);
}

static void take_sample(void)
{
    int number = state.samples % CHANNELS;
    struct channel *channel = &state.channels[number];
    int16_t value = read_sensor(number) + state.settings.offset[number];
    if (state.samples < CHANNELS || value < channel->lowest)
        channel->lowest = value;
    if (value > channel->highest)
        channel->highest = value;
    channel->sum += value;
    channel->alarms += value > state.settings.alarm_above[number];
    channel->histogram[value / 32 % BINS]++;
    state.history[state.samples++ % HISTORY] = value;
}

static void save(void)
{
    uint32_t slot = !checkpoint.newest;
    checkpoint.slots[slot] = state;
    __asm__ volatile("" ::: "memory"); /* the copy must be whole before the slot counts */
    checkpoint.newest = slot;
}

int main(void)
{
    for (int i = 0; i < SAMPLES; i++) {
        take_sample();
        save();
    }
    const struct state *saved = &checkpoint.slots[checkpoint.newest];
    printf("%s: %d samples, highest %d\n", saved->settings.site, (int)saved->samples, saved->channels[0].highest);
    return 0;
}
