// Kernels whose threads do not talk to each other.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL saxpy(float a, const float* __restrict__ x, float* y, int n) {
    int i = INDEX;
    if (i < n) y[i] = fmaf(a, x[i], y[i]);
}

KERNEL grid_stride_add(const double* a, const double* b, double* out, long long n) {
    for (long long i = INDEX; i < n; i += gridDim.x * blockDim.x) out[i] = a[i] + b[i];
}

KERNEL relu_float4(const float4* x, float4* out) {
    float4 v = x[INDEX];
    out[INDEX] = make_float4(fmaxf(v.x, 0), fmaxf(v.y, 0), fmaxf(v.z, 0), fmaxf(v.w, 0));
}

KERNEL rgb_to_gray(const uchar3* rgb, unsigned char* gray, int width, int height) {
    int x = INDEX, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    uchar3 p = rgb[y * width + x];
    gray[y * width + x] = (77 * p.x + 150 * p.y + 29 * p.z + 128) >> 8;
}

KERNEL quantize(const float* x, signed char* q, float scale, int zero) {
    q[INDEX] = max(-128, min(127, __float2int_rn(x[INDEX] / scale) + zero));
}

KERNEL widen(const signed char* a, const short* b, const unsigned short* c, long long* out) {
    out[INDEX] = (long long)a[INDEX] * b[INDEX] - c[INDEX];
}

KERNEL divide(const int* a, const int* b, const long long* wide, int* small, long long* large) {
    int i = INDEX;
    small[3 * i] = a[i] / b[i];
    small[3 * i + 1] = a[i] % b[i];
    small[3 * i + 2] = a[i] / 7;
    large[2 * i] = wide[i] / b[i];
    large[2 * i + 1] = (unsigned long long)wide[i] % 1000003;
}

KERNEL bit_tricks(const unsigned* x, unsigned* out) {
    unsigned v = x[INDEX], *row = out + 6 * INDEX;
    row[0] = __popc(v);
    row[1] = __clz(v);
    row[2] = __brev(v);
    row[3] = __byte_perm(v, 0, 0x0123);
    row[4] = __funnelshift_l(v, v, 5);
    row[5] = __umulhi(v, 0x9E3779B9u);
}

KERNEL hash64(const unsigned long long* x, unsigned long long* out) {
    unsigned long long v = x[INDEX];
    v = (v ^ (v >> 31)) * 0x7FB5D329728EA185ull;
    out[INDEX] = (v << 17 | v >> 47) + 0x1234567ull;
}

KERNEL multiply128(const unsigned long long* a, const unsigned long long* b, unsigned long long* out) {
    unsigned __int128 sum = (unsigned __int128)a[INDEX] * b[INDEX] + a[INDEX] + b[INDEX];
    out[2 * INDEX] = sum;
    out[2 * INDEX + 1] = sum >> 64;
}

KERNEL dot_bytes(const int* a, const int* b, int* out) { out[INDEX] = __dp4a(a[INDEX], b[INDEX], 5); }

KERNEL float_functions(const float* x, float* out) {
    float v = x[INDEX], *row = out + 5 * INDEX;
    row[0] = expf(v);
    row[1] = logf(fabsf(v) + 1);
    row[2] = sinf(v);
    row[3] = tanhf(v);
    row[4] = rsqrtf(v * v + 1);
}

KERNEL double_functions(const double* x, double* out) {
    double v = x[INDEX], *row = out + 3 * INDEX;
    row[0] = exp(v);
    row[1] = sqrt(fabs(v)) / (v + 100);
    row[2] = floor(v) + atan(v);
}

KERNEL collatz(const unsigned* start, int* steps) {
    unsigned long long v = start[INDEX];
    int count = 0;
    for (; v != 1; ++count) v = v & 1 ? 3 * v + 1 : v / 2;
    steps[INDEX] = count;
}

KERNEL greatest_divisor(const unsigned* a, const unsigned* b, unsigned* out) {
    unsigned x = a[INDEX], y = b[INDEX];
    while (y) {
        unsigned rest = x % y;
        x = y;
        y = rest;
    }
    out[INDEX] = x;
}

KERNEL binary_search(const float* sorted, int n, const float* keys, int* out) {
    int low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < keys[INDEX]) low = middle + 1;
        else high = middle;
    }
    out[INDEX] = low;
}

KERNEL first_pair(const int* rows, int n, int wanted, int* out) {
    const int* row = rows + INDEX * n;
    for (int i = 0; i < n; ++i) {
        if (row[i] < 0) continue;
        for (int j = i + 1; j < n; ++j) {
            if (row[j] < 0) break;
            if (row[i] + row[j] == wanted) {
                out[INDEX] = i * n + j;
                return;
            }
        }
    }
    out[INDEX] = -1;
}

KERNEL calculator(const int* code, const int* a, const int* b, int* out) {
    int x = a[INDEX], y = b[INDEX];
    switch (code[INDEX]) {
        case 0: x += y; break;
        case 1: x -= y; break;
        case 2: x *= y; break;
        case 3: x &= y; break;
        case 4: x = abs(x);  // falls through
        case 5: x ^= y; break;
        case 6: x >>= 3; break;
        default: x = -1;
    }
    out[INDEX] = x;
}

KERNEL insertion_sort(int* rows) {
    int own[12];
    for (int i = 0; i < 12; ++i) {
        int v = rows[12 * INDEX + i], j = i;
        for (; j > 0 && own[j - 1] > v; --j) own[j] = own[j - 1];
        own[j] = v;
    }
    for (int i = 0; i < 12; ++i) rows[12 * INDEX + i] = own[i];
}

__constant__ int taps[5] = {1, -4, 6, -4, 1};
__device__ short bias[2][3] = {{10, 20, 30}, {40, 50, 60}};

KERNEL filter_tables(const int* x, int* out, int count) {
    int sum = bias[INDEX % 2][INDEX % 3];
    for (int k = 0; k < count; ++k) sum += taps[k] * x[INDEX + k];
    out[INDEX] = sum;
}

KERNEL index_3d(int* out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = block * 1000 + thread;
}
