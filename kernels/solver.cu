// The batched solver: taking pieces from a queue, and the loop that leads a block through the phases of its fits.

// Copies the piece at the block's position, and its job, into shared memory.
INLINE void hold_piece(Solver& s) {
    const Work& work = s.held.work;
    const Piece piece = work.pieces[s.position];
    const Job& job = work.jobs[piece.job];
    FOR_OWNED(word, (int)(sizeof(Job) / 4)) {
        reinterpret_cast<int*>(&s.held.job)[word] = reinterpret_cast<const int*>(&job)[word];
    }
    if (thread() == 0) {
        const long long n_places = job.rows.n_places;
        s.held.piece = piece;
        s.held.cache_origin = s.space.whole_matrices ? job.cut.origin + piece.candidate * n_places * n_places
                                                     : (long long)s.block * s.space.cache_lines * s.space.max_places;
    }
    __syncthreads();
}

INLINE void take_piece(Solver& s) {
    const Work& work = s.held.work;
    __shared__ unsigned long long position;
    if (thread() == 0) position = atomicAdd(&work.counts->taken, 1ull);
    __syncthreads();
    if (position >= work.counts->queued) {
        s.phase = QUEUE_EMPTY;
        return;
    }
    s.position = (int)position;
    hold_piece(s);
    if (work.filling || !s.space.whole_matrices) open_kernel(s);
    const Cut& cut = s.job.cut;
    const int number = s.held.piece.number;
    if (work.filling) {
        s.n_done = number * cut.n_filled;
        s.n_listed = min(s.n_done + cut.n_filled, s.rows.n_places);
        s.phase = FILL_MATRIX;
    } else {
        s.pair = cut.by_split ? number % s.rows.n_pairs : number * cut.n_pairs;
        s.split = cut.by_split ? number / s.rows.n_pairs : 0;
        s.phase = OPEN_PAIR;
    }
}

INLINE void finish_piece(Solver& s, QueueCounts& counts) {
    s.count(counts.finished, 1);
    s.phase = TAKE_PIECE;
}

INLINE void fill_matrix(Solver& s) {
    if (s.n_done == s.n_listed) {
        finish_piece(s, s.tally->filling);
    } else {
        s.missing = s.next_line = s.n_done;
        s.n_done += 4;
    }
}

INLINE void open_pair(Solver& s) {
    const int* first = s.rows.run_start + s.rows.pairs[2 * s.pair];
    const int* second = s.rows.run_start + s.rows.pairs[2 * s.pair + 1];
    s.first_place = first[0];
    s.second_place = second[0];
    s.n_first = first[1] - first[0];
    s.n_rows = s.n_first + second[1] - second[0];
    FOR_OWNED(row, s.n_rows) {
        s.line[row] = s.space.whole_matrices ? s.place(row) : place_line(s)[s.place(row)];
    }
    s.warm = false;
    s.phase = SEED_FOLD;
}

INLINE void next_fold(Solver& s) {
    const Cut& cut = s.job.cut;
    keep_machine(s);
    s.count(s.tally->fits, 1);
    if (!cut.by_split && ++s.split < s.splits.n_splits) {
        s.phase = SEED_FOLD;
    } else if (++s.pair < s.rows.n_pairs && s.pair % cut.n_pairs) {
        s.split = 0;
        s.phase = OPEN_PAIR;
    } else {
        finish_piece(s, s.tally->fitting);
    }
}

// Does a bounded piece of work, and pauses. A barrier must come before the next.
INLINE void advance(Solver& s) {
    switch (s.phase) {
        case TAKE_PIECE: take_piece(s); break;
        case FILL_MATRIX: fill_matrix(s); break;
        case OPEN_PAIR: open_pair(s); break;
        case SEED_FOLD: open_fit(s); break;
        case RESTORE_SUM: restore_sum(s); break;
        case LIST_MOVED: list_moved(s); break;
        case REFRESH_GRADIENT: refresh_gradient(s); break;
        case SOLVE_FOLD: solve_fold(s); break;
        case SMO_RUN: smo_run(s); break;
        case FILL_BASIS: fill_basis(s); break;
        case OPEN_ROUND:
        case NEWTON_ROUND: newton_round(s); break;
        case DECIDE: decide(s); break;
        case NEXT_FOLD: next_fold(s); break;
        case QUEUE_EMPTY: break;
    }
    if (s.missing >= 0) compute_missing_row(s);
}

