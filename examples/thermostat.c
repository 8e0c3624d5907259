/* A thermostat that saves its state to non-volatile memory after every sample, whether or not it has changed. */
#include <stdint.h>
#include <string.h>

enum { SAMPLES = 200, DAYS = 7 };

struct state {
    int16_t target, lowest, highest;
    uint8_t heating, fault;
    uint32_t samples;
    uint16_t minutes_heated[DAYS];
};

__attribute__((section(".nvm"))) struct state saved;
static struct state now;

static void state_init(struct state *state)
{
    memset(state, 0, sizeof *state);
    state->target = 200;
    state->lowest = INT16_MAX;
    state->fault = 0;
    state->samples = 0;
}

static void take_sample(struct state *state, int16_t tenths)
{
    state->lowest = tenths < state->lowest ? tenths : state->lowest;
    state->highest = tenths > state->highest ? tenths : state->highest;
    state->heating = tenths < state->target;
    state->fault |= tenths > 900;
    state->minutes_heated[0] += state->heating;
    state->samples++;
}

int main(void)
{
    state_init(&now);
    for (int minute = 0; minute < SAMPLES; minute++) {
        take_sample(&now, 190 + minute / 10);
        saved = now;
    }
    return saved.fault;
}
