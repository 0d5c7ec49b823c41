// Totals that are the results as they stand.

INLINE void conclude(WITH_ARGS, Held *held, local Extra *extra, Corner corner, int split) {}
INLINE RESULT result_of(local const Extra *extra, int row, int column, float total) { return total; }
