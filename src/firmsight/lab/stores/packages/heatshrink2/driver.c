/* Compresses and restores a log in memory with a small and a large window. */
#include <stdio.h>
#include <string.h>

#include "heatshrink_decoder.h"
#include "heatshrink_encoder.h"

static uint8_t text[8000], packed[10000], restored[10000];

/* The encoder and the decoder are driven the same way. */
#define PUMP(SIDE, state, from, from_size, to, to_size) \
    for (size_t taken = 0, count, more = 1; more;) { \
        if (taken < from_size) { \
            heatshrink_##SIDE##_sink(state, from + taken, from_size - taken, &count); \
            taken += count; \
        } else \
            more = heatshrink_##SIDE##_finish(state); \
        do { \
            heatshrink_##SIDE##_poll(state, to + to_size, 50, &count); \
            to_size += count; \
        } while (count == 50); \
    }

static int round_trip(size_t size, int window, int lookahead)
{
    size_t packed_size = 0, restored_size = 0;
    heatshrink_encoder *encoder = heatshrink_encoder_alloc(window, lookahead);
    heatshrink_decoder *decoder = heatshrink_decoder_alloc(64, window, lookahead);
    PUMP(encoder, encoder, text, size, packed, packed_size)
    PUMP(decoder, decoder, packed, packed_size, restored, restored_size)
    heatshrink_encoder_free(encoder);
    heatshrink_decoder_free(decoder);
    return restored_size != size || memcmp(text, restored, size);
}

int main(void)
{
    size_t size = 0;
    for (int i = 0; i < 250; i++)
        size += sprintf((char *)text + size, "sensor %d reads %d mV\n", i % 7, i * i % 3301);
    return round_trip(size, 8, 4) || round_trip(size, 11, 9);
}
