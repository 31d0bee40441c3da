// Kernel rows, in the form with a zero diagonal and over all places. Unless whole matrices are made beforehand, a row
// is computed when first needed, and kept for the rest of the piece.
//
// A phase that lacks a row pauses, the main loop computes the row, and the phase is entered again. The oldest line is
// the one replaced, so a phase that needs no more than `cache_lines` rows at once gets them all in the end. A row has
// the same bits however often it is computed, which is why the size of the cache changes no score.

INLINE float* cache_line(const Solver& s, int line) {
    return s.space.cache + s.held.cache_origin + (long long)line * s.rows.n_places;
}

// Indexed by place. The row must be in the cache.
INLINE const float* kernel_row(const Solver& s, int row) { return cache_line(s, s.line[row]); }

// If not, the caller must pause. Every thread must ask about the same row.
INLINE bool has_row(Solver& s, int row) {
    if (s.line[row] < 0) s.missing = row;
    return s.missing < 0;
}

INLINE int* selected_columns(const Solver& s) { return s.own(s.space.selected, s.space.max_columns); }
INLINE double* norms(const Solver& s) { return s.own(s.space.norms, s.space.max_places); }
INLINE int* line_place(const Solver& s) { return s.own(s.space.line_place, s.space.cache_lines); }
INLINE int* place_line(const Solver& s) { return s.own(s.space.place_line, s.space.max_places); }

INLINE void compute_norms(Solver& s) {
    __syncthreads();  // the columns are listed
    FOR_OWNED(place, s.rows.n_places) {
        double sum = 0;
        const auto load_value = [&](int index) {
            return s.rows.columns[(long long)selected_columns(s)[index] * s.rows.n_places + place];
        };
        overlapped<4>(0, s.n_selected, 1, load_value, [&](int, double value) { sum = fma(value, value, sum); });
        norms(s)[place] = fma(s.job.candidates.gamma[s.candidate()], sum, s.rows.coef0);
    }
}

// Empties the cache and finds the candidate's columns.
INLINE void open_kernel(Solver& s) {
    if (!s.space.whole_matrices) {
        FOR_OWNED(line, s.space.cache_lines) line_place(s)[line] = -1;
        FOR_OWNED(place, s.rows.n_places) place_line(s)[place] = -1;
    }
    s.next_line = 0;
    const unsigned* words = s.job.candidates.words + (long long)s.candidate() * s.job.candidates.n_words;
    const auto bit_of = [&](int column) { return s.job.candidates.mask_start + s.rows.column_gene[column]; };
    const auto is_on = [&](int, int bit) { return bool(words[bit / 32] >> bit % 32 & 1); };
    s.n_selected = s.team.list_where(selected_columns(s), s.rows.n_columns, bit_of, is_on);
    if (s.rows.kernel == POLY) compute_norms(s);
}

INLINE void record_line(Solver& s, int place, int line) {
    place_line(s)[place] = line;
    const int in_first = place - s.first_place, in_second = place - s.second_place + s.n_first;
    if (0 <= in_first && in_first < s.n_first) s.line[in_first] = line;
    if (s.n_first <= in_second && in_second < s.n_rows) s.line[in_second] = line;
}

// The twin of `Kernel.matrix` in gasvm_gpu/svm/kernels.py. `raise_entries` finishes a polynomial's.
INLINE float kernel_entry(const Solver& s, float gamma, float squared_distance) {
    if (s.rows.kernel == LINEAR || s.rows.kernel == POLY) return -0.5f * squared_distance;
    float exponent = __fmul_rn(gamma, squared_distance);
    if (s.rows.kernel == LAPLACE) exponent *= rsqrtf(fminf(fmaxf(exponent, 1e-37f), FLOAT_MAX));  // its square root
    return expm1f(-exponent);
}

