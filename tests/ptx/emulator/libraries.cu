// Kernels built from CUB, cooperative groups and libcu++, which synchronise in many ways.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>
#include <cuda/pipeline>
#define KERNEL extern "C" __global__ void
namespace cg = cooperative_groups;

// Each thread of 128 has four neighbouring values, which a function changes in place.
template <class Function> __device__ void in_place(int* x, Function function) {
    using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    __shared__ Load::TempStorage storage;
    int own[4];
    Load(storage).Load(x + 512 * blockIdx.x, own);
    function(own);
    for (int i = 0; i < 4; ++i) x[512 * blockIdx.x + 4 * threadIdx.x + i] = own[i];
}

KERNEL radix_sort(int* x) { in_place(x, [](int (&own)[4]) { cub::BlockRadixSort<int, 128, 4>().Sort(own); }); }

KERNEL merge_sort(int* x) {
    in_place(x, [](int (&own)[4]) { cub::BlockMergeSort<int, 128, 4>().Sort(own, cuda::std::less<int>()); });
}

KERNEL raking_scan(int* x) { in_place(x, [](int (&own)[4]) { cub::BlockScan<int, 128>().InclusiveSum(own, own); }); }

KERNEL block_sum(int* x) {
    in_place(x, [](int (&own)[4]) {
        __shared__ int total;
        int sum = cub::BlockReduce<int, 128>().Sum(own);
        if (threadIdx.x == 0) total = sum;
        __syncthreads();
        for (int& value : own) value = total;
    });
}

KERNEL histogram(int* x) {
    in_place(x, [](int (&own)[4]) {
        __shared__ unsigned counts[64];
        int bins[4] = {own[0] & 63, own[1] & 63, own[2] & 63, own[3] & 63};
        cub::BlockHistogram<int, 128, 4, 64>().Histogram(bins, counts);
        __syncthreads();
        for (int& value : own) value = counts[value & 63];
    });
}

KERNEL tile_sums(int* x) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    for (int i = 512 * blockIdx.x + threadIdx.x; i < 512 * blockIdx.x + 512; i += 128)
        x[i] = cg::reduce(tile, x[i], cg::plus<int>());
}

KERNEL labelled_scan(int* x) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    for (int i = 512 * blockIdx.x + threadIdx.x; i < 512 * blockIdx.x + 512; i += 128)
        x[i] = cg::inclusive_scan(cg::labeled_partition(warp, x[i] & 3), x[i]);
}

KERNEL barrier_reverse(int* x) {
    __shared__ alignas(16) int tile[512];
    #pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cg::this_thread_block();
    if (threadIdx.x == 0) init(&barrier, 128);
    block.sync();
    cuda::memcpy_async(block, tile, x + 512 * blockIdx.x, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    for (int i = threadIdx.x; i < 512; i += 128) x[512 * blockIdx.x + i] = tile[511 - i];
}

KERNEL pipeline_reverse(int* x) {
    __shared__ int tile[2][128];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    x += 512 * blockIdx.x;
    for (int used = 0, fetched = 0; used < 4; ++used) {
        for (; fetched < 4 && fetched < used + 2; ++fetched) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, tile[fetched % 2], x + 128 * fetched, sizeof tile[0], pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        x[128 * used + threadIdx.x] = tile[used % 2][127 - threadIdx.x];
        pipeline.consumer_release();
    }
}
