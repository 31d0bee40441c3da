// The twin of core/chromosome.py. A population has the shape (chromosomes, n_words).

struct Field {
    double low, high;
    bool exponential;

    // CUDA's exp2 and NumPy's may differ in the last bit. All else here gives NumPy's bits.
    __device__ double decode(unsigned number, int n_bits) const {
        const double scaled = __dmul_rn(__dsub_rn(high, low), double(number));
        const double value = __dadd_rn(low, __ddiv_rn(scaled, double((1ull << n_bits) - 1)));
        return exponential ? exp2(value) : value;
    }
};

struct Genes {
    int count;
    const double* prices;      // (count,)
    const int* sizes;          // (count,)
    const unsigned* required;  // (n_words,): a chromosome with only the required genes on
    const double* variances;   // (count,)
    int max_size, required_size;
};

// The bits of a word that come before the chromosome's bit `end`.
__device__ inline unsigned bits_before(int end, int word) {
    const int count = end - 32 * word;
    return count <= 0 ? 0u : count >= 32 ? ~0u : (1u << count) - 1;
}

struct Layout {
    int parameter_bits;
    Field C, gamma;
    bool relative_gamma;
    Genes genes;
    Field epsilon;
    int n_fields;  // 3 with epsilon, else 2

    __device__ int mask_start() const { return n_fields * parameter_bits; }
    __device__ int n_bits() const { return mask_start() + genes.count; }
    __device__ int n_words() const { return (n_bits() + 31) / 32; }

    __device__ unsigned mask_bits(int word) const {
        return bits_before(n_bits(), word) & ~bits_before(mask_start(), word);
    }

    template <class Word>
    __device__ Word* chromosome(Word* population, long long position) const {
        return population + position * n_words();
    }

    // Calls `visit(gene, bit of the word)`, in order, for each gene that is on in `bits`.
    template <class Visit>
    __device__ void for_genes(unsigned bits, int word, Visit visit) const {
        for (bits &= mask_bits(word); bits; bits &= bits - 1) {
            const int bit = __ffs(bits) - 1;
            visit(32 * word + bit - mask_start(), bit);
        }
    }
};

__device__ inline double sum_selected(const double* values, const unsigned* chromosome, const Layout& layout) {
    double sum = 0;
    for (int word = 0; word < layout.n_words(); ++word) {
        layout.for_genes(chromosome[word], word, [&](int gene, int) { sum = __dadd_rn(sum, values[gene]); });
    }
    return sum;
}

struct Candidates {
    double *C, *gamma;  // (count,)
    bool* masks;        // (count, genes)
    double* epsilon;    // (count,)
};

// The bits of the field at `place`, which may lie in two words.
__device__ inline unsigned field_number(const unsigned* chromosome, int place, int length) {
    const int word = place * length / 32, shift = place * length % 32;
    const unsigned long long high = shift + length > 32 ? chromosome[word + 1] : 0;
    return unsigned((high << 32 | chromosome[word]) >> shift) & bits_before(length, 0);
}

// Decodes the chromosomes at `positions`, of shape (count,). A warp owns one.
extern "C" __global__ void decode(const unsigned* population, const int* positions, int count, Layout layout,
                                  Candidates candidates) {
    const long long candidate = grid_thread() / WARP_LANES;
    if (candidate >= count) return;
    const unsigned* chromosome = layout.chromosome(population, positions[candidate]);
    for (int gene = warp_lane(); gene < layout.genes.count; gene += WARP_LANES) {
        const int bit = layout.mask_start() + gene;
        candidates.masks[candidate * layout.genes.count + gene] = chromosome[bit / 32] >> bit % 32 & 1;
    }
    if (warp_lane() != 0) return;

    const int length = layout.parameter_bits;
    double gamma = layout.gamma.decode(field_number(chromosome, 1, length), length);
    if (layout.relative_gamma) gamma = __ddiv_rn(gamma, sum_selected(layout.genes.variances, chromosome, layout));
    candidates.C[candidate] = layout.C.decode(field_number(chromosome, 0, length), length);
    candidates.gamma[candidate] = gamma;
    candidates.epsilon[candidate] =
        layout.n_fields > 2 ? layout.epsilon.decode(field_number(chromosome, 2, length), length) : 0.0;
}
