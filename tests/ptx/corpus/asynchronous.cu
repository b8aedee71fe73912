// Asynchronous copies, mbarriers and clusters, mostly through the toolkit's own headers.
#include <cuda_awbarrier_primitives.h>
#include <cuda_pipeline_primitives.h>
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL double_buffered_sum(const int4* x, int tiles, int* out) {
    __shared__ int4 stage[2][64];
    int sum = 0;
    __pipeline_memcpy_async(&stage[0][threadIdx.x], &x[threadIdx.x], 16);
    __pipeline_commit();
    for (int tile = 0; tile < tiles; ++tile) {
        if (tile + 1 < tiles) __pipeline_memcpy_async(&stage[~tile & 1][threadIdx.x], &x[64 * tile + 64 + threadIdx.x], 16);
        __pipeline_commit();
        __pipeline_wait_prior(1);
        __syncthreads();
        int4 v = stage[tile & 1][63 - threadIdx.x];
        sum += v.x + v.y + v.z + v.w;
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}

KERNEL mbarrier_rotate(int* x) {
    __shared__ __mbarrier_t barrier;
    __shared__ int tile[2][64];
    if (threadIdx.x == 0) __mbarrier_init(&barrier, 64);
    __syncthreads();
    int v = x[INDEX];
    for (int round = 0; round < 5; ++round) {
        tile[round & 1][threadIdx.x] = v;
        __mbarrier_token_t token = __mbarrier_arrive(&barrier);
        while (!__mbarrier_test_wait(&barrier, token)) {}
        v = tile[round & 1][(threadIdx.x + 7) % 64];
    }
    x[INDEX] = v;
}

#if __CUDA_ARCH__ >= 900
__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void wait(const __mbarrier_t* barrier, int parity) {
    asm volatile("{\n.reg .pred done;\nAGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@!done bra AGAIN;\n}"
                 :: "r"(shared(barrier)), "r"(parity) : "memory");
}

KERNEL bulk_copy_pipeline(const int* x, int* out, int tiles) {
    __shared__ __mbarrier_t full, empty;
    __shared__ __align__(16) int tile[32];
    if (threadIdx.x == 0) {
        __mbarrier_init(&full, 1);
        __mbarrier_init(&empty, 32);
        asm volatile("fence.proxy.async;" ::: "memory");
    }
    __syncthreads();
    if (threadIdx.x < 32) {
        int sum = 0;
        for (int k = 0; k < tiles; ++k) {
            wait(&full, k & 1);
            sum += tile[31 - threadIdx.x];
            __mbarrier_arrive(&empty);
        }
        out[32 * blockIdx.x + threadIdx.x] = sum;
    } else if (threadIdx.x == 32) {
        for (int k = 0; k < tiles; ++k) {
            wait(&empty, ~k & 1);
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 128;" :: "r"(shared(&full)) : "memory");
            asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];"
                         :: "r"(shared(tile)), "l"(__cvta_generic_to_global(x + 32 * (blockIdx.x * tiles + k))),
                            "r"(shared(&full)) : "memory");
        }
    }
}

KERNEL __cluster_dims__(2, 1, 1) cluster_exchange(int* x) {
    __shared__ int tile[32];
    tile[threadIdx.x] = x[INDEX];
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    x[INDEX] = ((int*)__cluster_map_shared_rank(tile, __clusterRelativeBlockRank() ^ 1))[31 - threadIdx.x];
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
}
#endif
