/* Encodes and decodes synthetic stereo speech while the settings change, with losses. */
#include <stdlib.h>

#include "../libgsm/voice.h"
#include "opus.h"

static const struct {
    int bitrate, complexity, channels, samples, signal;
} settings[] = {
    {8000, 1, 1, 960, OPUS_SIGNAL_VOICE},  {20000, 10, 2, 1920, OPUS_SIGNAL_VOICE},
    {40000, 5, 2, 960, OPUS_SIGNAL_VOICE}, {96000, 10, 2, 960, OPUS_SIGNAL_MUSIC},
    {14000, 3, 1, 480, OPUS_SIGNAL_VOICE}, {24000, 8, 2, 240, OPUS_SIGNAL_MUSIC},
    {32000, 9, 1, 2880, OPUS_AUTO},
};

int main(int argc, char **argv)
{
    static opus_int16 samples[2 * 2880];
    unsigned char packet[1500];
    int error, rate = atoi(argv[1]), frames = atoi(argv[2]);
    OpusEncoder *encoder = opus_encoder_create(rate, 2, OPUS_APPLICATION_VOIP, &error);
    OpusDecoder *decoder = opus_decoder_create(rate, 2, &error);
    opus_encoder_ctl(encoder, OPUS_SET_INBAND_FEC(1));
    opus_encoder_ctl(encoder, OPUS_SET_PACKET_LOSS_PERC(10));
    opus_encoder_ctl(encoder, OPUS_SET_DTX(1));
    for (size_t s = 0; s < sizeof settings / sizeof *settings; s++) {
        int count = settings[s].samples * rate / 48000;
        opus_encoder_ctl(encoder, OPUS_SET_BITRATE(settings[s].bitrate));
        opus_encoder_ctl(encoder, OPUS_SET_COMPLEXITY(settings[s].complexity));
        opus_encoder_ctl(encoder, OPUS_SET_FORCE_CHANNELS(settings[s].channels));
        opus_encoder_ctl(encoder, OPUS_SET_SIGNAL(settings[s].signal));
        for (int frame = 0; frame < frames; frame++) {
            for (int i = 0; i < count; i++) {
                samples[2 * i] = voice(rate);
                samples[2 * i + 1] = samples[i] / 2;
            }
            opus_encoder_ctl(encoder, OPUS_SET_VBR(frame % 5 != 4));
            int size = opus_encode(encoder, samples, count, packet, sizeof packet);
            if (size < 0 || opus_decode(decoder, frame % 7 == 2 ? 0 : packet, size, samples, count, frame % 7 == 5) < 0)
                return 1;
        }
    }
    return 0;
}
