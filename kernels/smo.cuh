// Second-order SMO (Fan, Chen and Lin, 2005) on a float32 copy of the gradient.
//
// A thread owns rows 4t to 4t + 3, and the same again every 4 * THREADS. During a run nobody else touches their
// state: what the block must know about a chosen row is passed on in an `Offer`. So a step has two barriers, one for
// each choice, and reads two kernel rows from global memory. Only the two coefficients that move see float64.

constexpr Byte CAN_RISE = 1, CAN_FALL = 2;
constexpr int STEPS_PER_PAUSE = 64;
constexpr int SMO_DEPTH = 3;  // loads in flight for each kernel row: the smaller blocks never need a second batch

struct Offer {
    float merit;
    float distance;  // to the minimum along the pair's direction; set for the falling row only
    int row;      // -1 if there is none
    double room;
};

INLINE void note_freedom(Solver& s, int row) {
    s.freedom[row] = (s.can_rise(row) ? CAN_RISE : 0) | (s.can_fall(row) ? CAN_FALL : 0);
}

// Centred on `middle`, the gradients that decide the end are near zero, where float32 is finest.
INLINE void open_smo_run(Solver& s, double middle, int length) {
    FOR_OWNED(row, s.n_rows) {
        s.rough_gradient[row] = (float)(s.gradient()[row] - middle);
        note_freedom(s, row);
    }
    s.run_start = s.steps;
    s.run_end = s.steps + min(length, s.job.max_iter - s.steps);
    s.phase = SMO_RUN;
}

// The row with the largest gradient that can rise. The same pass takes in the step just made, if there is one: a
// move of `distance` between the rows whose kernel rows are given.
template <bool AFTER_STEP>
INLINE Offer choose_rising(Solver& s, float distance, const float* rising_row, const float* falling_row) {
    float top = -FLOAT_MAX;
    int chosen = -1;
    const auto load_rows = [&](int start) {
        if (!AFTER_STEP) return TwoQuads{};
        return TwoQuads{load_quad(rising_row + s.place(start)), load_quad(falling_row + s.place(start))};
    };
    overlapped<SMO_DEPTH>(4 * thread(), s.n_rows, 4 * THREADS, load_rows, [&](int start, const TwoQuads& pair) {
        Quad<float> gradient = load_quad(s.rough_gradient + start);
        const Quad<Byte> freedom = load_quad(s.freedom + start);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            if (AFTER_STEP) gradient.at[k] = fmaf(distance, pair.second.at[k] - pair.first.at[k], gradient.at[k]);
            if ((freedom.at[k] & CAN_RISE) && gradient.at[k] > top) {
                top = gradient.at[k];
                chosen = start + k;
            }
        }
        if (AFTER_STEP) store_quad(s.rough_gradient + start, gradient);
    });
    bool unused = false;
    return s.team.best_offer<Offer>(top, unused, [&] {
        return Offer{top, 0.0f, chosen, chosen < 0 ? 0.0 : s.room(chosen, true)};
    });
}

// The partner with which the objective gains most, or none if no gradient is `tol` below the rising row's.
INLINE Offer choose_falling(Solver& s, const Offer& rising, float tol) {
    const float* entries = kernel_row(s, rising.row);
    float best_gain = 0.0f, best_distance = 0.0f, widest_gap = 0.0f;
    int chosen = -1;
    const auto load_row = [&](int start) { return load_quad(entries + s.place(start)); };
    overlapped<SMO_DEPTH>(4 * thread(), s.n_rows, 4 * THREADS, load_row, [&](int start, const Quad<float>& kernel) {
        const Quad<float> gradient = load_quad(s.rough_gradient + start);
        const Quad<Byte> freedom = load_quad(s.freedom + start);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
            const float gap = freedom.at[k] & CAN_FALL ? fmaxf(rising.merit - gradient.at[k], 0.0f) : 0.0f;
            const float distance = __fdividef(gap, fmaxf(-2.0f * kernel.at[k], (float)LEAST_CURVATURE));
            widest_gap = fmaxf(widest_gap, gap);
            if (gap * distance > best_gain) {
                best_gain = gap * distance;
                best_distance = distance;
                chosen = start + k;
            }
        }
    });
    bool unfinished = widest_gap >= tol;
    Offer falling = s.team.best_offer<Offer>(best_gain, unfinished, [&] {
        return Offer{best_gain, best_distance, chosen, chosen < 0 ? 0.0 : s.room(chosen, false)};
    });
    if (!unfinished) falling.row = -1;
    return falling;
}

INLINE void move_if_owned(Solver& s, int row, bool rising, double distance) {
    if (row / 4 % THREADS != thread()) return;
    s.move(row, rising, distance);
    note_freedom(s, row);
}

// A pause forgets the chosen rows. They are chosen again from the same gradient.
INLINE void smo_run(Solver& s) {
    const float tol = (float)(SMO_TOL * s.job.tol);
    const int pause_at = min(s.run_end, s.steps + STEPS_PER_PAUSE);
    Offer rising = choose_rising<false>(s, 0.0f, nullptr, nullptr);
    while (rising.row >= 0) {
        if (!has_row(s, rising.row)) return;
        const Offer falling = choose_falling(s, rising, tol);
        if (falling.row < 0) break;
        if (!has_row(s, falling.row)) return;

        const double distance = fmin((double)falling.distance, fmin(rising.room, falling.room));
        move_if_owned(s, rising.row, true, distance);
        move_if_owned(s, falling.row, false, distance);
        rising = choose_rising<true>(s, (float)distance, kernel_row(s, rising.row), kernel_row(s, falling.row));

        if (++s.steps == s.run_end) break;
        if (s.steps == pause_at) return;
    }
    if (s.steps == s.run_start) ++s.steps;  // a run that finds nothing to do still brings the step limit nearer
    s.count(s.tally->smo_steps, s.steps - s.run_start);
    s.phase = LIST_MOVED;
}
