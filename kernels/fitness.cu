// The twin of core/fitness.py. Each product is an intrinsic, which the compiler never fuses with another.

enum Measure { ACCURACY, SENSITIVITY_SPECIFICITY, BALANCED_ACCURACY, MATTHEWS, PRECISION, RECALL, F1 };
enum Average { POSITIVE, MACRO, WEIGHTED };
enum ErrorMeasure { R2, NEG_MEAN_SQUARED_ERROR, NEG_ROOT_MEAN_SQUARED_ERROR, NEG_MEAN_ABSOLUTE_ERROR, CONCORDANCE };

__device__ inline double ratio(double above, double below) { return below > 0 ? __ddiv_rn(above, below) : 0.0; }
__device__ inline void add_product(double& sum, double a, double b) { sum = __dadd_rn(sum, __dmul_rn(a, b)); }

struct ClassCounts {
    double hits, actual, predicted;
};

// One candidate's counts or summed weights, of shape (n_splits, true class, predicted class).
struct Confusion {
    const int* counts;
    const double* weights;  // in place of `counts`, unless null
    long long origin;
    int n_splits, n_classes;

    __device__ double at(long long split, int truth, int predicted) const {
        const long long cell = origin + (split * n_classes + truth) * n_classes + predicted;
        return weights ? weights[cell] : counts[cell];
    }

    __device__ ClassCounts pooled(int label) const {
        ClassCounts sum = {0, 0, 0};
        for (long long split = 0; split < n_splits; ++split) {
            sum.hits += at(split, label, label);
            for (int other = 0; other < n_classes; ++other) {
                sum.actual += at(split, label, other);
                sum.predicted += at(split, other, label);
            }
        }
        return sum;
    }
};

__device__ inline double per_class(int measure, const ClassCounts& counts) {
    if (measure == PRECISION) return ratio(counts.hits, counts.predicted);
    if (measure == F1) return ratio(2 * counts.hits, counts.actual + counts.predicted);
    return ratio(counts.hits, counts.actual);
}

__device__ inline double score_of(const Confusion& confusion, const Objective& metric) {
    if (metric.measure == SENSITIVITY_SPECIFICITY) {
        return __dmul_rn(per_class(RECALL, confusion.pooled(0)), per_class(RECALL, confusion.pooled(1)));
    }
    if (metric.measure >= PRECISION && metric.average == POSITIVE) {
        return per_class(metric.measure, confusion.pooled(metric.positive));
    }
    double hits = 0, total = 0;
    int n_actual = 0, n_seen = 0;
    double plain = 0, weighted = 0, actual_squares = 0, predicted_squares = 0, products = 0;
    for (int label = 0; label < confusion.n_classes; ++label) {
        const ClassCounts counts = confusion.pooled(label);
        const double value = per_class(metric.measure, counts);
        hits += counts.hits;
        total += counts.actual;
        n_actual += counts.actual > 0;
        n_seen += counts.actual + counts.predicted > 0;
        plain = __dadd_rn(plain, value);
        add_product(weighted, value, counts.actual);
        add_product(actual_squares, counts.actual, counts.actual);
        add_product(predicted_squares, counts.predicted, counts.predicted);
        add_product(products, counts.actual, counts.predicted);
    }
    if (metric.measure == ACCURACY) return ratio(hits, total);
    if (metric.measure == BALANCED_ACCURACY) return ratio(plain, n_actual);
    if (metric.measure == MATTHEWS) {
        const double square = __dmul_rn(total, total);
        const double spread = __dmul_rn(__dsub_rn(square, predicted_squares), __dsub_rn(square, actual_squares));
        return ratio(__dsub_rn(__dmul_rn(hits, total), products), __dsqrt_rn(spread));
    }
    return metric.average == MACRO ? ratio(plain, n_seen) : ratio(weighted, total);
}

// `errors` has the shape (n_splits, 2).
__device__ inline double score_of(const double* errors, int n_splits, double total_weight, double spread, int measure) {
    const auto pooled = [&](int kind) {
        double sum = 0;
        for (int split = 0; split < n_splits; ++split) sum = __dadd_rn(sum, errors[2 * split + kind]);
        return fmin(sum, WORST_ERROR);
    };
    const double sum = pooled(measure == NEG_MEAN_ABSOLUTE_ERROR);
    if (measure == CONCORDANCE) return ratio(sum, pooled(1));
    if (measure == R2) return ratio(__dsub_rn(spread, sum), spread);
    const double mean = ratio(sum, total_weight);
    return measure == NEG_ROOT_MEAN_SQUARED_ERROR ? -__dsqrt_rn(mean) : -mean;
}

__device__ inline double fitness_of(double score, double cost, const Objective& objective) {
    const double reward = __dmul_rn(objective.accuracy_weight, score);
    if (objective.reciprocal) return __dadd_rn(reward, __ddiv_rn(objective.feature_weight, cost));
    return __dsub_rn(reward, __dmul_rn(objective.feature_weight, __ddiv_rn(cost, objective.cost_scale)));
}

// A run of one island's chromosomes that the solver has been through.
struct Solved {
    Results results;
    const double* given_scores;  // (count,), where the metric runs on the host, else null
    int search, first_index;     // `first_index` counts within the search
    int first_candidate, count, n_splits, n_classes;
    double total_weight, spread;  // of the slots: see `target_spread` in core/problem.py
};

// Gives each fitted chromosome its score and fitness. A thread owns one.
extern "C" __global__ void assess(const Search* searches, const Solved* runs, int n_runs) {
    const Solved& run = owner_of(grid_thread(), runs, n_runs, &Solved::first_candidate);
    const long long candidate = grid_thread() - run.first_candidate;
    const Search& search = searches[run.search];
    const int index = run.first_index + int(candidate);
    if (candidate >= run.count || search.scratch.is_repeat[index]) return;

    const Results& results = run.results;
    double score;
    if (run.given_scores) {
        score = run.given_scores[candidate];
    } else if (results.errors) {
        const double* errors = results.errors + 2 * candidate * run.n_splits;
        score = score_of(errors, run.n_splits, run.total_weight, run.spread, search.objective.measure);
    } else {
        const int n_tables = results.weighted_confusion ? 1 : run.n_splits;
        const long long origin = candidate * n_tables * run.n_classes * run.n_classes;
        const Confusion confusion = {results.confusion, results.weighted_confusion, origin, n_tables, run.n_classes};
        score = score_of(confusion, search.objective);
    }
    const unsigned* chromosome = search.chromosome(search.children, 0, index);
    const double cost = sum_selected(search.layout.genes.prices, chromosome, search.layout);
    search.children.fitness[index] = fitness_of(score, cost, search.objective);
    search.children.score[index] = score;
    search.children.unconverged[index] = results.unconverged[candidate];
}
