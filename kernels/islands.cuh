// One search's request for a generation. gasvm_gpu/engines/cuda/islands.py fills these structs.
// A launch takes a table of these, and numbers the islands, and the chromosomes, through all of its searches.

// A limit is `threshold` of a probability.
struct Breeding {
    int n_elites, n_guided;
    bool tournament, uniform_crossover;
    unsigned long long crossover_limit, parameter_mutation_limit;
    bool scaled_mutation;
    unsigned long long mask_mutation_limit;
};

// The twin of `Objective` in core/fitness.py.
struct Objective {
    double accuracy_weight, feature_weight;
    bool reciprocal;
    double cost_scale;
    int measure, average, positive;  // of a `CountMetric`, or the measure of an `ErrorMetric`
};

// Every array has the shape (islands, size), and `words` a last axis of n_words.
struct Generation {
    unsigned* words;
    double *fitness, *score;
    bool* unconverged;
    int size;
};

// Working memory, all zeros at first. The last five have the shape (islands, size).
struct Scratch {
    unsigned long long* wheels;  // (islands, the parents' size), for the roulette
    int* slots;                  // (islands, n_slots): see repeats.cu
    int* slot_of;
    bool* is_repeat;
    double *C, *gamma, *epsilon;
    int n_slots;
};

struct Search {
    Layout layout;
    Breeding breeding;
    Objective objective;
    const unsigned long long* seeds;           // (islands,)
    const unsigned long long* initial_limits;  // (islands, n_kinds, genes) in generation 0: the kinds take turns
    const bool* keeps_scores;                  // (islands,): the parents were scored on the same task
    Generation parents, children;
    Scratch scratch;
    unsigned char* summary;  // a `Summary`, and the best chromosome's words
    int number, n_kinds, n_islands, first_island, first_chromosome;

    __device__ Key key(int island) const { return {seeds[island], unsigned(number)}; }

    __device__ unsigned* chromosome(const Generation& generation, int island, int row) const {
        return generation.words + ((long long)island * generation.size + row) * layout.n_words();
    }
};

// Which chromosome of the launch a thread or a warp owns.
struct Address {
    const Search& search;
    int index, island, row;  // `index` counts within the search. The island of a spare thread is past the last

    __device__ Address(long long chromosome, const Search* searches, int n_searches)
        : search(owner_of(chromosome, searches, n_searches, &Search::first_chromosome)),
          index(int(chromosome - search.first_chromosome)),
          island(index / search.children.size),
          row(index % search.children.size) {}

    __device__ bool is_spare() const { return island >= search.n_islands; }
};
