/* Two input signals, an output and two work buffers in each of the library's number formats. */
#include <stdlib.h>

#include "arm_math.h"

enum { SIZE = 2048, BLOCK = 39, TAPS = 14 };

typedef float32_t f32_t;
typedef float64_t f64_t;

#define BUFFERS(T) static T##_t x_##T[SIZE], y_##T[SIZE], out_##T[SIZE], work_##T[SIZE], spare_##T[SIZE]
BUFFERS(f32);
BUFFERS(f64);
BUFFERS(q31);
BUFFERS(q15);
BUFFERS(q7);

#define Q31_Q15(F) F(q31) F(q15)
#define FIXED(F) Q31_Q15(F) F(q7)
#define FLOATS(F) F(f32) F(f64)
#define COMMON(F) F(f32) Q31_Q15(F)
#define EVERY(F) FLOATS(F) FIXED(F)

static void make_signals(void)
{
    for (int i = 0; i < SIZE; i++) {
        x_f32[i] = 0.4f * arm_sin_f32(0.3f * i) + (rand() % 100) / 1000.0f;
        y_f32[i] = 0.25f + 0.2f * arm_cos_f32(1.1f * i);
    }
#define CONVERT(T) arm_float_to_##T(x_f32, x_##T, SIZE - 1); arm_float_to_##T(y_f32, y_##T, SIZE - 1);
    CONVERT(f64) FIXED(CONVERT)
}