INLINE void copy_bytes(Byte* target, const Byte* source, int count) {
    for (int start = 16 * thread(); start < count; start += 16 * THREADS) {
        store_quad(reinterpret_cast<int*>(target + start), load_quad(reinterpret_cast<const int*>(source + start)));
    }
}

// Cross-validates the candidates of one queue: the shape of each argument is in jobs.cuh and state.cuh.
//
// A block owns one piece at a time, and its own part of the workspace. Blocks share only integer counters and the
// kernel matrices that earlier launches wrote, and never wait for each other. A launch ends after `slice_cycles`, each
// block saving its state at its next pause, and the host launches again until every piece is finished. Where the pauses
// fall changes no result. A launch for the fits does nothing until the matrices are full, and one for the matrices
// nothing once the fits have begun, so the host need not ask which is due.
//
// Dynamic shared memory: SCRATCH_VECTORS * scratch_length doubles, then `resident_bytes` if RESIDENT_IN_SHARED.
extern "C" __global__ void __launch_bounds__(THREADS, THREADS_PER_MULTIPROCESSOR / THREADS)
    solve(const Job* jobs, const Queue queue, bool filling, const Pace pace, const Workspace space) {
    extern __shared__ __align__(16) double shared_memory[];
    __shared__ Held held;
    Tally* tally = reinterpret_cast<Tally*>(queue.tally);
    if (filling ? tally->fitting.taken > 0 : tally->filling.finished < tally->filling.queued) return;
    if (thread() == 0) {
        const Piece* pieces = reinterpret_cast<const Piece*>(filling ? queue.fillings : queue.fittings);
        held.work = {jobs, pieces, filling ? &tally->filling : &tally->fitting, filling};
        held.launched_at = clock64();
    }
    __syncthreads();
    Progress* saved_progress = reinterpret_cast<Progress*>(space.progress + (long long)blockIdx.x * PROGRESS_BYTES);
    Byte* saved_resident = space.resident + (long long)blockIdx.x * space.resident_bytes;
    Byte* resident = RESIDENT_IN_SHARED
                         ? reinterpret_cast<Byte*>(shared_memory + SCRATCH_VECTORS * space.scratch_length)
                         : saved_resident;
    Solver s = {*saved_progress, Resident(resident, space), held, held.job, held.job.rows, held.job.splits, pace, space,
                tally, shared_memory, (int)blockIdx.x, Team(), -1};
    if (s.phase != TAKE_PIECE) {
        hold_piece(s);
        if (RESIDENT_IN_SHARED) copy_bytes(resident, saved_resident, space.resident_bytes);
    }
    __syncthreads();

    bool out_of_time = false;
    while (!out_of_time && s.phase != QUEUE_EMPTY) {
        // Otherwise the compiler works out every phase's addresses before the loop, and runs out of registers.
        asm volatile("" : "+r"(s.block));
        if (!RESIDENT_IN_SHARED) {
            static_cast<Resident&>(s) = Resident(s.own(space.resident, space.resident_bytes), space);
        }
        advance(s);
        // Unsigned, so that a clock that jumps back when the block is moved also ends the slice.
        const unsigned long long elapsed = thread() == 0 ? clock64() - held.launched_at : 0;
        out_of_time = __syncthreads_or(elapsed >= (unsigned long long)pace.slice_cycles);
    }

    if (s.phase == QUEUE_EMPTY) s.phase = TAKE_PIECE;
    if (RESIDENT_IN_SHARED && s.phase != TAKE_PIECE) copy_bytes(saved_resident, resident, space.resident_bytes);
    if (thread() == 0) *saved_progress = s;
}
