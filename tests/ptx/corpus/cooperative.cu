// Kernels whose threads share memory, barriers, atomics or a warp.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define WARP 0xFFFFFFFFu

KERNEL tree_sum(const int* x, int* sums) {
    extern __shared__ int partial[];
    partial[threadIdx.x] = x[INDEX];
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

KERNEL warp_tail_sum(const int* x, int* sums) {
    __shared__ int partial[64];
    partial[threadIdx.x] = x[INDEX];
    __syncthreads();
    if (threadIdx.x >= 32) return;
    for (int half = 32; half > 0; half /= 2) {
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncwarp();
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

KERNEL shuffle_argmax(const float* x, int* out) {
    float best = x[INDEX];
    int where = threadIdx.x % 32;
    for (int distance = 16; distance; distance /= 2) {
        float other = __shfl_down_sync(WARP, best, distance);
        int place = __shfl_down_sync(WARP, where, distance);
        if (other > best) best = other, where = place;
    }
    if (threadIdx.x % 32 == 0) out[INDEX / 32] = where;
}

KERNEL block_scan(const int* x, int* out) {
    __shared__ int buffer[2][128];
    int side = 0, t = threadIdx.x;
    buffer[0][t] = x[INDEX];
    for (int distance = 1; distance < 128; distance *= 2, side ^= 1) {
        __syncthreads();
        buffer[side ^ 1][t] = buffer[side][t] + (t >= distance ? buffer[side][t - distance] : 0);
    }
    out[INDEX] = buffer[side][t];
}

KERNEL segment_scan(const long long* x, long long* out) {
    long long sum = x[INDEX];
    for (int distance = 1; distance < 8; distance *= 2) {
        long long before = __shfl_up_sync(WARP, sum, distance, 8);
        if (threadIdx.x % 8 >= distance) sum += before;
    }
    out[INDEX] = sum;
}

KERNEL bitonic_sort(float* x) {
    __shared__ float keys[128];
    int t = threadIdx.x;
    keys[t] = x[INDEX];
    __syncthreads();
    for (int size = 2; size <= 128; size *= 2)
        for (int distance = size / 2; distance; distance /= 2) {
            int other = t ^ distance;
            if (other > t && (keys[t] > keys[other]) == ((t & size) == 0)) {
                float kept = keys[t];
                keys[t] = keys[other];
                keys[other] = kept;
            }
            __syncthreads();
        }
    x[INDEX] = keys[t];
}

KERNEL warp_radix_sort(unsigned* x) {
    __shared__ unsigned slots[64];
    unsigned key = x[INDEX], below = (1u << threadIdx.x % 32) - 1, first = threadIdx.x & 32;
    for (int bit = 0; bit < 8; ++bit) {
        unsigned ones = __ballot_sync(WARP, key >> bit & 1);
        slots[first + (key >> bit & 1 ? __popc(~ones) + __popc(ones & below) : __popc(~ones & below))] = key;
        __syncwarp();
        key = slots[threadIdx.x];
        __syncwarp();
    }
    x[INDEX] = key;
}

KERNEL transpose(const float* x, float* out, int rows, int columns) {
    __shared__ float tile[16][17];
    int row = blockIdx.y * 16, column = blockIdx.x * 16, tx = threadIdx.x, ty = threadIdx.y;
    if (row + ty < rows && column + tx < columns) tile[ty][tx] = x[(row + ty) * columns + column + tx];
    __syncthreads();
    if (row + tx < rows && column + ty < columns) out[(column + ty) * rows + row + tx] = tile[tx][ty];
}

KERNEL tiled_matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[8][8], right[8][8];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 8 + ty, column = blockIdx.x * 8 + tx;
    float sum = 0;
    for (int first = 0; first < n; first += 8) {
        left[ty][tx] = a[row * n + first + tx];
        right[ty][tx] = b[(first + ty) * n + column];
        __syncthreads();
        for (int k = 0; k < 8; ++k) sum += left[ty][k] * right[k][tx];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

KERNEL histogram(const unsigned char* x, int n, unsigned* bins) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[x[i]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL atomic_statistics(const int* x, int* out, unsigned long long* total, float* sum) {
    int v = x[INDEX];
    atomicMin(out, v);
    atomicMax(out + 1, v);
    atomicXor(out + 2, v);
    atomicInc((unsigned*)out + 3, 99);
    atomicAdd(total, (unsigned long long)abs(v) << 20);
    atomicAdd(sum, (float)(v & 15));
}

KERNEL compare_and_swap_product(const unsigned* x, unsigned* products) {
    unsigned* slot = products + INDEX % 8;
    unsigned seen = *slot, assumed;
    do {
        assumed = seen;
        seen = atomicCAS(slot, assumed, assumed * x[INDEX]);
    } while (seen != assumed);
}

KERNEL spin_lock(int* lock, volatile int* total) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *total = *total + INDEX;
    __threadfence();
    atomicExch(lock, 0);
}

KERNEL compact(const int* x, int* kept, int* count) {
    if (x[INDEX] <= 0) return;
    unsigned active = __activemask(), lane = threadIdx.x % 32;
    int leader = __ffs(active) - 1, first = 0;
    if (lane == leader) first = atomicAdd(count, __popc(active));
    kept[__shfl_sync(active, first, leader) + __popc(active & ((1u << lane) - 1))] = x[INDEX];
}

KERNEL last_block_sums(const int* x, volatile int* partial, unsigned* done, int* total) {
    int count = __syncthreads_count(x[INDEX] > 0);
    if (threadIdx.x != 0) return;
    partial[blockIdx.x] = count;
    __threadfence();
    if (atomicAdd(done, 1) != gridDim.x - 1) return;
    for (int block = 0; block < gridDim.x; ++block) *total += partial[block];
}

KERNEL warp_census(const int* x, int* out) {
    int v = x[INDEX], *row = out + 4 * INDEX;
    row[0] = __popc(__match_any_sync(WARP, v));
    row[1] = __reduce_add_sync(WARP, v);
    row[2] = __reduce_min_sync(WARP, v);
    row[3] = __any_sync(WARP, v == 0) + 2 * __all_sync(WARP, v >= -3);
}

KERNEL divergent_shuffle(const int* x, int* out) {
    int v = x[INDEX];
    if (threadIdx.x & 1) v = __shfl_xor_sync(0xAAAAAAAAu, v, 2) + 100;
    else v = __shfl_xor_sync(0x55555555u, v, 4) * 2;
    out[INDEX] = __shfl_xor_sync(WARP, v, 1);
}

KERNEL row_softmax(const float* x, float* out) {
    __shared__ float tops[4], sums[4];
    float v = x[INDEX], top = v;
    for (int distance = 16; distance; distance /= 2) top = fmaxf(top, __shfl_xor_sync(WARP, top, distance));
    if (threadIdx.x % 32 == 0) tops[threadIdx.x / 32] = top;
    __syncthreads();
    float power = __expf(v - fmaxf(fmaxf(tops[0], tops[1]), fmaxf(tops[2], tops[3]))), sum = power;
    for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(WARP, sum, distance);
    if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
    __syncthreads();
    out[INDEX] = __fdividef(power, sums[0] + sums[1] + sums[2] + sums[3]);
}

KERNEL named_barriers(const int* x, int* out) {
    __shared__ int mailbox[32];
    for (int round = 0; round < 3; ++round) {
        if (threadIdx.x < 32) {
            if (round) asm volatile("bar.sync 2, 64;" ::: "memory");
            mailbox[threadIdx.x] = x[round * 32 + threadIdx.x];
            asm volatile("bar.arrive 1, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            out[round * 32 + threadIdx.x - 32] = mailbox[63 - threadIdx.x];
            if (round < 2) asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}
