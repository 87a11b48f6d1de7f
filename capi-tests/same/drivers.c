/* Tests non-default file drivers, a user block, and a caller's metadata cache configuration. */
#include "../check.h"

enum { DATASET_COUNT = 500 };

static bool is_same_cache_config(const H5AC_cache_config_t *a, const H5AC_cache_config_t *b)
{
    return a->initial_size == b->initial_size && a->min_size == b->min_size && a->max_size == b->max_size &&
           a->epoch_length == b->epoch_length && a->incr_mode == b->incr_mode &&
           a->decr_mode == b->decr_mode && a->lower_hr_threshold == b->lower_hr_threshold &&
           a->flash_threshold == b->flash_threshold;
}

LINK_CALLBACK(traverse_again_and_fail)
{
    CHECK(count_objects(*(hid_t *)udata) == DATASET_COUNT + 6);
    return -1;
}

static void check_cache_config_is_restored(hid_t file)
{
    H5AC_cache_config_t caller_config = {.version = H5AC__CURR_CACHE_CONFIG_VERSION},
                        config_after = caller_config;
    CHECK_OK(H5Fget_mdc_config(file, &caller_config));
    caller_config.set_initial_size = true;
    caller_config.initial_size = caller_config.min_size = 3 << 20;
    caller_config.epoch_length = 70000;
    CHECK_OK(H5Fset_mdc_config(file, &caller_config));

    /* Some drivers keep their own property lists open. */
    reset_property_list_baseline();
    CHECK(count_objects(file) == DATASET_COUNT + 6);
    CHECK(h5trav_visit(file, "/", true, true, NULL, traverse_again_and_fail, &file, H5O_INFO_BASIC) == -1);
    CHECK_OK(H5Fget_mdc_config(file, &config_after));
    CHECK(is_same_cache_config(&caller_config, &config_after));
    check_property_lists_closed();
}

/* Traverses a file while it is open for writing, and again after reopening it read-only. */
static void check_driver(const char *name, hid_t fapl)
{
    hid_t file = create_sample_file(name, fapl);
    CHECK(STRINGS_EQUAL(trace_traversal(file, "/"), sample_trace));
    add_datasets(file, DATASET_COUNT);
    check_cache_config_is_restored(file);
    CHECK_OK(H5Fclose(file));
    check_cache_config_is_restored(file = H5Fopen(name, H5F_ACC_RDONLY, fapl));
    CHECK_OK(H5Fclose(file) | H5Pclose(fapl));
}

void run_test(void)
{
    hid_t fapl;
    check_driver("latest.h5", create_latest_format_fapl());
    CHECK_OK(H5Pset_fapl_core(fapl = H5Pcreate(H5P_FILE_ACCESS), 1 << 16, true));
    check_driver("core.h5", fapl);
    CHECK_OK(H5Pset_fapl_family(fapl = H5Pcreate(H5P_FILE_ACCESS), 1 << 15, DEFAULT));
    check_driver("family%d.h5", fapl);
    CHECK_OK(H5Pset_fapl_split(fapl = H5Pcreate(H5P_FILE_ACCESS), "-m.h5", DEFAULT, "-r.h5", DEFAULT));
    check_driver("split", fapl);

    /* 4-byte addresses give shorter object tokens. */
    hid_t fcpl = H5Pcreate(H5P_FILE_CREATE);
    CHECK_OK(H5Pset_userblock(fcpl, 1 << 16) | H5Pset_sizes(fcpl, 4, 4));
    hid_t file = H5Fcreate("userblock.h5", H5F_ACC_TRUNC, fcpl, DEFAULT);
    add_datasets(file, DATASET_COUNT);
    CHECK(count_objects(file) == DATASET_COUNT + 1);
    CHECK_OK(h5trav_print(file));
    CHECK_OK(H5Fclose(file) | H5Pclose(fcpl));
}
