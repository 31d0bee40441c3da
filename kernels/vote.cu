// From decision values to predictions and confusion counts, or to a regression's errors or pairs in order.

// Where the pair (a, b) comes in the order (0, 1), (0, 2), ..., (1, 2), ...
__device__ inline int pair_index(int a, int b, int n_classes) { return a * (2 * n_classes - a - 1) / 2 + b - a - 1; }

// LIBSVM's rule: a pair (a, b), a < b, votes for a where its value is below zero and for b otherwise, and the first
// class with the most votes wins. One class's votes are counted at a time, which needs no array.
__device__ inline int winner_of(const double* values, int n_classes) {
    int winner = 0, most_votes = -1;
    for (int own = 0; own < n_classes; ++own) {
        int votes = 0;
        for (int other = 0; other < own; ++other) votes += !(values[pair_index(other, own, n_classes)] < 0);
        for (int other = own + 1; other < n_classes; ++other) votes += values[pair_index(own, other, n_classes)] < 0;
        if (votes > most_votes) {
            winner = own;
            most_votes = votes;
        }
    }
    return winner;
}

// A thread owns one slot at a time.
__device__ inline void count_votes(const Job& job, long long candidate) {
    const Splits& splits = job.splits;
    const int n_classes = job.rows.n_classes;
    for (int slot = threadIdx.x, split = 0; slot < splits.n_slots; slot += blockDim.x) {
        while (slot >= splits.first_slot[split + 1]) ++split;
        const long long index = candidate * splits.n_slots + slot, table = candidate * splits.n_splits + split;
        const int winner = winner_of(job.results.decisions + index * job.rows.n_pairs, n_classes);
        const int label = job.rows.labels[splits.slot_place[slot]];
        atomicAdd(job.results.confusion + (table * n_classes + label) * n_classes + winner, 1);
        if (job.results.predictions) job.results.predictions[index] = winner;
    }
}

// A thread owns one true class, and adds slot after slot: atomic additions of floats would depend on their order.
__device__ inline void weigh_confusion(const Job& job, long long candidate) {
    const Splits& splits = job.splits;
    const int n_classes = job.rows.n_classes, *predictions = job.results.predictions + candidate * splits.n_slots;
    for (int label = threadIdx.x; label < n_classes; label += blockDim.x) {
        double* sums = job.results.weighted_confusion + (candidate * n_classes + label) * n_classes;
        for (int slot = 0; slot < splits.n_slots; ++slot) {
            if (job.rows.labels[splits.slot_place[slot]] == label) sums[predictions[slot]] += splits.slot_weight[slot];
        }
    }
}

// Of the threads that know a split's two sums, those of rank 0 and 1 write them.
__device__ inline void store_sums(const Job& job, long long candidate, int split, int rank, double first,
                                  double second) {
    if (rank < 2) job.results.errors[2 * (candidate * job.splits.n_splits + split) + rank] = rank ? second : first;
}

// A warp owns one split at a time, and adds in a fixed order.
__device__ inline void sum_errors(const Job& job, long long candidate) {
    const Splits& splits = job.splits;
    const double* predicted = job.results.decisions + candidate * splits.n_slots;
    for (int split = threadIdx.x / WARP_LANES; split < splits.n_splits; split += blockDim.x / WARP_LANES) {
        double squared = 0, absolute = 0;
        const int end = splits.first_slot[split + 1];
        for (int slot = splits.first_slot[split] + warp_lane(); slot < end; slot += WARP_LANES) {
            const double size = fabs(predicted[slot] + job.rows.linear[splits.slot_place[slot]]);
            const double weighted = splits.slot_weight[slot] * size;
            squared = fma(weighted, size, squared);
            absolute += weighted;
        }
        squared = over_warp(squared, Add());
        store_sums(job, candidate, split, warp_lane(), squared, over_warp(absolute, Add()));
    }
}

// The twin of `counted_pairs` in gasvm_gpu/core/problem.py. The work grows with the square of a split, and cannot
// pause, so a block of BLOCK_THREADS shares each split: a warp owns one earlier row at a time.
__device__ inline void count_pairs(const Job& job, long long candidate) {
    const Splits& splits = job.splits;
    const double* predicted = job.results.decisions + candidate * splits.n_slots;
    for (int split = 0; split < splits.n_splits; ++split) {
        const int begin = splits.first_slot[split], end = splits.first_slot[split + 1];
        double concordant = 0, comparable = 0;
        for (int first = begin + threadIdx.x / WARP_LANES; first < end; first += BLOCK_WARPS) {
            if (job.rows.censored[splits.slot_place[first]]) continue;
            const double time = -job.rows.linear[splits.slot_place[first]];
            for (int later = begin + warp_lane(); later < end; later += WARP_LANES) {
                const int place = splits.slot_place[later];
                const double later_time = -job.rows.linear[place], gap = predicted[later] - predicted[first];
                if (!(later_time > time || (later_time == time && job.rows.censored[place]))) continue;
                const double weight = splits.slot_weight[first] * splits.slot_weight[later];
                concordant += 0.5 * ((gap > TIE_MARGIN) + (gap >= -TIE_MARGIN)) * weight;
                comparable += weight;
            }
        }
        concordant = over_block(concordant, Add());
        store_sums(job, candidate, split, threadIdx.x, concordant, over_block(comparable, Add()));
    }
}

// A block owns one candidate. It has BLOCK_THREADS threads if any job is censored; their number changes no other sum.
extern "C" __global__ void judge(const Job* jobs, int n_jobs) {
    const Job& job = owner_of(blockIdx.x, jobs, n_jobs, &Job::first_candidate);
    const int candidate = blockIdx.x - job.first_candidate;
    if (!job.candidates.is_wanted(candidate)) return;
    if (job.rows.censored) return count_pairs(job, candidate);
    if (job.rows.regression) return sum_errors(job, candidate);
    count_votes(job, candidate);
    __syncthreads();
    if (job.results.weighted_confusion) weigh_confusion(job, candidate);
}
