// The end of a generation.

// The best chromosome's words follow it, so that one copy takes all searches' summaries to the host.
struct Summary {
    double best_fitness, best_score, mean_fitness;
    int n_unconverged, n_fitted;
};

// Gives a repeat what is known of the first chromosome that equals it.
__device__ inline void copy_outcome(const Search& search, int index) {
    const Generation& children = search.children;
    const int island = index / children.size;
    const int* slots = search.scratch.slots + (long long)island * search.scratch.n_slots;
    const int entry = slots[search.scratch.slot_of[index]] - 1;
    const bool of_parent = entry < search.parents.size;
    const Generation& source = of_parent ? search.parents : children;
    const int first = island * source.size + (of_parent ? entry : entry - search.parents.size);
    children.fitness[index] = source.fitness[first];
    children.score[index] = source.score[first];
    children.unconverged[index] = source.unconverged[first];
}

// A block owns one search, with all of its islands.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1) summarise(const Search* searches) {
    const Search& search = searches[blockIdx.x];
    const Generation& children = search.children;
    const int count = search.n_islands * children.size;
    double total = 0, highest = -1e308;
    int n_unconverged = 0, n_fitted = 0, best = 0;
    for (int index = threadIdx.x; index < count; index += BLOCK_THREADS) {
        if (search.scratch.is_repeat[index]) copy_outcome(search, index);
        else ++n_fitted;
        const double fitness = children.fitness[index];
        total += fitness;
        n_unconverged += children.unconverged[index];
        if (fitness > highest) {
            highest = fitness;
            best = index;
        }
    }
    const double best_fitness = over_block(highest, Greatest());
    best = over_block(highest == best_fitness ? best : count - 1, Least());
    total = over_block(total, Add());
    n_unconverged = over_block(n_unconverged, Add());
    n_fitted = over_block(n_fitted, Add());

    Summary* summary = reinterpret_cast<Summary*>(search.summary);
    if (threadIdx.x == 0) *summary = {best_fitness, children.score[best], total / count, n_unconverged, n_fitted};
    for (int word = threadIdx.x; word < search.layout.n_words(); word += BLOCK_THREADS) {
        reinterpret_cast<unsigned*>(summary + 1)[word] = search.chromosome(children, 0, best)[word];
    }
}
