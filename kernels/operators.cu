// The twin of core/operators.py. A warp owns one new chromosome, and its lane l the words l, l + 32 and so on.
// Lanes share only sums, so nothing here needs a barrier.

// One word of a chromosome in which each of the first `n_bits` is set if its draw is below its limit.
template <class Limit>
__device__ inline unsigned random_word(int n_bits, const Key& key, Stream stream, int row, int word, Limit limit_of) {
    unsigned bits = 0;
    for (int bit = 0; bit < 32 && 32 * word + bit < n_bits; bit += 4) {
        const uint4 draws = key.draws(stream, row, 8 * word + bit / 4);
        bits |= unsigned((draws.x < limit_of(bit)) | (draws.y < limit_of(bit + 1)) << 1 |
                         (draws.z < limit_of(bit + 2)) << 2 | (draws.w < limit_of(bit + 3)) << 3) << bit;
    }
    return bits & bits_before(n_bits, word);
}

// The lane that owns the gene's word does it.
__device__ inline void switch_on(unsigned* chromosome, int gene, const Layout& layout) {
    const int bit = layout.mask_start() + gene;
    if (bit / 32 % WARP_LANES == warp_lane()) chromosome[bit / 32] |= 1u << bit % 32;
}

// The summed sizes of the chromosome's optional genes that pass a test.
template <class Test>
__device__ inline int optional_size(const unsigned* chromosome, const Layout& layout, Test passes) {
    int size = 0;
    for (int word = warp_lane(); word < layout.n_words(); word += WARP_LANES) {
        layout.for_genes(chromosome[word] & ~layout.genes.required[word], word, [&](int gene, int) {
            if (passes(gene)) size += layout.genes.sizes[gene];
        });
    }
    return over_warp(size, Add());
}

// NumPy sorts the genes into a line. Here the last place in it that fits is found bit by bit, which needs no memory.
__device__ inline void trim(unsigned* chromosome, int row, const Layout& layout, const Key& key) {
    const int room = layout.genes.max_size - layout.genes.required_size, gene_bits = 32 - __clz(layout.genes.count);
    const auto place = [&](int gene) {
        return (unsigned long long)key.draw(Stream::REPAIR, row, gene) << gene_bits | unsigned(gene);
    };
    unsigned long long end = 0;
    for (int bit = 31 + gene_bits, kept = 0; bit >= 0 && kept < room; --bit) {
        const unsigned long long further = end | 1ull << bit;
        const int size = optional_size(chromosome, layout, [&](int gene) { return place(gene) < further; });
        if (size <= room) {
            end = further;
            kept = size;
        }
    }
    for (int word = warp_lane(); word < layout.n_words(); word += WARP_LANES) {
        unsigned bits = chromosome[word];
        layout.for_genes(bits & ~layout.genes.required[word], word, [&](int gene, int bit) {
            if (place(gene) >= end) bits ^= 1u << bit;
        });
        chromosome[word] = bits;
    }
}

__device__ inline void repair(unsigned* chromosome, int row, const Layout& layout, const Key& key) {
    const Genes& genes = layout.genes;
    for (int word = warp_lane(); word < layout.n_words(); word += WARP_LANES) chromosome[word] |= genes.required[word];
    const int size = genes.required_size + optional_size(chromosome, layout, [](int) { return true; });
    if (size == 0) {
        switch_on(chromosome, below(key.draw(Stream::REPAIR, row, 0), genes.count), layout);
    } else if (size > genes.max_size) {
        trim(chromosome, row, layout, key);
    }
}

// The child takes after `own`, except in the bits that its pair swaps.
__device__ inline void cross(unsigned* child, const unsigned* own, const unsigned* other, int pair,
                             const Layout& layout, const Breeding& breeding, const Key& key) {
    const uint4 draws = key.draws(Stream::CROSS, pair, 0);
    const int cut = below(draws.y, layout.n_bits() - 1);
    for (int word = warp_lane(); word < layout.n_words(); word += WARP_LANES) {
        const unsigned differences = draws.x < breeding.crossover_limit ? own[word] ^ other[word] : 0;
        const unsigned swapped = !differences                 ? 0
                                 : breeding.uniform_crossover ? key.draw(Stream::CROSS, pair, 1 + word)
                                                              : ~bits_before(cut + 1, word);
        child[word] = own[word] ^ (swapped & differences);
    }
}

