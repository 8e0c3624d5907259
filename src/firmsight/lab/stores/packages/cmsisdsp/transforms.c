/* Runs the Fourier transforms in both directions, and the matrix operations. */
#include "signals.h"

#define LOAD(T) arm_copy_##T(x_##T, work_##T, 2 * n);
#define CFFT(T) { \
    arm_cfft_instance_##T s; \
    LOAD(T) arm_cfft_init_##T(&s, n); arm_cfft_##T(&s, work_##T, inverse, 1); }
#define RADIX(R, T) { \
    arm_cfft_radix##R##_instance_##T s; \
    LOAD(T) if (!arm_cfft_radix##R##_init_##T(&s, n, inverse, 1)) arm_cfft_radix##R##_##T(&s, work_##T); }
#define COMPLEX(T) CFFT(T) RADIX(2, T) RADIX(4, T)
#define REAL_FIXED(T) { \
    arm_rfft_instance_##T s; \
    LOAD(T) arm_rfft_init_##T(&s, n, inverse, 1); arm_rfft_##T(&s, work_##T, out_##T); }
#define REAL_FLOAT(T) { \
    arm_rfft_fast_instance_##T s; \
    LOAD(T) arm_rfft_fast_init_##T(&s, n); arm_rfft_fast_##T(&s, work_##T, out_##T, inverse); }

enum { N = 7 };

#define MATRICES(T) \
    arm_matrix_instance_##T a_##T, b_##T, c_##T, d_##T; \
    arm_mat_init_##T(&a_##T, N, N, x_##T); arm_mat_init_##T(&b_##T, N, N, y_##T); \
    arm_mat_init_##T(&c_##T, N, N, out_##T); arm_mat_init_##T(&d_##T, N, N, work_##T); \
    arm_mat_trans_##T(&a_##T, &c_##T);
#define BINARY(NAME, T, ...) arm_mat_##NAME##_##T(&a_##T, &b_##T, &c_##T, ##__VA_ARGS__);
#define ELEMENTS(T) BINARY(add, T) BINARY(sub, T) arm_mat_cmplx_trans_##T(&a_##T, &c_##T);
#define VECTOR(T) arm_mat_vec_mult_##T(&a_##T, y_##T, out_##T);
#define FACTOR(T) \
    arm_mat_qr_##T(&a_##T, 1e-9, &c_##T, &d_##T, spare_##T, spare_##T + 100, spare_##T + 200); \
    arm_mat_trans_##T(&a_##T, &b_##T); \
    arm_mat_mult_##T(&a_##T, &b_##T, &d_##T); \
    arm_mat_cholesky_##T(&d_##T, &c_##T); \
    arm_mat_ldlt_##T(&d_##T, &c_##T, &b_##T, pivots); \
    arm_mat_solve_lower_triangular_##T(&d_##T, &a_##T, &c_##T); \
    arm_mat_solve_upper_triangular_##T(&d_##T, &a_##T, &c_##T); \
    arm_mat_inverse_##T(&a_##T, &c_##T);

int main(void)
{
    uint16_t pivots[N];
    make_signals();
    for (int n = 32; n <= 512; n *= 2)
        for (int inverse = 0; inverse < 2; inverse++) {
            COMMON(COMPLEX) CFFT(f64) Q31_Q15(REAL_FIXED) FLOATS(REAL_FLOAT)
        }
    EVERY(MATRICES) COMMON(ELEMENTS) VECTOR(f32) FIXED(VECTOR) BINARY(sub, f64)
    BINARY(mult, q31) BINARY(mult_fast, q31) BINARY(mult_opt, q31, spare_q31)
    BINARY(mult, q15, spare_q15) BINARY(mult_fast, q15, spare_q15) BINARY(mult, q7, spare_q7)
    BINARY(cmplx_mult, f32) BINARY(cmplx_mult, q31) BINARY(cmplx_mult, q15, spare_q15)
    arm_mat_scale_f32(&a_f32, 0.5f, &c_f32);
    arm_mat_scale_q31(&a_q31, y_q31[0], 1, &c_q31);
    arm_mat_scale_q15(&a_q15, y_q15[0], 1, &c_q15);
    FLOATS(FACTOR)
    return 0;
}
