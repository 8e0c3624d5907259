/* Encodes and decodes synthetic speech in both frame formats. */
#include <stdio.h>

#include "gsm.h"
#include "voice.h"

int main(void)
{
    int failed = 0;
    for (int wav49 = 0; wav49 < 2; wav49++) {
        gsm encoder = gsm_create(), decoder = gsm_create(), fields = gsm_create();
        gsm_option(encoder, GSM_OPT_WAV49, &wav49);
        gsm_option(decoder, GSM_OPT_WAV49, &wav49);
        gsm_option(fields, GSM_OPT_WAV49, &wav49);
        for (int frame = 0; frame < 30; frame++) {
            gsm_signal samples[160], parameters[76];
            gsm_frame packed = {0};
            for (int i = 0; i < 160; i++)
                samples[i] = voice(8000);
            gsm_encode(encoder, samples, packed);
            failed |= gsm_decode(decoder, packed, samples);
            failed |= gsm_explode(fields, packed, parameters);
            gsm_implode(encoder, parameters, packed);
            gsm_implode(encoder, parameters, packed); /* WAV49 frames come in pairs. */
        }
    }
    return failed;
}
