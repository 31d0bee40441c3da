// One fit: where it starts, its float64 gradient, on which alone it may stop, the choice between SMO, Newton and
// stopping, and the decision values of the held-out rows.

INLINE void start_cold(Solver& s) {
    FOR_OWNED(row, s.n_rows) {
        s.beta[row] = s.applied()[row] = s.size[row] = 0.0;
        s.side[row] = s.rows.labels[s.place(row)] == s.rows.pairs[2 * s.pair + 1] || s.rows.is_censored(s.place(row));
        s.gradient()[row] = -s.linear(row);
        s.is_member[row] = false;
    }
    s.basis_size = 0;
    s.mostly_bounded = false;
}

// Whether the row, while its beta is zero, may change sides.
INLINE bool may_turn(const Solver& s, int row) {
    return s.rows.regression && s.size[row] > 0 && !s.rows.is_censored(s.place(row));
}

struct Trained {
    bool falling, rising;  // whether any row's box reaches below zero, and above
};

// Sets the split's bounds.
INLINE Trained seed_fold(Solver& s) {
    const double* weights = s.splits.weights + (long long)s.split * s.rows.n_places;
    s.seeded = s.warm;
    if (!s.warm) start_cold(s);
    FOR_OWNED(member, s.basis_size) s.scratch(STEP)[member] = 0.0;
    for (int member = s.basis_size - 1; member >= 0; --member) {
        if (weights[s.place(s.basis[member])] == 0) drop_from_basis(s, member);
    }

    const double C = s.job.candidates.C[s.candidate()];
    double excess = 0;
    Pick largest = {0.0, thread()};
    bool has_first = false, has_second = false;
    FOR_OWNED(row, s.n_rows) {
        // A row that was at its bound follows it. So does a new row inside the old margin, if most such rows did.
        const double pull = s.size[row] == 0 && s.mostly_bounded ? s.gradient()[row] - s.bias : 0.0;
        const double old_beta = s.beta[row];
        const bool to_upper = pull > 0 || (old_beta > 0 && !s.can_rise(row));
        const bool to_lower = pull < 0 || (old_beta < 0 && !s.can_fall(row));
        s.size[row] = C * weights[s.place(row)];
        const double lower = s.lower(row), upper = s.upper(row);
        const double beta = s.beta[row] = to_upper ? upper : to_lower ? lower : fmin(fmax(old_beta, lower), upper);
        excess += beta;
        largest.merit = fmax(largest.merit, fabs(beta));
        has_first |= lower < 0 || may_turn(s, row);
        has_second |= upper > 0 || may_turn(s, row);
    }
    s.excess = s.team.sum(excess);
    s.threshold = SNAP * s.team.best(largest).merit;
    s.steps = 0;
    s.newton_allowance = STALL * s.n_rows;
    s.basis_is_new = s.basis_size > 0;
    s.phase = RESTORE_SUM;
    const bool falling = __syncthreads_or(has_first);
    return {falling, (bool)__syncthreads_or(has_second)};
}

// Takes sum(beta) towards zero by moving one row: the one whose move costs least, by the old gradient.
INLINE void restore_sum(Solver& s) {
    const bool rising = s.excess < 0;
    Pick chosen = {-DOUBLE_MAX, -1};
    if (fabs(s.excess) > s.threshold) {
        s.scan_rows(s.gradient(), [&](int row, double gradient) {
            const double merit = rising ? gradient : -gradient;
            if (merit > chosen.merit && s.room(row, rising) > 0) chosen = {merit, row};
        });
        chosen = s.team.best(chosen);
    }
    if (chosen.index < 0) {
        s.phase = LIST_MOVED;
        return;
    }
    const double room = s.room(chosen.index, rising);
    const double distance = room <= fabs(s.excess) + s.threshold ? room : fabs(s.excess);
    __syncthreads();  // everybody has read the coefficient
    if (thread() == 0) s.move(chosen.index, rising, distance);
    s.excess += rising ? distance : -distance;
}

INLINE void list_moved(Solver& s) {
    s.list_rows(s.applied(), [&](int row, double applied) { return s.beta[row] != applied; });
    s.phase = REFRESH_GRADIENT;
}

