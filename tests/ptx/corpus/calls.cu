// Kernels that call functions or take structures.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define FUNCTION __device__ __noinline__

FUNCTION double blend(float a, double b, short c, unsigned char d) { return a + b * c - d; }

KERNEL call_mixed_arguments(const float* x, double* out) {
    out[INDEX] = INDEX % 3 ? blend(x[INDEX], 0.5, -INDEX, INDEX) : blend(1, x[INDEX], 2, 3);
}

struct Range {
    int low, high;
    long long sum;
};

FUNCTION Range include(Range range, int v) { return {min(range.low, v), max(range.high, v), range.sum + v}; }

KERNEL call_with_structure(const int* x, long long* out) {
    Range range = {1 << 30, -(1 << 30), 0};
    for (int k = 0; k <= INDEX % 5; ++k) range = include(range, x[5 * INDEX + k]);
    out[INDEX] = range.sum * (range.high - range.low);
}

FUNCTION void add_to(int* place, int v) { *place += v; }

KERNEL call_with_generic_pointers(int* x) {
    __shared__ int tile[64];
    int own = 1;
    tile[threadIdx.x] = 2;
    add_to(INDEX % 3 == 0 ? &own : INDEX % 3 == 1 ? &tile[threadIdx.x] : &x[INDEX], 10);
    x[INDEX] += 100 * own + 10000 * tile[threadIdx.x];
}

FUNCTION int neighbour(int* tile, int v) {
    tile[threadIdx.x] = v;
    __syncthreads();
    int next = tile[(threadIdx.x + 1) % blockDim.x];
    __syncthreads();
    return next;
}

KERNEL call_with_barrier(int* x) {
    __shared__ int tile[64];
    x[INDEX] = neighbour(tile, neighbour(tile, x[INDEX]));
}

struct Affine {
    float scale[3];
    char flip;
    double shift;
};

KERNEL structure_parameter(Affine affine, const float* x, double* out) {
    double v = x[INDEX] * affine.scale[INDEX % 3] + affine.shift;
    out[INDEX] = affine.flip ? -v : v;
}
