// Tiles in local memory, and what a unit defines over them.
//
// A wave of LANES work-items adds ROWS rows times 16 columns to a block of sums. Each has two vectors of terms: 16
// halves, which are bfloat16 under BFLOAT, or 32 signed bytes under BYTES. Of the sums, a lane holds SPAN columns in
// each of OWN rows.
//
//   WARP, LANE                                 the wave's number, and the work-item's within it
//   SUM(r, c), ROW_OF(r), COLUMN_OF(c)         where a lane keeps a sum, and where that is in the block
//   Rows load_rows(tile, vector)               the tile's first rows, from that vector of each
//   Columns load_columns(tile, vector)         the same as columns
//   multiply(sums, rows, columns)
//
// Attention also needs these:
//
//   Columns load_turned(tile, vector)          columns from a tile that has a row for each term
//   Rows as_rows(sums)                         a block whose columns become terms
//   row_max(x), row_sum(x)                     over the lanes that share a row
//
// portable.cl has the rest, which a unit may define for itself instead.

#if BYTES
typedef int Sum;
#else
typedef float Sum;
#endif

typedef struct {
  local uint4 *start;
  int rows, vectors;
} Tile;

// Rows are swizzled or padded so that eight neighbours lie in different banks. Blocked tiles keep each block together.
#define TILE_LENGTH(rows, vectors) ((rows) * (BLOCKED || (vectors) == 4 ? (vectors) : (vectors) + 1))

INLINE local uint4 *place(Tile t, uint row, uint vector) {
  if (BLOCKED) return t.start + (vector / 2 * t.rows + row) * 2 + vector % 2;
  return t.start + TILE_LENGTH(row, t.vectors) + (t.vectors == 4 ? vector ^ row / 2 % 4 : vector);
}

INLINE Tile tile_of(local uint4 *start, int rows, int vectors) {
  Tile t = {start, rows, vectors};
  return t;
}

// first is a multiple of 8.
INLINE Tile from_row(Tile t, int first) {
  t.start += BLOCKED ? 2 * first : TILE_LENGTH(first, t.vectors);
  return t;
}

// A work-group shares out the pieces of some rows, so many across each. i counts a work-item's own.
#define OWN_PIECES(rows, across) CEIL_DIV((rows) * (across), LOCAL)
#define EACH_PIECE(rows, across)                                                                              \
  EACH(i, OWN_PIECES(rows, across))                                                                           \
  for (int at = i * LOCAL + ITEM, row = (uint)at / (across), piece = (uint)at % (across), once = 1; \
       once && ((rows) * (across) % LOCAL == 0 || row < (rows)); once = 0)
