// Every load and store of a kernel comes here first: g++ instruments it for ThreadSanitizer, whose hooks we supply.
// It must fall inside an array that the launch was given, a shared variable, a stack or the library's constants.
#pragma once

extern "C" char __ehdr_start, _end;  // the bounds of this library, from the linker

constexpr size_t GUARD_BYTES = 1 << 16, MAX_DYNAMIC_BYTES = 256 << 10, MAX_REGIONS = 1 << 16, N_SITES = 4096;

enum Space { PRIVATE, GLOBAL, SHARED };

struct Region {
    uintptr_t start;
    size_t bytes;
    Space space;
    bool writable, watched;
    int64_t moved[2];  // bytes loaded, stored

    bool holds(uintptr_t address, size_t count) const {
        return address - start < bytes && count <= start + bytes - address;
    }
};

static Region regions[MAX_REGIONS], nowhere;
static size_t n_regions;
static Region* region_at_site[2][N_SITES];  // an instruction mostly goes where it went last
static Region variables[MAX_REGIONS];       // static shared ones; each joins `regions` when a launch first uses it
static size_t n_variables;
static int64_t static_bytes;

static uint32_t offset_of(const void* code) { return static_cast<const char*>(code) - &__ehdr_start; }

static void poison(const Region& region) {
    auto* bytes = reinterpret_cast<char*>(region.start);
    size_t whole = region.bytes / 8 * 8;
    for (size_t i = 0; i < whole; i += 8) memcpy(bytes + i, &POISON, 8);
    memcpy(bytes + whole, &POISON, region.bytes - whole);
}

static Region* add_region(uintptr_t start, size_t bytes, Space space, bool writable) {
    regions[n_regions] = {start, bytes, space, writable, launch->find_races && writable && space != PRIVATE, {}};
    return &regions[n_regions++];
}

// No better aligned than was asked for, so that a wider access shows.
void* emu::new_shared(Size bytes, Size alignment) {
    char* buffer = static_cast<char*>(aligned_alloc(1024, (bytes / GUARD_BYTES + 3) * GUARD_BYTES));
    char* start = buffer + GUARD_BYTES + alignment;
    variables[n_variables++] = {uintptr_t(start), bytes, SHARED, true, true, {}};
    return start;
}

void* emu::dynamic_shared() {
    static char* buffer = static_cast<char*>(aligned_alloc(1024, MAX_DYNAMIC_BYTES + 2 * GUARD_BYTES));
    return buffer + GUARD_BYTES + 16;
}

static void prepare_memory() {
    n_regions = static_bytes = 0;
    for (auto& sites : region_at_site)
        for (Region*& region : sites) region = &nowhere;
    add_region(uintptr_t(stacks), MAX_THREADS * STACK_BYTES, PRIVATE, true);
    add_region(uintptr_t(emu::dynamic_shared()), launch->dynamic_bytes, SHARED, true);
    for (bool writable : {true, false})
        for (Array* array = launch->arrays; array < launch->arrays + launch->n_arrays; ++array)
            if (array->writable == writable) add_region(array->start, array->bytes, GLOBAL, writable);
    add_region(uintptr_t(&__ehdr_start), &_end - &__ehdr_start, PRIVATE, true);
}

static void poison_shared_memory() {
    for (size_t i = 0; i < n_regions; ++i)
        if (regions[i].space == SHARED) poison(regions[i]);
}

static void report_traffic() {
    for (Region* region = regions; region < regions + n_regions; ++region)
        for (int store : {0, 1})
            if (region->space != PRIVATE)
                (region->space == GLOBAL ? launch->global_bytes : launch->shared_bytes)[store] += region->moved[store];
}

[[noreturn]] static void fail_out_of_bounds(uintptr_t address, size_t bytes, bool store) {
    auto gap = [&](const Region& region) {
        return labs(long(address - region.start - region.bytes / 2)) - long(region.bytes / 2);
    };
    const Region* nearest = regions + 1;
    for (const Region* region = nearest; region < regions + n_regions; ++region)
        if (region->space != PRIVATE && gap(*region) < gap(*nearest)) nearest = region;
    for (const Region* variable = variables; variable < variables + n_variables; ++variable)
        if (gap(*variable) < gap(*nearest)) nearest = variable;
    emu::fail("out of bounds: %s of %zu bytes at byte %ld of the nearest array, a %s one of %zu bytes",
              store ? "store" : "load", bytes, long(address - nearest->start),
              nearest->space == SHARED ? "shared" : nearest->writable ? "global" : "constant global", nearest->bytes);
}

__attribute__((noinline)) static Region* find_region(uintptr_t address, size_t bytes, bool store, const void* code) {
    for (Region* region = regions; region < regions + n_regions; ++region)
        if (region->holds(address, bytes) && (region->writable || !store)) return region;
    launch->culprits[0] = offset_of(code);
    for (Region* variable = variables; variable < variables + n_variables; ++variable) {
        if (!variable->holds(address, bytes)) continue;
        static_bytes += variable->bytes;
        if (static_bytes > 48 << 10 || static_bytes + launch->dynamic_bytes > launch->shared_limit)
            emu::fail("%ld static and %ld dynamic bytes of shared memory are past the limit", static_bytes,
                      launch->dynamic_bytes);
        launch->culprits[0] = 0;
        poison(*variable);
        return add_region(variable->start, variable->bytes, SHARED, true);
    }
    fail_out_of_bounds(address, bytes, store);
}

template <Access access>
__attribute__((always_inline)) static inline void check(const void* pointer, size_t bytes, const void* code) {
    if (!launch) return;
    constexpr bool store = access != LOAD;
    auto address = uintptr_t(pointer);
    Region*& region = region_at_site[store][uintptr_t(code) / 4 % N_SITES];
    if (!region->holds(address, bytes)) region = find_region(address, bytes, store, code);
    region->moved[store] += bytes;
    if (region->watched)
        for (size_t i = 0; i < bytes; i += 4) note_touch<access>(address + i, offset_of(code));
}

void emu::check_atomic(const void* address, Size bytes) { check<ATOMIC>(address, bytes, __builtin_return_address(0)); }

#define HOOKS(name, bytes, ...)                                                                                     \
    void __tsan_read##name(void* at __VA_ARGS__) { check<LOAD>(at, bytes, __builtin_return_address(0)); }           \
    void __tsan_write##name(void* at __VA_ARGS__) { check<STORE>(at, bytes, __builtin_return_address(0)); }

// The start of what UndefinedBehaviorSanitizer hands its hooks.
struct Place {
    const char* file;
    unsigned line;
};

extern "C" {
HOOKS(1, 1) HOOKS(2, 2) HOOKS(4, 4) HOOKS(8, 8) HOOKS(16, 16) HOOKS(_range, bytes, , size_t bytes)
void __tsan_init() {}
void __ubsan_handle_out_of_bounds_abort(Place* at, long index) {
    emu::fail("out of bounds: index %d at %s:%u", int(index), at->file, at->line);
}
void __ubsan_handle_type_mismatch_v1_abort(Place* at) { emu::fail("misaligned address at %s:%u", at->file, at->line); }
void __ubsan_handle_divrem_overflow_abort(Place* at) {
    emu::fail("integer division by zero at %s:%u", at->file, at->line);
}
}
