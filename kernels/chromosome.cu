// The twin of core/chromosome.py.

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
    Field C, gamma, epsilon;
    int n_fields;  // 3 with epsilon, else 2
    bool relative_gamma;
    Genes genes;

    __device__ int mask_start() const { return n_fields * parameter_bits; }
    __device__ int n_bits() const { return mask_start() + genes.count; }
    __device__ int n_words() const { return (n_bits() + 31) / 32; }

    __device__ unsigned mask_bits(int word) const {
        return bits_before(n_bits(), word) & ~bits_before(mask_start(), word);
    }

    // The value of the field at `position`, whose bits may lie in two words.
    __device__ double parameter(const unsigned* chromosome, int position, const Field& field) const {
        const int word = position * parameter_bits / 32, shift = position * parameter_bits % 32;
        const unsigned long long high = shift + parameter_bits > 32 ? chromosome[word + 1] : 0;
        const unsigned bits = unsigned((high << 32 | chromosome[word]) >> shift);
        return field.decode(bits & bits_before(parameter_bits, 0), parameter_bits);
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