// Takes the next few moved rows into the gradient. A thread owns four neighbouring rows at a time, and adds the
// terms in the order of the list, so it does not matter where the list is cut.
INLINE void refresh_gradient(Solver& s) {
    double* applied = s.applied();
    const Terms terms = next_terms(s, [&](int row) { return applied[row] - s.beta[row]; });
    if (s.missing >= 0) return;

    for (int start = 4 * thread(); start < s.n_rows; start += 4 * THREADS) {
        const float* entries = cache_line(s, 0) + s.place(start);
        Quad<double> sums = load_quad(s.gradient() + start);
        const auto load_kernel = [&](int term) { return load_quad(entries + terms.offsets[term]); };
        overlapped<8>(0, terms.count, 1, load_kernel, [&](int term, const Quad<float>& kernel) {
#pragma unroll
            for (int k = 0; k < 4; ++k) sums.at[k] = fma(terms.coefficients[term], (double)kernel.at[k], sums.at[k]);
        });
        store_quad(s.gradient() + start, sums);
    }
    FOR_OWNED(term, terms.count) {
        const int row = s.listed()[s.n_done + term];
        applied[row] = s.beta[row];
    }
    s.n_done += terms.count;
    if (s.n_done == s.n_listed) s.phase = SOLVE_FOLD;
}

struct Extremes {
    Pick highest;   // the largest gradient among the rows that can rise
    double lowest;  // the smallest among those that can fall
};

// In a regression, a row at zero counts on both sides.
INLINE Extremes gradient_extremes(Solver& s) {
    const double kink = 2 * s.epsilon();
    Pick highest = {-DOUBLE_MAX, -1}, negated_lowest = highest;
    s.scan_rows(s.gradient(), [&](int row, double gradient) {
        const bool turns = s.beta[row] == 0 && may_turn(s, row);
        const double rising = turns && !s.side[row] ? gradient - kink : gradient;
        const double falling = turns && s.side[row] ? gradient + kink : gradient;
        if ((turns || s.can_rise(row)) && rising > highest.merit) highest = {rising, row};
        if ((turns || s.can_fall(row)) && -falling > negated_lowest.merit) negated_lowest = {-falling, row};
    });
    highest = s.team.best(highest);
    return {highest, -s.team.best(negated_lowest).merit};
}

// Turns each row at zero to the side that it is pulled to. The two rows that make the gap are then free to close it.
INLINE void choose_sides(Solver& s, double middle) {
    const double epsilon = s.epsilon();
    FOR_OWNED(row, s.n_rows) {
        const double to_kink = s.side[row] ? epsilon : -epsilon, gradient = s.gradient()[row];
        if (s.beta[row] != 0 || s.side[row] == (gradient + to_kink > middle)) continue;
        if (s.rows.is_censored(s.place(row))) continue;
        s.side[row] = !s.side[row];
        s.gradient()[row] = gradient + 2 * to_kink;
    }
}

// Whether SMO has by now cost what Newton would. Both costs are in entries of a kernel row.
INLINE bool newton_pays(const Solver& s, double n_free) {
    const double n = s.n_rows;
    const double cost = s.pace.newton_square_cost * n * n + s.pace.newton_cube_cost * n_free * n_free * n_free;
    return n_free + CUDA_HEADROOM <= s.space.basis_capacity && s.steps * (n + STEP_OVERHEAD) > cost;
}

template <class Term>
INLINE double sum_rows(Solver& s, Term term) {
    double part = 0;
    FOR_OWNED(row, s.n_rows) part += term(row);
    return s.team.sum(part);
}

INLINE double count_free(Solver& s) {
    return sum_rows(s, [&](int row) { return s.is_free(row) ? 1.0 : 0.0; });
}

// The middle of the interval left open, if the bounds sum to exactly zero. Balanced class weights do so only to within
// rounding: one row is then just inside its box, and LIBSVM takes the bias from it. Each of the two sums is exact.
INLINE double bias_with_no_free_row(Solver& s, double middle, double gap) {
    const double coarse = sum_rows(s, [&](int row) { return (double)(float)s.beta[row]; });
    const double fine = sum_rows(s, [&](int row) { return s.beta[row] - (float)s.beta[row]; });
    return middle + (coarse > -fine ? -0.5 : coarse < -fine ? 0.5 : 0.0) * gap;
}

// Where the task asks for the fitted machine. Each row writes into the line of the pair's other class.
INLINE void keep_machine(const Solver& s) {
    const Results& results = s.job.results;
    if (!results.coefficients) return;
    const long long fit = (long long)s.candidate() * s.splits.n_splits + s.split;
    const int first = s.rows.pairs[2 * s.pair], second = s.rows.pairs[2 * s.pair + 1];
    FOR_OWNED(row, s.n_rows) {
        const int place = s.place(row), line = s.rows.labels[place] == second ? first : second - 1;
        const long long index = (fit * max(1, s.rows.n_classes - 1) + line) * s.rows.n_places + place;
        if (s.beta[row] != 0) results.coefficients[index] = s.beta[row];
    }
    if (thread() == 0) results.biases[fit * s.rows.n_pairs + s.pair] = s.bias;
}

