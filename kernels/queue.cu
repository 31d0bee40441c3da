// Lines up the pieces of the solver's work. The order changes how soon a batch ends, and no result.

constexpr int EFFORT_CLASSES = 128;

// 0 for the candidates that should take longest, which start first so that no block is left alone with one at the end.
// Free rows make a fit long, and a large C and gamma make rows free.
__device__ inline int effort_class(const Candidates& candidates, int candidate) {
    const unsigned* words = candidates.words + (long long)candidate * candidates.n_words;
    int n_on = __popc(words[candidates.mask_start / 32] >> candidates.mask_start % 32);
    for (int word = candidates.mask_start / 32 + 1; word < candidates.n_words; ++word) n_on += __popc(words[word]);
    const double sharpness = fmin(candidates.gamma[candidate] * n_on, 16.0);  // beyond this K is near the identity
    const float effort = (float)(candidates.C[candidate] * sharpness * sharpness);
    const int half_octave = (int)(__float_as_uint(effort) >> 22) - 2 * 127;
    return min(max(EFFORT_CLASSES / 2 - half_octave, 0), EFFORT_CLASSES - 1);
}

// Calls `visit(job's number, candidate)` for the wanted candidates of a queue, which the block's threads share.
template <class Visit>
__device__ inline void for_candidates(const Job* jobs, const Queue& queue, Visit visit) {
    const Job& last = jobs[queue.end_job - 1];
    const int end = last.first_candidate + last.candidates.count;
    int job = queue.first_job;
    for (int index = jobs[job].first_candidate + threadIdx.x; index < end; index += BLOCK_THREADS) {
        while (index >= jobs[job].first_candidate + jobs[job].candidates.count) ++job;
        if (jobs[job].candidates.is_wanted(index - jobs[job].first_candidate)) {
            visit(job, index - jobs[job].first_candidate);
        }
    }
}

__device__ inline void write_pieces(int* list, int first, int count, int job, int candidate) {
    Piece* pieces = reinterpret_cast<Piece*>(list) + first;
    for (int number = 0; number < count; ++number) pieces[number] = {job, candidate, number};
}

// A block fills one of the queues, by a counting sort.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, 1) line_up(const Job* jobs, const Queue* queues) {
    __shared__ int starts[EFFORT_CLASSES];
    const Queue& queue = queues[blockIdx.x];
    Tally* tally = reinterpret_cast<Tally*>(queue.tally);
    if (threadIdx.x < EFFORT_CLASSES) starts[threadIdx.x] = 0;
    __syncthreads();
    for_candidates(jobs, queue, [&](int job, int candidate) {
        atomicAdd(&starts[effort_class(jobs[job].candidates, candidate)], jobs[job].cut.n_pieces);
    });
    __syncthreads();
    if (threadIdx.x == 0) {
        int total = 0;
        for (int& start : starts) {
            total += start;
            start = total - start;
        }
        tally->fitting.queued = total;
    }
    __syncthreads();
    for_candidates(jobs, queue, [&](int job, int candidate) {
        const int n_pieces = jobs[job].cut.n_pieces, n_fillings = jobs[job].cut.n_fillings;
        const int first = atomicAdd(&starts[effort_class(jobs[job].candidates, candidate)], n_pieces);
        write_pieces(queue.fittings, first, n_pieces, job, candidate);
        if (n_fillings == 0) return;
        const int first_filling = (int)atomicAdd(&tally->filling.queued, (unsigned long long)n_fillings);
        write_pieces(queue.fillings, first_filling, n_fillings, job, candidate);
    });
}