// The rows of ROWS places from `first`. A thread owns four neighbouring entries of each at a time.
template <int ROWS>
INLINE void compute_entries(Solver& s, int first) {
    const float gamma = (float)fmin(fmax(s.job.candidates.gamma[s.candidate()], 1e-37), (double)FLOAT_MAX);
    const int* selected = selected_columns(s);
    for (int start = 4 * thread(); start < s.rows.n_places; start += 4 * THREADS) {
        Quad<float> distances[ROWS] = {};
        const auto load_column = [&](int index) {
            const float* column = s.rows.columns + (long long)selected[index] * s.rows.n_places;
            const Quad<float> of_rows = ROWS == 4 ? load_quad(column + first) : Quad<float>{{column[first]}};
            return TwoQuads{of_rows, load_quad(column + start)};
        };
        overlapped<4>(0, s.n_selected, 1, load_column, [&](int, const TwoQuads& values) {
#pragma unroll
            for (int row = 0; row < ROWS; ++row) {
#pragma unroll
                for (int k = 0; k < 4; ++k) {
                    const float difference = values.second.at[k] - values.first.at[row];
                    distances[row].at[k] = fmaf(difference, difference, distances[row].at[k]);
                }
            }
        });
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            Quad<float> values;
#pragma unroll
            for (int k = 0; k < 4; ++k) values.at[k] = kernel_entry(s, gamma, distances[row].at[k]);
            store_quad(cache_line(s, s.next_line + row) + start, values);
        }
    }
    if (thread() < ROWS && !s.space.whole_matrices) {
        const int line = s.next_line + thread(), evicted = line_place(s)[line];
        if (evicted >= 0) record_line(s, evicted, -1);
        line_place(s)[line] = first + thread();
        record_line(s, first + thread(), line);
    }
}

// From the linear kernel's entries, each in the thread that wrote it, to the polynomial's. gamma x . z + coef0 is the
// mean of the two norms plus gamma times that entry. The powers nearly cancel, so they are taken in float64.
INLINE void raise_entries(Solver& s, int first, int n_rows) {
    const double gamma = s.job.candidates.gamma[s.candidate()];
#pragma unroll 1
    for (int start = 4 * thread(); start < s.rows.n_places; start += 4 * THREADS) {
#pragma unroll 1
        for (int index = 0; index < 4 * n_rows; ++index) {
            const int row = index / 4, place = start + index % 4;
            float& entry = cache_line(s, s.next_line + row)[place];
            const double own = norms(s)[first + row], other = norms(s)[place];
            const double between = fma(gamma, (double)entry, 0.5 * (own + other));
            double own_power = 1, other_power = 1, power = 1;
#pragma unroll 1
            for (int factor = 0; factor < s.rows.degree; ++factor) {
                own_power *= own;
                other_power *= other;
                power *= between;
            }
            entry = (float)(power - 0.5 * (own_power + other_power));
        }
    }
}

// Reading the table costs more than the arithmetic, so a cache with room for every row takes them four at a time.
INLINE void compute_missing_row(Solver& s) {
    __syncthreads();  // everybody has seen the miss, and has finished with the line that is to go
    const int n_rows = s.space.cache_lines >= s.rows.n_places ? 4 : 1;
    const int first = (s.space.whole_matrices ? s.missing : s.place(s.missing)) & -n_rows;
    if (n_rows == 4) {
        compute_entries<4>(s, first);
    } else {
        compute_entries<1>(s, first);
    }
    if (s.rows.kernel == POLY) raise_entries(s, first, n_rows);
    s.next_line = s.next_line + n_rows < s.space.cache_lines ? s.next_line + n_rows : 0;
    s.count(s.tally->kernel_rows, n_rows);
    s.missing = -1;
}

// The next few listed rows, as terms of a weighted sum of kernel rows. It borrows INPUT and MIDDLE.
struct Terms {
    const double* coefficients;
    const long long* offsets;  // of the rows, from the cache's first line
    int count;
};

// The caller must pause if a row turns out to be missing.
template <class Coefficient>
INLINE Terms next_terms(Solver& s, Coefficient coefficient) {
    double* coefficients = s.scratch(INPUT);
    long long* offsets = reinterpret_cast<long long*>(s.scratch(MIDDLE));
    const int count = min(s.n_listed - s.n_done, min(s.space.scratch_length, s.space.cache_lines / 2));
    Pick absent = {0.0, -1};
    FOR_OWNED(term, count) {
        const int row = s.listed()[s.n_done + term];
        coefficients[term] = coefficient(row);
        offsets[term] = (long long)s.line[row] * s.rows.n_places;
        if (s.line[row] < 0) absent = {1.0, row};
    }
    if (__syncthreads_or(absent.index >= 0)) s.missing = s.team.best(absent).index;
    return {coefficients, offsets, count};
}
