// The choice of parents and of elites: the twins of `roulette`, `tournament` and `ranking` in core/operators.py.

// A block turns the fitness of one island's parents into their wheel, the running sum of tickets.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1) build_wheels(const Search* searches, int n_searches) {
    const Search& search = owner_of(blockIdx.x, searches, n_searches, &Search::first_island);
    if (search.number == 0 || search.breeding.tournament) return;
    const int size = search.parents.size, first = (blockIdx.x - search.first_island) * size;
    const double* fitness = search.parents.fitness + first;
    unsigned long long* wheel = search.scratch.wheels + first;
    double floor_of_all = 0, highest = fitness[0];
    for (int position = threadIdx.x; position < size; position += BLOCK_THREADS) {
        floor_of_all = Least()(floor_of_all, fitness[position]);
        highest = Greatest()(highest, fitness[position]);
    }
    const double shift = over_block(floor_of_all, Least()), top = __dsub_rn(over_block(highest, Greatest()), shift);
    const auto tickets = [&](int position) -> unsigned long long {
        if (!(top > 0)) return 1;
        return (unsigned long long)__dmul_rn(__ddiv_rn(__dsub_rn(fitness[position], shift), top), WHEEL_RESOLUTION);
    };
    prefix_sum(size, tickets, [&](int position, unsigned long long sum) { wheel[position] = sum; });
}

__device__ inline int roulette(const unsigned long long* wheel, int size, int parent, const Key& key) {
    const uint4 draws = key.draws(Stream::SELECT, parent, 0);
    const unsigned long long ticket = ((unsigned long long)draws.y << 32 | draws.x) % wheel[size - 1];
    return count_leading(size, [&](int position) { return wheel[position] <= ticket; });
}

__device__ inline int tournament(const double* fitness, int size, int parent, const Key& key) {
    int winner = below(key.draw(Stream::SELECT, parent, 0), size);
#pragma unroll
    for (int number = 1; number < TOURNAMENT_SIZE; ++number) {
        const int entrant = below(key.draw(Stream::SELECT, parent, number), size);
        if (fitness[entrant] > fitness[winner]) winner = entrant;
    }
    return winner;
}

// How many come before `own` from the fittest down, the earlier one first on a tie. A warp counts them, and stops once
// there are `enough`, which for all but a few chromosomes is soon.
__device__ inline int rank_of(int own, const double* fitness, int size, int enough) {
    int rank = 0;
    for (int start = 0; start < size && rank < enough; start += WARP_LANES) {
        const int other = min(start + warp_lane(), size - 1);
        const bool before = fitness[other] > fitness[own] || (fitness[other] == fitness[own] && other < own);
        rank += __popc(__ballot_sync(WHOLE_WARP, before && start + warp_lane() < size));
    }
    return rank;
}
