/* h5trav-rs: the block tracker.
 * Generated from src/capi by `make header`. */

#ifndef RS_H5TRAV_BLOCKS_H
#define RS_H5TRAV_BLOCKS_H

#include <stdint.h>

/**
 * The result of a call. Any result other than `H5TRAV_BLOCKS_OK` leaves the set unchanged.
 */
typedef enum h5trav_blocks_status_t {
  H5TRAV_BLOCKS_OK = 0,
  /**
   * A pointer argument is NULL.
   */
  H5TRAV_BLOCKS_NULL = -1,
  /**
   * `length` is 0.
   */
  H5TRAV_BLOCKS_ZERO_LENGTH = -2,
  /**
   * `offset + length` exceeds `UINT64_MAX`.
   */
  H5TRAV_BLOCKS_OVERFLOW = -3,
  /**
   * Every byte of the range to insert is already tracked.
   */
  H5TRAV_BLOCKS_DUPLICATE = -4,
  /**
   * Some bytes of the range to insert are already tracked.
   */
  H5TRAV_BLOCKS_OVERLAP = -5,
  /**
   * Some bytes of the range to remove are not tracked, or a search found no block.
   */
  H5TRAV_BLOCKS_NOT_TRACKED = -6,
  /**
   * An internal error in the library. Free the set.
   */
  H5TRAV_BLOCKS_INTERNAL = -7,
} h5trav_blocks_status_t;

/**
 * An in-memory set of byte ranges of a file. Adjacent ranges are merged into one block. A set must not
 * be used by several threads at the same time.
 */
typedef struct h5trav_blocks_t h5trav_blocks_t;

/**
 * A contiguous range of tracked bytes.
 */
typedef struct h5trav_block_t {
  uint64_t offset;
  uint64_t length;
} h5trav_block_t;

/**
 * Exact statistics of a set. Sizes are in bytes. All fields are 0 for an empty set.
 */
typedef struct h5trav_blocks_stats_t {
  uint64_t total_bytes;
  uint64_t block_count;
  uint64_t smallest_size;
  /**
   * The number of blocks of `smallest_size` bytes.
   */
  uint64_t smallest_count;
  uint64_t largest_size;
  /**
   * The number of blocks of `largest_size` bytes.
   */
  uint64_t largest_count;
} h5trav_blocks_stats_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Creates an empty set. Returns NULL if memory allocation fails. Free the set with
 * `h5trav_blocks_free`.
 */
struct h5trav_blocks_t *h5trav_blocks_create(void);

/**
 * Frees `blocks`. Does nothing if it is NULL.
 *
 * # Safety
 * `blocks` must be NULL or a set from `h5trav_blocks_create`, and must not be used afterwards.
 */
void h5trav_blocks_free(struct h5trav_blocks_t *blocks);

/**
 * Inserts the range of `length` bytes at `offset`, and merges it with any adjacent blocks.
 *
 * # Safety
 * `blocks` must be NULL or a valid set.
 */
enum h5trav_blocks_status_t h5trav_blocks_insert(struct h5trav_blocks_t *blocks,
                                                 uint64_t offset,
                                                 uint64_t length);

/**
 * Removes the range of `length` bytes at `offset`, which must lie within one block. Removing the
 * middle of a block splits it in two.
 *
 * # Safety
 * `blocks` must be NULL or a valid set.
 */
enum h5trav_blocks_status_t h5trav_blocks_remove(struct h5trav_blocks_t *blocks,
                                                 uint64_t offset,
                                                 uint64_t length);

/**
 * Stores in `*block` the block that contains the byte at `offset`. Returns `H5TRAV_BLOCKS_NOT_TRACKED`
 * if there is none.
 *
 * # Safety
 * `blocks` must be NULL or a valid set, and `block` must be NULL or writable.
 */
enum h5trav_blocks_status_t h5trav_blocks_find(const struct h5trav_blocks_t *blocks,
                                               uint64_t offset,
                                               struct h5trav_block_t *block);

/**
 * Stores in `*block` the block that contains the byte at `offset`, or else the first block after
 * `offset`. Returns `H5TRAV_BLOCKS_NOT_TRACKED` if there is none.
 *
 * To iterate in order, start at offset 0 and continue at `block->offset + block->length`.
 *
 * # Safety
 * `blocks` must be NULL or a valid set, and `block` must be NULL or writable.
 */
enum h5trav_blocks_status_t h5trav_blocks_next(const struct h5trav_blocks_t *blocks,
                                               uint64_t offset,
                                               struct h5trav_block_t *block);

/**
 * Stores the statistics of `blocks` in `*stats`.
 *
 * # Safety
 * `blocks` must be NULL or a valid set, and `stats` must be NULL or writable.
 */
enum h5trav_blocks_status_t h5trav_blocks_stats(const struct h5trav_blocks_t *blocks,
                                                struct h5trav_blocks_stats_t *stats);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RS_H5TRAV_BLOCKS_H */
