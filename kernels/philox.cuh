// The twin of core/philox.py.

enum class Stream { INITIALISE, SELECT, CROSS, MUTATE, REPAIR, FOLDS, ADD, GUIDE, SCATTER };

__device__ inline uint4 philox(uint4 counter, unsigned long long seed) {
    constexpr unsigned M0 = 0xD2511F53u, M1 = 0xCD9E8D57u;
    unsigned k0 = unsigned(seed), k1 = unsigned(seed >> 32);
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        counter = make_uint4(__umulhi(counter.z, M1) ^ counter.y ^ k0, counter.z * M1,
                             __umulhi(counter.x, M0) ^ counter.w ^ k1, counter.x * M0);
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    return counter;
}

struct Key {
    unsigned long long seed;
    unsigned generation;

    // Numbers 4 * block to 4 * block + 3 of a row.
    __device__ uint4 draws(Stream stream, int row, int block) const {
        return philox(make_uint4(block, row, generation, unsigned(stream)), seed);
    }

    __device__ unsigned draw(Stream stream, int row, int number) const {
        const uint4 four = draws(stream, row, number / 4);
        return number & 2 ? (number & 1 ? four.w : four.z) : (number & 1 ? four.y : four.x);
    }
};

// A draw as an integer from 0 to limit - 1.
__device__ inline int below(unsigned draw, int limit) { return __umulhi(draw, limit); }
