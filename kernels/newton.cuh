// The active-set Newton method, for the fits on which SMO crawls: a large C and a nearly singular K.
//
// A round starts from the exact gradient. It takes the Newton step on the basis, and then lets in, one at a time, the
// worst of ENTRANTS entrants: rows outside the basis that violate optimality.
// Lane a of every warp looks after entrant a: the worst violator among the rows a,
// a + ENTRANTS, and so on. Until the round ends, only the gradients of the entrants and the anchor are followed.

static_assert(ENTRANTS == LANES, "a lane looks after each entrant");

INLINE float* coupling(const Solver& s) {
    return s.own(s.space.coupling, (s.space.basis_capacity + ENTRANTS) * ENTRANTS);
}

// Follows STEP to its end. A row that meets its bound on the way leaves the basis, and the step bends.
INLINE void descend(Solver& s) {
    double* step = s.scratch(STEP);
    while (s.basis_size > 1 && s.steps < s.job.max_iter) {
        double total = 0;
        FOR_OWNED(member, s.basis_size) total += step[member];
        const double mean = s.team.sum(total) / s.basis_size;  // rounding, which must not leak into sum(beta)

        Pick blocker = {-1.0, -1};  // its merit is minus the share of the step that can be taken
        FOR_OWNED(member, s.basis_size) {
            const double change = step[member] -= mean, room = s.room(s.basis[member], change > 0);
            if (room < -blocker.merit * fabs(change)) blocker = {-room / fabs(change), member};
        }
        blocker = s.team.best(blocker);

        const double share = -blocker.merit;
        FOR_OWNED(member, s.basis_size) {
            const double change = step[member];
            s.move(s.basis[member], change > 0, member == blocker.index ? DOUBLE_MAX : share * fabs(change));
            step[member] = change - share * change;
        }
        ++s.steps;
        if (blocker.index < 0) break;
        drop_from_basis(s, blocker.index);
    }
}

// This lane's entrant and its violation, the same in every warp. It borrows MIDDLE and OUTPUT.
INLINE Pick choose_entrants(Solver& s, double level) {
    double* violations = s.scratch(MIDDLE);
    int* rows = reinterpret_cast<int*>(s.scratch(OUTPUT));
    Pick worst = {0.0, -1};
    s.scan_rows(s.gradient(), [&](int row, double gradient) {
        const double violation = s.violation(row, gradient - level);
        if (violation > worst.merit && !s.is_member[row]) worst = {violation, row};
    });
    violations[thread()] = worst.merit;
    rows[thread()] = worst.index;
    __syncthreads();
    worst = {0.0, -1};
#pragma unroll 4
    for (int part = 0; part < WARPS; ++part) {
        const int other = part * LANES + lane();
        if (violations[other] > worst.merit) worst = {violations[other], rows[other]};
    }
    return worst;
}

// Chooses the entrants. Returns whether the gradient on the basis is uneven enough for a step, which is then in STEP.
INLINE bool open_round(Solver& s) {
    double* input = s.scratch(INPUT);
    double total = 0;
    FOR_OWNED(member, s.basis_size) {
        total += input[member] = s.gradient()[s.basis[member]];
    }
    const double level = s.team.sum(total) / s.basis_size;

    const Pick entrant = choose_entrants(s, level);
    const int lacking = first_lane(entrant.index >= 0 && s.line[entrant.index] < 0);
    if (lacking >= 0) {
        s.missing = __shfl_sync(ALL_LANES, entrant.index, lacking);
        return false;
    }
    const double worst = __shfl_sync(ALL_LANES, entrant.merit, best_lane(entrant.merit));
    s.threshold = fmax(ROUND_TOL * s.job.tol, ROUND_END * worst);
    s.entered = 0;
    s.run_start = s.steps;
    s.n_moved = s.basis_size;
    s.phase = NEWTON_ROUND;
    if (warp() == 0) s.entrants[lane()] = entrant.index;

    const float* entries = entrant.index < 0 ? nullptr : kernel_row(s, entrant.index);
    const auto load_entry = [&](int member) { return entries ? entries[s.place(s.basis[member])] : 0.0f; };
    overlapped<8>(warp(), s.basis_size, WARPS, load_entry,
                  [&](int member, float entry) { coupling(s)[member * ENTRANTS + lane()] = entry; });
    bool uneven = false;
    FOR_OWNED(member, s.basis_size) {
        s.moved[member] = s.basis[member];
        input[member] -= level;
        uneven |= fabs(input[member]) > UNEVEN * s.threshold;
    }
    if (!__syncthreads_or(uneven)) return false;
    apply_basis(s, s.scratch(STEP));
    return true;
}

