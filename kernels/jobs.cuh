// A `Job` on the device: its problem, folds and candidates, and where its results go.
// gasvm_gpu/engines/cuda/jobs.py and scorer.py fill these structs, and transfer.py reads their layout from here.
//
// A place is a row's position here. With more than two classes the rows are sorted by class, so that a pair of classes
// is two runs of places. Otherwise they are one run in their own order, and a held-out label decides nothing. Each run
// is padded with weightless rows to a multiple of four.

enum KernelKind : int { RBF, LINEAR, POLY, LAPLACE };  // as `KERNEL_NAMES` in gasvm_gpu/svm/kernels.py

struct Rows {
    const float* columns;    // (columns, places)
    const int* column_gene;  // (columns,)
    const int* labels;       // (places,)
    const int* run_start;    // (classes + 1,), and at least 3: the first place of each run
    const int* pairs;        // (pairs, 2): the classes of each
    const double* linear;    // (sides, places): p of gasvm_gpu/svm/dual.py, which in a regression is minus the target
    const bool* censored;    // (places,), or null: the truth is at least the target
    int n_columns, n_places, n_classes, n_pairs;
    bool regression;
    double first_lower, second_lower, first_upper, second_upper;  // the boxes at a C and a weight of 1
    int kernel;                                                   // a `KernelKind`
    int degree;
    double coef0;

    __device__ bool is_censored(int place) const { return censored && censored[place]; }
};

struct Splits {
    const double* weights;      // (splits, places)
    const int* slot_place;      // (slots,)
    const int* first_slot;      // (splits + 1,)
    const double* slot_weight;  // (slots,): how much each counts in a score
    int n_splits, n_slots;
};

struct Candidates {
    const double *C, *gamma, *epsilon;  // (count,)
    const unsigned* words;              // (count, n_words): gene g is bit mask_start + g
    const bool* is_repeat;              // (count,), or null: these are passed over, and get no results
    int count, n_words, mask_start;

    __device__ bool is_wanted(int candidate) const { return !is_repeat || !is_repeat[candidate]; }
};

// Every array starts as zeros, and has a first axis of candidates, left out here. The last five may be null.
struct Results {
    double* decisions;           // (slots, pairs)
    bool* unconverged;           // (): one of its fits stopped at the step limit
    unsigned long long* n_iter;  // ()
    int* confusion;              // (splits, true class, predicted class)
    int* predictions;            // (slots,)
    double* weighted_confusion;  // (true class, predicted class), for which `predictions` is needed
    double* errors;              // (splits, 2): weighted squared and absolute errors, or `counted_pairs`
    double* coefficients;        // (splits, max(1, classes - 1), places): see `Scores` in gasvm_gpu/core/problem.py
    double* biases;              // (splits, pairs), with `coefficients`: for the kernel's form with a zero diagonal
};

// A block of the solver takes a piece at a time: some of one candidate's fits, or some rows of its kernel matrix.
struct Cut {
    int n_pieces;      // of fits, for each candidate
    int n_pairs;       // in each piece
    bool by_split;     // a piece has one pair on one split, and otherwise all the splits
    int n_fillings;    // pieces of each candidate's kernel matrix; 0 where blocks keep kernel rows in caches
    int n_filled;      // rows in each of those, a multiple of 4
    long long origin;  // of the job's kernel matrices in `Workspace::cache`
};

struct Job {
    Rows rows;
    Splits splits;
    Candidates candidates;
    Results results;
    Cut cut;
    double tol;
    int max_iter;
    bool seeding;         // each fit starts from that of the split before
    int first_candidate;  // counted over all the jobs of the launch
};

struct Piece {
    int job, candidate, number;
};

struct QueueCounts {
    unsigned long long queued, taken, finished;
};

// Starts as zeros.
struct Tally {
    QueueCounts filling, fitting;
    unsigned long long fits, smo_steps, newton_steps, kernel_rows;
};

// The jobs that one build of the solver takes.
struct Queue {
    int* fillings;              // a `Piece` for each run of rows of a kernel matrix
    int* fittings;              // a `Piece` for each run of fits, the longest first
    unsigned long long* tally;  // a `Tally`
    int first_job, end_job;
};
