/* Runs the element-wise operations, statistics, conversions, distances and sorts. */
#include "signals.h"

#define MAP(NAME, T) arm_##NAME##_##T(x_##T, out_##T, BLOCK);
#define ZIP(NAME, T) arm_##NAME##_##T(x_##T, y_##T, out_##T, BLOCK);
#define REDUCE(NAME, T, ...) arm_##NAME##_##T(x_##T, BLOCK, out_##T, ##__VA_ARGS__);
#define EXTREME(NAME, T) REDUCE(NAME, T, &where) REDUCE(NAME##_no_idx, T)
#define BASIC(T) \
    MAP(abs, T) MAP(negate, T) MAP(copy, T) ZIP(add, T) ZIP(sub, T) ZIP(mult, T) REDUCE(mean, T) \
    EXTREME(max, T) EXTREME(min, T) EXTREME(absmax, T) EXTREME(absmin, T) \
    arm_fill_##T(y_##T[0], out_##T, BLOCK); \
    arm_offset_##T(x_##T, y_##T[0], out_##T, BLOCK); \
    arm_mse_##T(x_##T, y_##T, BLOCK, out_##T); \
    arm_power_##T(x_##T, BLOCK, total); \
    arm_dot_prod_##T(x_##T, y_##T, BLOCK, total);
#define MORE(T) \
    MAP(cmplx_conj, T) MAP(cmplx_mag, T) MAP(cmplx_mag_squared, T) \
    ZIP(cmplx_mult_cmplx, T) ZIP(cmplx_mult_real, T) REDUCE(rms, T) REDUCE(std, T) REDUCE(var, T) \
    arm_cmplx_dot_prod_##T(x_##T, y_##T, BLOCK, total, total); \
    arm_clip_##T(x_##T, out_##T, 0, y_##T[1], BLOCK); \
    arm_vlog_##T(y_##T, out_##T, BLOCK); \
    for (int i = 0; i < BLOCK; i++) arm_atan2_##T(arm_sin_##T(x_##T[i]), arm_cos_##T(y_##T[i]), out_##T); \
    { arm_pid_instance_##T s = {.Kp = y_##T[0], .Ki = y_##T[1]}; arm_pid_init_##T(&s, 1); arm_pid_##T(&s, x_##T[1]); }
#define SCALE(T) \
    arm_scale_##T(x_##T, y_##T[0], 1, out_##T, BLOCK); \
    arm_shift_##T(x_##T, 2, out_##T, BLOCK); arm_shift_##T(x_##T, -2, out_##T, BLOCK); \
    arm_##T##_to_float(x_##T, out_f32, BLOCK); arm_##T##_to_f64(x_##T, out_f64, BLOCK); \
    arm_f64_to_##T(x_f64, out_##T, BLOCK);
#define RECAST(A, B) arm_##A##_to_##B(x_##A, out_##B, BLOCK); arm_##B##_to_##A(x_##B, out_##A, BLOCK);
#define DISTANCE(NAME, T) arm_##NAME##_distance_##T(y_##T + 1, y_##T + 100, BLOCK);
#define REAL(T) \
    DISTANCE(chebyshev, T) DISTANCE(cityblock, T) DISTANCE(cosine, T) DISTANCE(euclidean, T) \
    MAP(vexp, T) REDUCE(accumulate, T) arm_entropy_##T(y_##T, BLOCK); \
    arm_scale_##T(x_##T, 2, out_##T, BLOCK); arm_kullback_leibler_##T(y_##T, y_##T + 1, BLOCK); \
    arm_hanning_##T(out_##T, BLOCK); arm_bartlett_##T(out_##T, BLOCK); \
    arm_welch_##T(out_##T, BLOCK); arm_hft95_##T(out_##T, BLOCK);

int main(void)
{
    uint32_t where;
    void *total = malloc(sizeof(q63_t)); /* The type of a sum depends on the format. */
    make_signals();
    EVERY(BASIC) COMMON(MORE) FIXED(SCALE) FLOATS(REAL)
    RECAST(q31, q15) RECAST(q31, q7) RECAST(q15, q7)
    DISTANCE(braycurtis, f32) DISTANCE(canberra, f32) DISTANCE(jensenshannon, f32) DISTANCE(correlation, f32)
    for (int method = ARM_SORT_BITONIC; method <= ARM_SORT_SELECTION; method++) {
        arm_sort_instance_f32 sort;
        arm_sort_init_f32(&sort, method, ARM_SORT_ASCENDING);
        arm_sort_f32(&sort, x_f32, out_f32, 32);
    }
    arm_merge_sort_instance_f32 merge;
    arm_merge_sort_init_f32(&merge, ARM_SORT_DESCENDING, work_f32);
    arm_merge_sort_f32(&merge, x_f32, out_f32, BLOCK);
    arm_quaternion_normalize_f32(x_f32, work_f32, 8);
    arm_quaternion_product_f32(x_f32, y_f32, out_f32, 8);
    arm_quaternion_inverse_f32(x_f32, out_f32, 8);
    arm_quaternion2rotation_f32(work_f32, out_f32, 8);
    arm_rotation2quaternion_f32(out_f32, work_f32, 8);
    arm_sin_cos_f32(40, out_f32, work_f32);
    arm_sin_cos_q31(x_q31[2], out_q31, work_q31);
    return 0;
}