// How far the gradient of this lane's entrant now lies above the anchor's. It borrows INPUT and MIDDLE.
INLINE double entrant_lead(Solver& s, int entrant) {
    double *changes = s.scratch(INPUT), *parts = s.scratch(MIDDLE);
    const int anchor = s.basis[0];
    const float* anchor_row = kernel_row(s, anchor);
    double lead = entrant < 0 ? 0.0 : s.gradient()[entrant] - s.gradient()[anchor], part = 0;
    FOR_OWNED(index, s.n_moved) {
        const int row = s.moved[index];
        changes[index] = s.beta[row] - s.applied()[row];
        part = fma(changes[index], (double)anchor_row[s.place(row)], part);
    }
    lead += s.team.sum(part);

    part = 0;
    overlapped<8>(warp(), s.n_moved, WARPS, [&](int index) { return coupling(s)[index * ENTRANTS + lane()]; },
                  [&](int index, float entry) { part = fma(changes[index], (double)entry, part); });
    parts[thread()] = part;
    __syncthreads();
#pragma unroll 4
    for (int other = 0; other < WARPS; ++other) lead -= parts[other * LANES + lane()];
    return lead;
}

// After a stall, or once the basis is full, SMO finishes the fit.
INLINE void close_round(Solver& s) {
    if (s.steps == s.run_start) ++s.steps;  // as for an SMO run
    s.count(s.tally->newton_steps, s.steps - s.run_start);
    s.newton_allowance -= s.steps - s.run_start;
    if (s.newton_allowance < 0 || s.basis_size == s.space.basis_capacity) {
        s.newton_allowance = -1;
        FOR_OWNED(member, s.basis_size) s.is_member[s.basis[member]] = false;
        s.basis_size = 0;
    }
    s.phase = LIST_MOVED;
}

// Lets the worst entrant in, and returns true with its step in STEP. Otherwise it closes the round or lacks a row.
INLINE bool admit_entrant(Solver& s) {
    if (!has_row(s, s.basis[0])) return false;
    const int entrant = s.entrants[lane()];
    const double own_lead = entrant_lead(s, entrant);
    const double violation = entrant < 0 || (s.entered >> lane() & 1) ? 0.0 : s.violation(entrant, own_lead);
    const int chosen = best_lane((float)violation);
    const bool wanted = __shfl_sync(ALL_LANES, (int)(violation > s.threshold), chosen);
    if (!wanted || s.basis_size == s.space.basis_capacity || s.steps >= s.job.max_iter) {
        close_round(s);
        return false;
    }

    const int row = s.entrants[chosen];
    if (!has_row(s, row)) return false;
    const double lead = __shfl_sync(ALL_LANES, own_lead, chosen);
    if (warp() == 0) {
        coupling(s)[s.n_moved * ENTRANTS + lane()] = entrant < 0 ? 0.0f : kernel_row(s, row)[s.place(entrant)];
        if (lane() == 0) s.moved[s.n_moved] = row;
    }
    ++s.n_moved;
    s.entered |= 1u << chosen;

    // The gradient is level on the old basis, so only the new column of Z takes part in the step.
    const double length = add_to_basis(s, row, false) * lead;
    FOR_OWNED(member, s.basis_size) {
        s.scratch(STEP)[member] = length * s.scratch(OUTPUT)[member];
    }
    return true;
}

// One step of a round: the first, or an entrant's.
INLINE void newton_round(Solver& s) {
    if (s.phase == OPEN_ROUND ? open_round(s) : admit_entrant(s)) descend(s);
}
