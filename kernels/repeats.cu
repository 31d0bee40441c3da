// Finding the chromosomes that need a fit: on each island the first of each set of equal ones, unless it is a copy of
// a parent that keeps its score.
//
// Each island has a hash table of entries, which number its parents and then its children. A slot holds 0, or 1 + the
// first entry of a set. Which slot a set gets depends on the order of arrival, but what the slot ends with does not.

__device__ inline unsigned hash_of(const unsigned* words, int n_words) {
    constexpr unsigned long long GOLDEN = 0x9E3779B97F4A7C15ull;
    unsigned long long hash = 0;
    for (int word = 0; word < n_words; ++word) {
        hash = (hash ^ words[word]) * GOLDEN;
        hash ^= hash >> 32;
    }
    return hash * GOLDEN >> 32;
}

__device__ inline const unsigned* entry_words(const Search& search, int island, int entry) {
    const int row = entry - search.parents.size;
    return row < 0 ? search.chromosome(search.parents, island, entry) : search.chromosome(search.children, island, row);
}

__device__ inline bool same_words(const unsigned* first, const unsigned* second, int n_words) {
    for (int word = 0; word < n_words; ++word) {
        if (first[word] != second[word]) return false;
    }
    return true;
}

// Returns the entry's slot. Whenever two equal entries meet, the later is marked, so all but the first of a set are.
__device__ inline int enter(const Search& search, int island, int entry) {
    const Scratch& scratch = search.scratch;
    const int n_words = search.layout.n_words();
    const unsigned* words = entry_words(search, island, entry);
    int* slots = scratch.slots + (long long)island * scratch.n_slots;
    int slot = hash_of(words, n_words) % unsigned(scratch.n_slots);
    while (const int holder = atomicCAS(&slots[slot], 0, entry + 1)) {
        if (same_words(entry_words(search, island, holder - 1), words, n_words)) {
            const int later_row = max(atomicMin(&slots[slot], entry + 1) - 1, entry) - search.parents.size;
            if (later_row >= 0) scratch.is_repeat[island * search.children.size + later_row] = true;
            break;
        }
        slot = (slot + 1) % scratch.n_slots;
    }
    return slot;
}

// Marks the repeats, and decodes each chromosome's parameters. A thread owns one, and the parent in the same row.
extern "C" __global__ void decode(const Search* searches, int n_searches) {
    const Address at(grid_thread(), searches, n_searches);
    if (at.is_spare()) return;
    const Search& search = at.search;
    if (search.keeps_scores[at.island]) {
        for (int row = at.row; row < search.parents.size; row += search.children.size) enter(search, at.island, row);
    }
    search.scratch.slot_of[at.index] = enter(search, at.island, search.parents.size + at.row);

    const Layout& layout = search.layout;
    const unsigned* chromosome = search.chromosome(search.children, at.island, at.row);
    const double variance = layout.relative_gamma ? sum_selected(layout.genes.variances, chromosome, layout) : 1.0;
    search.scratch.C[at.index] = layout.parameter(chromosome, 0, layout.C);
    search.scratch.gamma[at.index] = __ddiv_rn(layout.parameter(chromosome, 1, layout.gamma), variance);
    if (layout.n_fields > 2) search.scratch.epsilon[at.index] = layout.parameter(chromosome, 2, layout.epsilon);
}
