/* Passes a block through each kind of filter in each number format. */
#include "signals.h"

#define RUN(NAME, T) arm_##NAME##_##T(&s, x_##T, out_##T, BLOCK);
#define FILTER(TYPE, INIT, NAME, T, ...) \
    { arm_##TYPE##_##T s; arm_##INIT##_init_##T(&s, __VA_ARGS__); RUN(NAME, T) RUN(NAME, T) }
#define PLAIN(NAME, T, ...) FILTER(NAME##_instance, NAME, NAME, T, __VA_ARGS__)
#define FIR(T) PLAIN(fir, T, TAPS, y_##T, work_##T, BLOCK)
#define RESAMPLE_AND_LATTICE(T) \
    PLAIN(fir_decimate, T, TAPS, 3, y_##T, work_##T, BLOCK) \
    PLAIN(fir_interpolate, T, 2, TAPS, y_##T, work_##T, BLOCK) \
    PLAIN(fir_lattice, T, TAPS, y_##T, work_##T) \
    PLAIN(iir_lattice, T, TAPS, y_##T, x_##T, work_##T, BLOCK)
#define FAST(T) \
    FILTER(fir_instance, fir, fir_fast, T, TAPS, y_##T, work_##T, BLOCK) \
    FILTER(fir_decimate_instance, fir_decimate, fir_decimate_fast, T, TAPS, 3, y_##T, work_##T, BLOCK) \
    FILTER(biquad_casd_df1_inst, biquad_cascade_df1, biquad_cascade_df1, T, 2, y_##T, work_##T, 1) \
    FILTER(biquad_casd_df1_inst, biquad_cascade_df1, biquad_cascade_df1_fast, T, 2, y_##T, work_##T, 1)
#define ADAPT(NAME, T, ...) { \
    arm_##NAME##_instance_##T s; \
    arm_copy_##T(y_##T, spare_##T, TAPS); \
    arm_##NAME##_init_##T(&s, TAPS, spare_##T, work_##T, y_##T[3], __VA_ARGS__); \
    arm_##NAME##_##T(&s, x_##T, y_##T, out_##T, out_##T + BLOCK, BLOCK); }
#define LMS(T) ADAPT(lms, T, BLOCK, 0) ADAPT(lms_norm, T, BLOCK, 0)
#define SPARSE(T, ...) { \
    static const int32_t delays[] = {0, 3, 7, 12, 20}; \
    arm_fir_sparse_instance_##T s; \
    arm_fir_sparse_init_##T(&s, 5, y_##T, work_##T, (int32_t *)delays, 20, BLOCK); \
    arm_fir_sparse_##T(&s, x_##T, out_##T, __VA_ARGS__, BLOCK); }
#define PAIR(NAME, T, ...) \
    arm_##NAME##_##T(x_##T, BLOCK, y_##T, TAPS, __VA_ARGS__); \
    arm_##NAME##_##T(y_##T, 3, x_##T, TAPS, __VA_ARGS__);
#define CONVOLVE(KIND, T, ...) \
    PAIR(conv##KIND, T, out_##T, ##__VA_ARGS__) PAIR(conv_partial##KIND, T, out_##T, 1, 14, ##__VA_ARGS__) \
    arm_conv_partial##KIND##_##T(x_##T, BLOCK, y_##T, TAPS, out_##T, 0, BLOCK + TAPS - 1, ##__VA_ARGS__);
#define SLIDE(T) CONVOLVE(, T) PAIR(correlate, T, out_##T)
#define SLIDE_FAST(T) CONVOLVE(_fast, T) PAIR(correlate_fast, T, out_##T)

int main(void)
{
    static q63_t wide[8];
    make_signals();
    EVERY(FIR) COMMON(RESAMPLE_AND_LATTICE) Q31_Q15(FAST)
    FILTER(biquad_casd_df1_inst, biquad_cascade_df1, biquad_cascade_df1, f32, 2, y_f32, work_f32)
    FILTER(biquad_cas_df1_32x64_ins, biquad_cas_df1_32x64, biquad_cas_df1_32x64, q31, 2, y_q31, wide, 1)
    PLAIN(biquad_cascade_df2T, f32, 2, y_f32, work_f32)
    PLAIN(biquad_cascade_df2T, f64, 2, y_f64, work_f64)
    PLAIN(biquad_cascade_stereo_df2T, f32, 2, y_f32, work_f32)
    PLAIN(fir_decimate, f64, TAPS, 3, y_f64, work_f64, BLOCK)
    ADAPT(lms, f32, BLOCK) ADAPT(lms_norm, f32, BLOCK) Q31_Q15(LMS)
    SPARSE(f32, spare_f32) SPARSE(q31, spare_q31) SPARSE(q15, spare_q15, spare_q31) SPARSE(q7, spare_q7, spare_q31)
    SLIDE(f32) FIXED(SLIDE) Q31_Q15(SLIDE_FAST) PAIR(correlate, f64, out_f64)
    CONVOLVE(_opt, q15, work_q15, spare_q15) CONVOLVE(_fast_opt, q15, work_q15, spare_q15)
    CONVOLVE(_opt, q7, work_q15, spare_q15)
    PAIR(correlate_opt, q15, out_q15, work_q15) PAIR(correlate_fast_opt, q15, out_q15, work_q15)
    PAIR(correlate_opt, q7, out_q7, work_q15, spare_q15)
    arm_levinson_durbin_f32(y_f32, out_f32, work_f32, 6);
    arm_levinson_durbin_q31(y_q31, out_q31, work_q31, 6);
    return 0;
}
