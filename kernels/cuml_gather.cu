// The input of a fit by cuML. REAL, float or double, is the type that the fit works in.

// Some rows and columns of the table, column after column, which is the one layout that cuML takes without a copy.
// A thread owns one chosen row, so that a warp's writes are adjacent.
//
//   matrix    (all rows, width)
//   rows      (n_rows,)
//   columns   (n_columns,)
//   gathered  (n_columns, n_rows)
extern "C" __global__ void gather(const float* matrix, int width, const int* rows, int n_rows, const int* columns,
                                  int n_columns, REAL* gathered) {
    const long long row = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n_rows) return;
    const float* source = matrix + (long long)rows[row] * width;
    for (long long column = 0; column < n_columns; ++column) gathered[column * n_rows + row] = source[columns[column]];
}
