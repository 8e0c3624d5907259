/* Encodes and decodes synthetic stereo speech in each band, at changing quality, with losses. */
#include "../libgsm/voice.h"
#include "speex/speex.h"
#include "speex/speex_header.h"
#include "speex/speex_stereo.h"

static int converse(int band, spx_int32_t variable)
{
    const SpeexMode *mode = speex_lib_get_mode(band);
    void *encoder = speex_encoder_init(mode), *decoder = speex_decoder_init(mode);
    SpeexStereoState *stereo = speex_stereo_state_init();
    SpeexHeader header;
    SpeexBits bits;
    spx_int32_t size, average = 15000, failed = 0;
    speex_init_header(&header, 8000 << band, 2, mode);
    speex_bits_init(&bits);
    speex_encoder_ctl(encoder, SPEEX_GET_FRAME_SIZE, &size);
    if (variable) {
        speex_encoder_ctl(encoder, SPEEX_SET_ABR, &average);
        speex_encoder_ctl(encoder, SPEEX_SET_DTX, &variable);
    }
    for (spx_int32_t frame = 0; frame < (band ? 11 : 33); frame++) {
        spx_int16_t samples[2 * 640];
        spx_int32_t quality = frame % 11, complexity = frame % 4;
        char packet[400];
        for (int i = 0; i < size; i++) {
            samples[2 * i] = voice(header.rate);
            samples[2 * i + 1] = samples[2 * i] / 2;
        }
        if (!variable)
            speex_encoder_ctl(encoder, SPEEX_SET_QUALITY, &quality);
        speex_encoder_ctl(encoder, SPEEX_SET_COMPLEXITY, &complexity);
        speex_bits_reset(&bits);
        speex_encode_stereo_int(samples, size, &bits);
        speex_encode_int(encoder, samples, &bits);
        speex_bits_read_from(&bits, packet, speex_bits_write(&bits, packet, sizeof packet));
        speex_bits_advance(&bits, 9); /* The stereo block's in-band marker. */
        speex_std_stereo_request_handler(&bits, decoder, stereo);
        failed |= speex_decode_int(decoder, frame % 8 == 7 ? 0 : &bits, samples);
        speex_decode_stereo_int(samples, size, stereo);
    }
    speex_encoder_ctl(encoder, SPEEX_RESET_STATE, 0);
    speex_decoder_ctl(decoder, SPEEX_RESET_STATE, 0);
    return failed != 0;
}

int main(void)
{
    int failed = 0;
    for (int band = 0; band < SPEEX_NB_MODES; band++)
        failed |= converse(band, 0) | converse(band, 1);
    return failed;
}
