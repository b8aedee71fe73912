// Kernels that need a real call stack, or the address of a function.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define FUNCTION __device__ __noinline__

FUNCTION int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL recursive_fibonacci(const int* n, int* out) { out[INDEX] = fibonacci(n[INDEX]); }

FUNCTION int twice(int v) { return 2 * v; }
FUNCTION int square(int v) { return v * v; }
FUNCTION int negate(int v) { return -v; }
__device__ int (*actions[3])(int) = {twice, square, negate};

KERNEL function_pointers(int* x) { x[INDEX] = actions[INDEX % 3](x[INDEX]); }