// The bias is LIBSVM's: the mean gradient of the free rows.
INLINE void close_fit(Solver& s, double middle, double gap) {
    bool converged = gap < s.job.tol;
    const double n_free = count_free(s);
    // A product, so that a NaN in any gradient reaches the sum: comparisons pass it over, and it would look converged.
    const auto free_gradient = [&](int row) { return (s.is_free(row) ? 1.0 : 0.0) * s.gradient()[row]; };
    const double total = sum_rows(s, free_gradient);
    converged &= total == total;
    s.bias = n_free > 0 ? total / n_free : bias_with_no_free_row(s, middle, gap);
    s.list_rows(s.beta, [](int, double beta) { return beta != 0; });
    s.mostly_bounded = s.n_listed > 2 * n_free;
    // A seeded fit that stopped early would still depend on the labels that it holds out.
    s.warm = s.job.seeding && converged;
    s.count(s.job.results.n_iter[s.candidate()], s.steps);
    if (!converged && thread() == 0) s.job.results.unconverged[s.candidate()] = true;
    s.phase = DECIDE;
}

// Entered whenever the float64 gradient is up to date, and the only way out of a fit.
INLINE void solve_fold(Solver& s) {
    const Extremes extremes = gradient_extremes(s);
    const double gap = extremes.highest.merit - extremes.lowest;
    const double middle = 0.5 * (extremes.highest.merit + extremes.lowest);
    if (s.rows.regression) choose_sides(s, middle);
    if (!(gap >= s.job.tol) || s.steps >= s.job.max_iter) {
        close_fit(s, middle, gap);
        return;
    }
    const bool may_switch = s.basis_size == 0 && s.newton_allowance >= 0;
    if (may_switch && s.steps > 0 && newton_pays(s, count_free(s))) {
        append_to_basis(s, extremes.highest.index, 0.0);  // so that the basis is never empty
        s.basis_is_new = true;
        __syncthreads();
    }
    if (s.basis_is_new) {
        list_free_outside_basis(s);
    } else if (s.basis_size > 0) {
        s.phase = OPEN_ROUND;
    } else {
        open_smo_run(s, middle, may_switch ? s.n_rows / 2 + 1 : LONG_RUN * s.n_rows);
    }
}

// Calls `write(place, decision)` for each row that the split holds out. A thread owns a slot at a time.
template <class Write>
INLINE void for_each_slot(const Solver& s, Write write) {
    const long long origin = (long long)s.candidate() * s.splits.n_slots * s.rows.n_pairs + s.pair;
    const int end = s.splits.first_slot[s.split + 1];
#pragma unroll 1
    for (int slot = s.splits.first_slot[s.split] + thread(); slot < end; slot += THREADS) {
        write(s.splits.slot_place[slot], s.job.results.decisions[origin + (long long)slot * s.rows.n_pairs]);
    }
}

// A seeded fit began from one that trained on its held-out rows, and ends within the tolerance of the optimum on their
// side. That can only turn a prediction whose value is near zero. Where many are, the fit is made again from nothing.
INLINE void close_fold(Solver& s) {
    s.phase = NEXT_FOLD;
    if (!s.seeded || s.rows.regression) return;
    double n_near = 0;
    for_each_slot(s, [&](int, double decision) { n_near += fabs(decision) < CLOSE_CALL * s.job.tol; });
    if (s.team.sum(n_near) > CLOSE_CALL_SHARE * (s.splits.first_slot[s.split + 1] - s.splits.first_slot[s.split])) {
        s.warm = false;
        s.phase = SEED_FOLD;
    }
}

// Sums over the listed support vectors, a few at a time. A held-out row's gradient would give the same value sooner,
// but it holds the row's label, whose rounding would then tell equal rows apart.
INLINE void decide(Solver& s) {
    const Terms terms = next_terms(s, [&](int row) { return s.beta[row]; });
    if (s.missing >= 0) return;
    for_each_slot(s, [&](int place, double& decision) {
        const float* entries = cache_line(s, 0) + place;
        double sum = s.n_done ? decision : s.bias;
        overlapped<16>(0, terms.count, 1, [&](int term) { return entries[terms.offsets[term]]; },
                       [&](int term, float entry) { sum = fma(terms.coefficients[term], (double)entry, sum); });
        decision = sum;
    });
    s.n_done += terms.count;
    if (s.n_done == s.n_listed) close_fold(s);
}

// A pair that lacks a class, or a regression that lacks uncensored rows, has no fit to make.
INLINE void open_fit(Solver& s) {
    const Trained trained = seed_fold(s);
    if (trained.falling && trained.rising) return;
    s.bias = s.rows.regression ? 0.0 : trained.falling ? -1.0 : 1.0;
    for_each_slot(s, [&](int, double& decision) { decision = s.bias; });
    s.warm = false;
    s.phase = NEXT_FOLD;
}
