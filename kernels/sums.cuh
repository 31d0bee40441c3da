// Searches, reductions and a prefix sum for the kernels around the solver. Terms are added in a fixed order.

constexpr int WARP_LANES = 32;
constexpr unsigned WHOLE_WARP = 0xFFFFFFFFu;

struct Add {
    template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Least {
    template <class T> __device__ T operator()(T a, T b) const { return b < a ? b : a; }
};
struct Greatest {
    template <class T> __device__ T operator()(T a, T b) const { return b > a ? b : a; }
};

__device__ inline long long grid_thread() { return (long long)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int warp_lane() { return threadIdx.x % WARP_LANES; }

// How many of the first `count` items pass a test that those in front pass and the others fail.
template <class Test>
__device__ inline int count_leading(int count, Test passes) {
    int low = 0, high = count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (passes(middle)) low = middle + 1;
        else high = middle;
    }
    return low;
}

// The last entry of a table whose `start` is not beyond `index`.
template <class Entry>
__device__ inline const Entry& owner_of(long long index, const Entry* table, int count, int Entry::*start) {
    return table[count_leading(count, [&](int entry) { return table[entry].*start <= index; }) - 1];
}

// Every lane gets the result.
template <class T, class Combine>
__device__ inline T over_warp(T value, Combine combine) {
#pragma unroll
    for (int step = WARP_LANES / 2; step; step /= 2) value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, step));
    return value;
}

// The rest is for kernels whose blocks have BLOCK_THREADS threads.
constexpr int BLOCK_WARPS = BLOCK_THREADS / WARP_LANES;

// Every thread gets the result.
template <class T, class Combine>
__device__ inline T over_block(T value, Combine combine) {
    __shared__ T of_warp[BLOCK_WARPS];
    value = over_warp(value, combine);
    if (warp_lane() == 0) of_warp[threadIdx.x / WARP_LANES] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < BLOCK_WARPS; ++warp) value = combine(value, of_warp[warp]);
    __syncthreads();
    return value;
}

// Calls `visit(i, term(0) + ... + term(i))` for each i below `count`. A thread owns a run of consecutive items.
template <class Term, class Visit>
__device__ inline void prefix_sum(int count, Term term, Visit visit) {
    using Sum = unsigned long long;
    __shared__ Sum of_warp[BLOCK_WARPS];
    const int run = (count + BLOCK_THREADS - 1) / BLOCK_THREADS, warp = threadIdx.x / WARP_LANES;
    const int begin = int(threadIdx.x) * run, end = min(begin + run, count);
    Sum own = 0;
    for (int i = begin; i < end; ++i) own += term(i);

    Sum sum = own;
#pragma unroll
    for (int step = 1; step < WARP_LANES; step *= 2) {
        const Sum before = __shfl_up_sync(WHOLE_WARP, sum, step);
        if (warp_lane() >= step) sum += before;
    }
    if (warp_lane() == WARP_LANES - 1) of_warp[warp] = sum;
    __syncthreads();
    for (int earlier = 0; earlier < warp; ++earlier) sum += of_warp[earlier];

    sum -= own;
    for (int i = begin; i < end; ++i) visit(i, sum += term(i));
}
