// The solver's arguments, and the state of a block.
//
// gasvm_gpu/svm/dual.py states the problem; beta is its b. gasvm_gpu/engines/fast_solver.py has the constants. A row
// here is one of the class pair in hand, and a member is a row in the basis of the Newton phase.
//
// In a regression a row's side is the sign of its beta, so that zero is a bound and epsilon a part of p. Only a row at
// zero changes sides, in `choose_sides`. SMO and Newton then never meet the corner of epsilon * |beta|.
// A censored row may not go below zero, so it stays on the upper side.

// ---- Arguments, which gasvm_gpu/engines/cuda/workspace.py fills ----

struct Pace {
    double newton_square_cost;  // see `newton_pays`
    double newton_cube_cost;
    long long slice_cycles;  // a block ends its launch at the first pause after this many clock cycles
};

// Every array has a first axis of blocks, left out here, and room for the largest of the queue's problems. If
// `whole_matrices`, `cache` has each candidate's whole kernel matrix instead, place after place, which all blocks read.
struct Workspace {
    Byte* progress;       // (PROGRESS_BYTES,): a `Progress`, all zeros before a batch's first launch
    Byte* resident;       // (resident_bytes,): a `Resident`, between launches or for good
    double* gradient;     // (max_rows,): exact for `applied`
    double* applied;      // (max_rows,)
    int* listed;          // (max_rows,): the rows that the phase in hand works through
    int* selected;        // (columns,): those that the candidate's mask switches on
    double* norms;        // (places,): gamma x . x + coef0, for POLY only
    float* cache;         // (cache_lines, places): kernel rows
    int* line_place;      // (cache_lines,): whose row a line holds, or -1
    int* place_line;      // (places,): the inverse
    double* directions;   // (basis_capacity * (basis_capacity + 1) / 2,): Z, see basis.cuh
    double* ridge;        // (basis_capacity,): what was added to the diagonal of K for each member
    float* coupling;      // (basis_capacity + ENTRANTS, ENTRANTS): K between a round's moved rows and entrants
    int max_columns, max_places;
    int max_rows;         // a multiple of 16
    int cache_lines;      // at least ENTRANTS
    int basis_capacity;   // a multiple of 4
    int scratch_length;   // at least THREADS and basis_capacity + ENTRANTS, and even
    int resident_bytes;
    bool whole_matrices;
};

// ---- A block's state ----

enum Phase : int {
    TAKE_PIECE,
    FILL_MATRIX,
    OPEN_PAIR,
    SEED_FOLD,
    RESTORE_SUM,
    LIST_MOVED,
    REFRESH_GRADIENT,
    SOLVE_FOLD,
    SMO_RUN,
    FILL_BASIS,
    OPEN_ROUND,
    NEWTON_ROUND,
    DECIDE,
    NEXT_FOLD,
    QUEUE_EMPTY,
};

// Where the block has got to. Every thread holds a copy and changes it in the same way, so branches on it are uniform.
struct Progress {
    Phase phase;

    int position;  // of the piece in its queue
    int pair, split;
    int n_selected;  // columns
    int next_line;   // of the cache, which is filled in a circle

    int first_place, second_place;  // the places at which the pair's two runs begin
    int n_first, n_rows;

    int n_listed, n_done;    // the length of `listed`, and how far the phase is through it
    int steps;               // of this fit: SMO steps and Newton steps
    int run_start, run_end;  // the SMO run or Newton round in hand, in steps
    int newton_allowance;    // Newton steps left to this fit
    int basis_size;
    int n_moved;       // rows that this Newton round may have moved
    unsigned entered;  // a bit for each of the round's entrants that has had its turn

    bool warm;            // beta, the gradient and the basis are those of the fold before, which converged
    bool seeded;          // this fit began from that fold
    bool mostly_bounded;  // most of that fold's support vectors were at their bound
    bool basis_is_new;    // free rows outside the basis have yet to be offered to it

    double bias;
    double excess;     // sum(beta), while it is being restored
    double threshold;  // what the phase in hand regards as small: an excess, or an entrant's violation
};

constexpr int PROGRESS_BYTES = 128;
static_assert(sizeof(Progress) <= PROGRESS_BYTES, "workspace.py allots PROGRESS_BYTES");

// The state that steps touch, in shared memory if RESIDENT_IN_SHARED. workspace.py adds up the same sizes.
struct Resident {
    double* beta;            // (max_rows,)
    double* size;            // (max_rows,): C times the row's weight
    float* rough_gradient;   // (max_rows,): SMO's copy, less a constant
    int* line;               // (max_rows,): where the row's kernel row is in the cache, or -1
    int* basis;              // (basis_capacity,): each member's row
    int* moved;              // (basis_capacity + ENTRANTS,): the rows that this Newton round may have moved
    int* entrants;           // (ENTRANTS,): the rows that may enter the basis in this round, or -1
    Byte* freedom;           // (max_rows,): CAN_RISE and CAN_FALL, for SMO
    bool* is_member;         // (max_rows,)
    bool* side;              // (max_rows,)

