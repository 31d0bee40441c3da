// What the THREADS threads of a solver block work out together. Every thread must make each call, and all get the
// same answer. The order of additions is fixed by THREADS, so no result depends on how warps are scheduled.

#define INLINE __device__ __forceinline__

using Byte = unsigned char;

constexpr int LANES = 32;
constexpr int WARPS = THREADS / LANES;
constexpr unsigned ALL_LANES = 0xffffffffu;
constexpr float FLOAT_MAX = 3e38f;
constexpr double DOUBLE_MAX = 1e308;

INLINE int thread() { return (int)threadIdx.x; }
INLINE int lane() { return thread() % LANES; }
INLINE int warp() { return thread() / LANES; }

// The indices below `count` that a thread owns: its own number, and the same again every THREADS. Most such loops make
// one or two turns, and unrolled they would only fill the instruction cache.
#define FOR_OWNED(index, count) _Pragma("unroll 1") for (int index = thread(); index < (count); index += THREADS)

// Calls `use(index, load(index))` from `begin` to `end`, in order, with DEPTH loads in flight. The compiler's own
// unrolling would wait for each load of the last, partial batch in turn, and most of these loops have no other.
template <int DEPTH, class Load, class Use>
INLINE void overlapped(int begin, int end, int stride, Load load, Use use) {
    using Value = decltype(load(begin));
#pragma unroll 1
    for (; begin < end; begin += DEPTH * stride) {
        Value values[DEPTH];
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) {
            values[k] = k == 0 || begin + k * stride < end ? load(begin + k * stride) : Value{};
        }
#pragma unroll
        for (int k = 0; k < DEPTH; ++k) {
            if (k == 0 || begin + k * stride < end) use(begin + k * stride, values[k]);
        }
    }
}

// Four neighbours, moved by one wide access. The address must be a multiple of the alignment.
template <class T>
struct alignas(sizeof(T) < 4 ? 4 : 16) Quad {
    T at[4];
};

struct TwoQuads {
    Quad<float> first, second;
};

template <class T>
INLINE Quad<T> load_quad(const T* first) {
    return *reinterpret_cast<const Quad<T>*>(first);
}

template <class T>
INLINE void store_quad(T* first, const Quad<T>& quad) {
    *reinterpret_cast<Quad<T>*>(first) = quad;
}

INLINE unsigned warp_max(unsigned value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
#else
    return __reduce_max_sync(ALL_LANES, value);
#endif
}

INLINE int first_lane(bool qualifies) { return __ffs(__ballot_sync(ALL_LANES, qualifies)) - 1; }

// The first lane with the largest value. Floats are compared as integers that sort the same way.
INLINE int best_lane(float value) {
    const unsigned bits = __float_as_uint(value), key = bits >> 31 ? ~bits : bits | 1u << 31;
    return first_lane(key == warp_max(key));
}

INLINE int best_lane(double value) {
    const unsigned long long bits = __double_as_longlong(value), key = bits >> 63 ? ~bits : bits | 1ull << 63;
    const unsigned high = (unsigned)(key >> 32), low = (unsigned)key;
    const bool leads = high == warp_max(high);
    const unsigned best_low = warp_max(leads ? low : 0u);
    return first_lane(leads && low == best_low);
}

// The sum over each run of WIDTH lanes.
template <int WIDTH, class T>
INLINE T sum_lanes(T value) {
#pragma unroll
    for (int distance = WIDTH / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// The sum over the lanes before this one.
template <class T>
INLINE T sum_lanes_before(T value) {
#pragma unroll
    for (int distance = 1; distance < LANES; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane() >= distance) value += earlier;
    }
    const T before = __shfl_up_sync(ALL_LANES, value, 1);
    return lane() ? before : T(0);
}

struct Pick {
    double merit;
    int index;
};

// Each call is one barrier. Calls use two sets of slots in turn, so a warp that runs ahead into the next call cannot
// overwrite what a slower one has yet to read.
struct Team {
    int turn = 0;

    INLINE double sum(double part) {
        __shared__ double parts[2][WARPS];
        turn ^= 1;
        part = sum_lanes<LANES>(part);
        if (lane() == 0) parts[turn][warp()] = part;
        __syncthreads();
        double total = 0;
#pragma unroll 4
        for (int other = 0; other < WARPS; ++other) total += parts[turn][other];
        return total;
    }

    // The offer with the largest `merit`, the first thread's on a tie. Only each warp's winner calls `make_offer`.
    // The barrier also tells everybody whether `flag` was set in any thread.
    template <class Offer, class Merit, class MakeOffer>
    INLINE Offer best_offer(Merit merit, bool& flag, MakeOffer make_offer) {
        __shared__ Offer offers[2][WARPS];
        turn ^= 1;
        if (lane() == best_lane(merit)) offers[turn][warp()] = make_offer();
        flag = __syncthreads_or(flag);
        int winner = 0;
        merit = offers[turn][0].merit;
#pragma unroll 4
        for (int other = 1; other < WARPS; ++other) {
            const Merit rival = offers[turn][other].merit;
            if (rival > merit) {
                merit = rival;
                winner = other;
            }
        }
        return offers[turn][winner];
    }

    INLINE Pick best(Pick own) {
        __shared__ Pick picks[2][WARPS];
        turn ^= 1;
        if (lane() == best_lane(own.merit)) picks[turn][warp()] = own;
        __syncthreads();
        Pick winner = picks[turn][0];
#pragma unroll 4
        for (int other = 1; other < WARPS; ++other) {
            if (picks[turn][other].merit > winner.merit) winner = picks[turn][other];
        }
        return winner;
    }

    // Writes the indices below `count` that pass `test(index, load(index))` to `list`, thread after thread, and returns
    // their number. The list may be read after the next barrier.
    template <class Load, class Test>
    INLINE int list_where(int* list, int count, Load load, Test test) {
        __shared__ int counts[2][WARPS];
        turn ^= 1;
        int own = 0;
        overlapped<4>(thread(), count, THREADS, load, [&](int index, auto value) { own += test(index, value); });
        int place = sum_lanes_before(own), total = 0;
        if (lane() == LANES - 1) counts[turn][warp()] = place + own;
        __syncthreads();
#pragma unroll 4
        for (int other = 0; other < WARPS; ++other) {
            place += other < warp() ? counts[turn][other] : 0;
            total += counts[turn][other];
        }
        overlapped<4>(thread(), count, THREADS, load, [&](int index, auto value) {
            if (test(index, value)) list[place++] = index;
        });
        return total;
    }
};