__device__ inline void mutate(unsigned* child, int row, const Layout& layout, const Breeding& breeding,
                              const Key& key) {
    unsigned long long drop = breeding.mask_mutation_limit, add = 0;
    if (breeding.scaled_mutation) {
        const int n_genes = layout.genes.count;
        int n_on = 0;
        for (int word = warp_lane(); word < layout.n_words(); word += WARP_LANES) {
            n_on += __popc(child[word] & layout.mask_bits(word));
        }
        n_on = over_warp(n_on, Add());
        drop = (1u << 31) / unsigned(max(n_on, SCALED_MUTATION_FLOOR));
        add = (1ull << 31) / ADDING_TRIES * n_genes / max(n_genes - n_on, SCALED_MUTATION_FLOOR);
    }
    int added[ADDING_TRIES];  // bits, or -1
#pragma unroll
    for (int attempt = 0; attempt < ADDING_TRIES; ++attempt) {
        const int bit = layout.mask_start() + below(key.draw(Stream::ADD, row, 2 * attempt), layout.genes.count);
        added[attempt] = key.draw(Stream::ADD, row, 2 * attempt + 1) < add ? bit : -1;
    }
    for (int word = warp_lane(); word < layout.n_words(); word += WARP_LANES) {
        const unsigned bits = child[word], of_mask = layout.mask_bits(word);
        const unsigned undrawn = breeding.scaled_mutation ? of_mask & ~bits : 0;
        const auto limit_of = [&](int bit) { return of_mask >> bit & 1 ? drop : breeding.parameter_mutation_limit; };
        const unsigned drawn = ~undrawn ? random_word(layout.n_bits(), key, Stream::MUTATE, row, word, limit_of) : 0;
        unsigned picked = 0;
#pragma unroll
        for (const int bit : added) picked |= bit >> 5 == word ? 1u << (bit & 31) : 0;
        child[word] = bits ^ ((drawn & ~undrawn) | (picked & undrawn));
    }
}

// Switches a few genes on, by Floyd's method. Lane t remembers the gene of turn t.
__device__ inline void scatter(unsigned* chromosome, int row, const Layout& layout, const Key& key) {
    const int n_genes = layout.genes.count;
    const int size = min(row % 2 ? ODD_SCATTERED_SIZE : EVEN_SCATTERED_SIZE, max(1, n_genes / 2));
    for (int turn = 0, own = -1; turn < size; ++turn) {
        const int last = n_genes - size + turn, drawn = below(key.draw(Stream::SCATTER, row, turn), last + 1);
        const int gene = __ballot_sync(WHOLE_WARP, own == drawn) ? last : drawn;
        if (warp_lane() == turn) own = gene;
        switch_on(chromosome, gene, layout);
    }
}

__device__ inline void initialise(unsigned* chromosome, const Address& at, const Layout& layout, const Key& key) {
    const long long kind = at.island * at.search.n_kinds + at.row % at.search.n_kinds;
    const unsigned long long* limits = at.search.initial_limits + kind * layout.genes.count;
    const bool guided = at.row < at.search.breeding.n_guided;
    const int n_drawn = guided ? layout.n_bits() : layout.mask_start();
    for (int word = warp_lane(); word < layout.n_words(); word += WARP_LANES) {
        const unsigned of_mask = layout.mask_bits(word);
        chromosome[word] = random_word(n_drawn, key, Stream::INITIALISE, at.row, word, [&](int bit) {
            return of_mask >> bit & 1 ? limits[32 * word + bit - layout.mask_start()] : 1ull << 31;
        });
    }
    if (!guided) scatter(chromosome, at.row, layout, key);
}

// If the parent in the warp's row is among the fittest, it becomes the child in the row of its rank.
__device__ inline void keep_elite(const Address& at, const double* fitness) {
    const Search& search = at.search;
    for (int row = at.row; row < search.parents.size; row += search.children.size) {
        const int rank = rank_of(row, fitness, search.parents.size, search.breeding.n_elites);
        if (rank >= search.breeding.n_elites) continue;
        const unsigned* elite = search.chromosome(search.parents, at.island, row);
        unsigned* child = search.chromosome(search.children, at.island, rank);
        for (int word = warp_lane(); word < search.layout.n_words(); word += WARP_LANES) child[word] = elite[word];
    }
}

// The next generation of every island of every search.
extern "C" __global__ void breed(const Search* searches, int n_searches) {
    const Address at(grid_thread() / WARP_LANES, searches, n_searches);
    if (at.is_spare()) return;
    const Search& search = at.search;
    const Layout layout = search.layout;  // copies, which no store can change
    const Breeding breeding = search.breeding;
    const Key key = search.key(at.island);
    unsigned* child = search.chromosome(search.children, at.island, at.row);
    if (search.number == 0) {
        initialise(child, at, layout, key);
    } else {
        const int size = search.parents.size;
        const double* fitness = search.parents.fitness + at.island * size;
        keep_elite(at, fitness);
        if (at.row < breeding.n_elites) return;
        // Even lanes choose this child's first parent and odd lanes its second.
        const int parent = at.row ^ (warp_lane() & 1);
        const int chosen = breeding.tournament ? tournament(fitness, size, parent, key)
                                               : roulette(search.scratch.wheels + at.island * size, size, parent, key);
        const unsigned* own = search.chromosome(search.parents, at.island, __shfl_sync(WHOLE_WARP, chosen, 0));
        const unsigned* other = search.chromosome(search.parents, at.island, __shfl_sync(WHOLE_WARP, chosen, 1));
        cross(child, own, other, at.row / 2, layout, breeding, key);
        mutate(child, at.row, layout, breeding, key);
    }
    repair(child, at.row, layout, key);
}