    INLINE Resident(Byte* memory, const Workspace& sizes) {
        beta = reinterpret_cast<double*>(memory);
        size = beta + sizes.max_rows;
        rough_gradient = reinterpret_cast<float*>(size + sizes.max_rows);
        line = reinterpret_cast<int*>(rough_gradient + sizes.max_rows);
        basis = line + sizes.max_rows;
        moved = basis + sizes.basis_capacity;
        entrants = moved + sizes.basis_capacity + ENTRANTS;
        freedom = reinterpret_cast<Byte*>(entrants + ENTRANTS);
        is_member = reinterpret_cast<bool*>(freedom + sizes.max_rows);
        side = is_member + sizes.max_rows;
    }
};

// Vectors in shared memory. Nothing in them outlives a pause. A function names the ones that it borrows.
constexpr int SCRATCH_VECTORS = 4;
enum Scratch : int { INPUT, MIDDLE, OUTPUT, STEP };

// What a launch works through: the queue's rows of kernel matrices if `filling`, and otherwise its fits.
struct Work {
    const Job* jobs;
    const Piece* pieces;
    QueueCounts* counts;
    bool filling;
};

// The block's piece of it, in shared memory: there are no registers to keep this in.
struct Held {
    Work work;
    Job job;
    Piece piece;
    long long launched_at;   // by the block's clock
    long long cache_origin;  // of the candidate's kernel matrix, or of the block's cache
};

struct Solver : Progress, Resident {
    Held& held;
    const Job& job;
    const Rows& rows;
    const Splits& splits;
    const Pace& pace;
    const Workspace& space;
    Tally* tally;
    double* scratch_memory;
    int block;
    Team team;
    int missing;  // the row whose kernel row the phase has paused for, or -1

    template <class T>
    INLINE T* own(T* array, long long length) const {
        return array + block * length;
    }
    INLINE double* gradient() const { return own(space.gradient, space.max_rows); }
    INLINE double* applied() const { return own(space.applied, space.max_rows); }
    INLINE int* listed() const { return own(space.listed, space.max_rows); }
    INLINE double* scratch(Scratch vector) const { return scratch_memory + vector * space.scratch_length; }

    INLINE int place(int row) const { return row + (row < n_first ? first_place : second_place - n_first); }
    INLINE int candidate() const { return held.piece.candidate; }
    INLINE double epsilon() const { return rows.regression ? job.candidates.epsilon[candidate()] : 0.0; }
    INLINE double linear(int row) const {
        return side[row] ? rows.linear[place(row) + rows.n_places] + epsilon() : rows.linear[place(row)] - epsilon();
    }
    INLINE double upper(int row) const { return size[row] * (side[row] ? rows.second_upper : rows.first_upper); }
    INLINE double lower(int row) const { return size[row] * (side[row] ? rows.second_lower : rows.first_lower); }
    INLINE bool can_rise(int row) const { return beta[row] < upper(row); }
    INLINE bool can_fall(int row) const { return beta[row] > lower(row); }
    INLINE bool is_free(int row) const { return can_rise(row) && can_fall(row); }

    // How far the row's coefficient can move up (`rising`) or down.
    INLINE double room(int row, bool rising) const { return rising ? upper(row) - beta[row] : beta[row] - lower(row); }

    // Moves it by `distance`, which is not negative, and never past its bound.
    INLINE void move(int row, bool rising, double distance) {
        if (room(row, rising) - distance <= SNAP * (fabs(beta[row]) + distance)) {
            beta[row] = rising ? upper(row) : lower(row);
        } else {
            beta[row] += rising ? distance : -distance;
        }
    }

    // By how much a row breaks optimality, if its gradient is `above` that of the free rows.
    INLINE double violation(int row, double above) const {
        return (above > 0 ? can_rise(row) : can_fall(row)) ? fabs(above) : 0.0;
    }

    // Calls `use(row, values[row])` for the thread's own rows, of an array in global memory.
    template <class Use>
    INLINE void scan_rows(const double* values, Use use) const {
        overlapped<4>(thread(), n_rows, THREADS, [&](int row) { return values[row]; }, use);
    }

    // Lists those that pass `test(row, values[row])`.
    template <class Test>
    INLINE void list_rows(const double* values, Test test) {
        n_listed = team.list_where(listed(), n_rows, [&](int row) { return values[row]; }, test);
        n_done = 0;
    }

    INLINE void count(unsigned long long& counter, int amount) const {
        if (thread() == 0 && amount) atomicAdd(&counter, (unsigned long long)amount);
    }
};
