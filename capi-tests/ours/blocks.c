/* Tests the block tracker, h5trav_blocks_t. */
#include "../check.h"

static h5trav_blocks_t *blocks;

static void check_blocks(const char *expected_listing, h5trav_blocks_stats_t expected_stats)
{
    char listing[200] = "";
    h5trav_block_t block = {0, 0};
    h5trav_blocks_stats_t stats;
    while (h5trav_blocks_next(blocks, block.offset + block.length, &block) == H5TRAV_BLOCKS_OK)
        sprintf(listing + strlen(listing), "%d+%d ", (int)block.offset, (int)block.length);
    CHECK_OK(h5trav_blocks_stats(blocks, &stats));
    CHECK(STRINGS_EQUAL(listing, expected_listing) && memcmp(&stats, &expected_stats, sizeof stats) == 0);
}

static void check_invalid_arguments(void)
{
    CHECK(h5trav_blocks_insert(blocks, 10, 10) == H5TRAV_BLOCKS_DUPLICATE);
    CHECK(h5trav_blocks_insert(blocks, 15, 10) == H5TRAV_BLOCKS_OVERLAP);
    CHECK(h5trav_blocks_insert(blocks, 0, 100) == H5TRAV_BLOCKS_OVERLAP);
    CHECK(h5trav_blocks_insert(blocks, 0, 0) == H5TRAV_BLOCKS_ZERO_LENGTH);
    CHECK(h5trav_blocks_insert(blocks, UINT64_MAX, 1) == H5TRAV_BLOCKS_OVERFLOW);
    CHECK(h5trav_blocks_remove(blocks, 15, 20) == H5TRAV_BLOCKS_NOT_TRACKED);
    CHECK(h5trav_blocks_remove(blocks, 10, 0) == H5TRAV_BLOCKS_ZERO_LENGTH);
    CHECK(h5trav_blocks_remove(blocks, 10, UINT64_MAX) == H5TRAV_BLOCKS_OVERFLOW);
    CHECK(h5trav_blocks_insert(NULL, 0, 1) == H5TRAV_BLOCKS_NULL &&
          h5trav_blocks_remove(NULL, 0, 1) == H5TRAV_BLOCKS_NULL);
    CHECK(h5trav_blocks_find(blocks, 10, NULL) == H5TRAV_BLOCKS_NULL &&
          h5trav_blocks_stats(blocks, NULL) == H5TRAV_BLOCKS_NULL);
}

void run_test(void)
{
    h5trav_block_t block;
    blocks = h5trav_blocks_create();
    check_blocks("", (h5trav_blocks_stats_t){0});
    CHECK_OK(h5trav_blocks_insert(blocks, 30, 10) | h5trav_blocks_insert(blocks, 10, 10));
    check_invalid_arguments();
    check_blocks("10+10 30+10 ", (h5trav_blocks_stats_t){20, 2, 10, 2, 10, 2});
    CHECK(h5trav_blocks_find(blocks, 39, &block) == H5TRAV_BLOCKS_OK && block.offset == 30 &&
          block.length == 10);
    CHECK(h5trav_blocks_find(blocks, 20, &block) == H5TRAV_BLOCKS_NOT_TRACKED);

    /* An inserted block merges with the preceding block, the following block, or both. */
    CHECK_OK(h5trav_blocks_insert(blocks, 40, 5) | h5trav_blocks_insert(blocks, 8, 2));
    check_blocks("8+12 30+15 ", (h5trav_blocks_stats_t){27, 2, 12, 1, 15, 1});
    CHECK_OK(h5trav_blocks_insert(blocks, 20, 10));
    check_blocks("8+37 ", (h5trav_blocks_stats_t){37, 1, 37, 1, 37, 1});

    /* Removes both ends of a block, its middle, and then an entire block. */
    CHECK_OK(h5trav_blocks_remove(blocks, 8, 2) | h5trav_blocks_remove(blocks, 40, 5) |
             h5trav_blocks_remove(blocks, 13, 7));
    check_blocks("10+3 20+20 ", (h5trav_blocks_stats_t){23, 2, 3, 1, 20, 1});
    CHECK_OK(h5trav_blocks_remove(blocks, 10, 3));
    check_blocks("20+20 ", (h5trav_blocks_stats_t){20, 1, 20, 1, 20, 1});
    h5trav_blocks_free(blocks);
    h5trav_blocks_free(NULL);
}
