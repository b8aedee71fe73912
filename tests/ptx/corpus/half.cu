// Half precision, bfloat16 and FP8, through the toolkit's own headers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL half2_fma(const __half2* a, const __half2* b, __half2* c) { c[INDEX] = __hfma2(a[INDEX], b[INDEX], c[INDEX]); }

KERNEL half_leaky_relu(__half* x) {
    __half v = x[INDEX];
    x[INDEX] = __hgt(v, __float2half(0)) ? v : __hmul(v, __float2half(0.1f));
}

KERNEL narrow_floats(const float2* x, __half2* halves, __nv_bfloat162* bfloats) {
    halves[INDEX] = __float22half2_rn(x[INDEX]);
    bfloats[INDEX] = __float22bfloat162_rn(x[INDEX]);
}

KERNEL bfloat16_add_max(const __nv_bfloat16* a, const __nv_bfloat16* b, float* out) {
    out[INDEX] = __bfloat162float(__hmax(__hadd(a[INDEX], b[INDEX]), b[INDEX]));
}

KERNEL narrow_to_fp8(const float* x, unsigned char* e4m3, unsigned char* e5m2) {
    e4m3[INDEX] = __nv_cvt_float_to_fp8(x[INDEX], __NV_SATFINITE, __NV_E4M3);
    e5m2[INDEX] = __nv_cvt_float_to_fp8(x[INDEX], __NV_SATFINITE, __NV_E5M2);
}

KERNEL half_atomic_sum(const __half* x, __half* sums) { atomicAdd(&sums[INDEX % 4], x[INDEX]); }
