/* h5trav-blocks: times each operation of the block tracker, with 100,000 and with 1,000,000 blocks. */
#include <h5trav_blocks.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STRIDE = 8192, PRIME = 611953 };

typedef h5trav_blocks_status_t (*operation_t)(h5trav_blocks_t *, uint64_t, uint64_t);

static h5trav_blocks_status_t find_last_byte(h5trav_blocks_t *blocks, uint64_t offset, uint64_t length)
{
    h5trav_block_t block;
    return h5trav_blocks_find(blocks, offset + length - 1, &block);
}

/* Applies `operation` at `offset_in_block` of each block, in pseudorandom order, and prints the mean time.
 * A `fixed_length` of 0 selects the block's full length. */
static void time_operation(h5trav_blocks_t *blocks, uint64_t block_count, operation_t operation,
                           uint64_t offset_in_block, uint64_t fixed_length)
{
    clock_t start_time = clock();
    for (uint64_t step = 0; step < block_count; step++) {
        uint64_t index = step * PRIME % block_count;
        uint64_t length = fixed_length ? fixed_length : 64 + index % 4000;
        if (operation(blocks, index * STRIDE + offset_in_block, length) != H5TRAV_BLOCKS_OK)
            exit(1);
    }
    printf(" %.0f ns |", 1e9 * (double)(clock() - start_time) / CLOCKS_PER_SEC / (double)block_count);
}

int main(void)
{
    puts("| Blocks | Insert | Find | Split | Merge | Remove |\n| ---: | ---: | ---: | ---: | ---: | ---: |");
    for (uint64_t block_count = 100000; block_count <= 1000000; block_count *= 10) {
        h5trav_blocks_t *blocks = h5trav_blocks_create();
        printf("| %" PRIu64 " |", block_count);
        time_operation(blocks, block_count, h5trav_blocks_insert, 0, 0);
        time_operation(blocks, block_count, find_last_byte, 0, 0);
        time_operation(blocks, block_count, h5trav_blocks_remove, 16, 16);
        time_operation(blocks, block_count, h5trav_blocks_insert, 16, 16);
        time_operation(blocks, block_count, h5trav_blocks_remove, 0, 0);
        putchar('\n');
        h5trav_blocks_free(blocks);
    }
    return 0;
}
