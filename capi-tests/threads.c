/* Traverses one file on two threads concurrently. This needs a thread-safe libhdf5. */
#include "check.h"

#include <pthread.h>

enum { DATASET_COUNT = 600 };
static hid_t file;

static void *traverse_repeatedly(UNUSED void *data)
{
    for (int n = 0; n < 40; n++) {
        trav_table_t *table;
        CHECK(count_objects(file) == DATASET_COUNT + 6);
        trav_table_init(file, &table);
        CHECK_OK(h5trav_gettable(file, table));
        CHECK(table->nobjs == DATASET_COUNT + 6 && h5trav_getindext("/b", table) == 2);
        trav_table_free(table);
    }
    return NULL;
}

void run_test(void)
{
    bool is_thread_safe;
    pthread_t thread;
    H5AC_cache_config_t config_before = {.version = H5AC__CURR_CACHE_CONFIG_VERSION},
                        config_after = config_before;
    CHECK(H5is_library_threadsafe(&is_thread_safe) >= 0 && is_thread_safe);
    add_datasets(file = create_sample_file("sample.h5", DEFAULT), DATASET_COUNT);
    CHECK_OK(H5Fget_mdc_config(file, &config_before));

    CHECK(pthread_create(&thread, NULL, traverse_repeatedly, NULL) == 0);
    traverse_repeatedly(NULL);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK_OK(H5Fget_mdc_config(file, &config_after));
    CHECK(config_after.min_size == config_before.min_size &&
          config_after.epoch_length == config_before.epoch_length);
    CHECK_OK(H5Fclose(file));
}
