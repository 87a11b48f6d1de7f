/* Traverses extreme files with a 1 MiB stack and 16 file descriptors. The environment variable LIMIT selects
 * the case. The traversal time and the peak memory of the process are printed, but not asserted. */
#include "check.h"

#include <pthread.h>
#include <sys/resource.h>
#include <time.h>

enum { DEPTH = 100000, MILLION = 1000000, EXTERNAL_FILE_COUNT = 10000, LONG_NAME_LENGTH = 65536 };

static void write_deep_hierarchy(hid_t file)
{
    hid_t group = H5Gopen2(file, "/", DEFAULT);
    for (int n = 0; n < DEPTH; n++) {
        /* An anonymous group has no path for libhdf5 to copy. */
        hid_t child = H5Gcreate_anon(file, DEFAULT, DEFAULT);
        CHECK_OK(H5Olink(child, group, "g", DEFAULT, DEFAULT) |
                 H5Olink(group, child, "up", DEFAULT, DEFAULT) | H5Gclose(group));
        H5O_info2_t info;
        CHECK_OK(H5Oget_info3(child, &info, H5O_INFO_BASIC) | H5Gclose(child));
        group = H5Oopen_by_token(file, info.token);
    }
    CHECK_OK(H5Gclose(group));
}

static void write_many_hard_links(hid_t file)
{
    add_dataset(file, "d", H5T_NATIVE_INT);
    for (int n = 1; n < MILLION; n++) {
        char name[16];
        snprintf(name, sizeof name, "n%07d", n);
        add_hard_link(file, name, "d");
    }
}

static void write_many_datasets(hid_t file)
{
    add_datasets(file, MILLION);
}

static void write_many_external_links(hid_t file)
{
    for (int n = 0; n < EXTERNAL_FILE_COUNT; n++) {
        char name[16];
        snprintf(name, sizeof name, "part%05d.h5", n);
        hid_t target_file = create_file(name, DEFAULT);
        add_dataset(target_file, "d", H5T_NATIVE_INT);
        CHECK_OK(H5Fclose(target_file) | H5Lcreate_external(name, "/", file, name, DEFAULT, DEFAULT));
    }
}

static char long_name[LONG_NAME_LENGTH + 1];

static void write_long_names(hid_t file)
{
    hid_t group = create_group(file, long_name);
    add_dataset(group, long_name, H5T_NATIVE_INT);
    add_hard_link(group, "\xff", long_name);
    CHECK_OK(H5Gclose(group));
}

static void check_deep_hierarchy(hid_t file)
{
    CHECK(count_objects(file) == 2 * DEPTH + 1);
}

static void check_table(hid_t file, size_t expected_row_count, size_t expected_alias_count, const char *name,
                        int expected_index)
{
    trav_table_t *table;
    trav_table_init(file, &table);
    CHECK_OK(h5trav_gettable(file, table));
    CHECK(table->nobjs == expected_row_count && h5trav_getindext(name, table) == expected_index &&
          table->objs[expected_index].nlinks == expected_alias_count);
    trav_table_free(table);
}

static void check_many_hard_links(hid_t file)
{
    check_table(file, 2, MILLION - 1, "/n0999999", 1);
}

static void check_many_datasets(hid_t file)
{
    check_table(file, MILLION + 1, 0, "/d0999999", MILLION);
}

LINK_CALLBACK(follow_link)
{
    trav_info_t *info = udata;
    CHECK(!symlink_is_visited(&info->symlink_visited, linfo->type, path + 1, "/"));
    CHECK_OK(symlink_visit_add(&info->symlink_visited, linfo->type, path + 1, "/"));
    return h5trav_visit(info->fid, path, true, true, trav_info_visit_obj, follow_link, info, H5O_INFO_BASIC);
}

static void check_many_external_links(hid_t file)
{
    trav_info_t *info;
    trav_info_init("limit.h5", file, &info);
    CHECK_OK(h5trav_visit(file, "/", true, true, trav_info_visit_obj, follow_link, info, H5O_INFO_BASIC));
    CHECK(info->nused == 2 * EXTERNAL_FILE_COUNT + 1);
    trav_info_free(info);
}

static void check_long_names(hid_t file)
{
    static char alias[LONG_NAME_LENGTH + 4];
    snprintf(alias, sizeof alias, "/%s/\xff", long_name);
    check_table(file, 3, 1, alias, 2);
    long start_offset = ftell(stdout);
    CHECK_OK(h5trav_print(file));
    CHECK(ftell(stdout) - start_offset == 4 * 13 + 1 + 6 * (LONG_NAME_LENGTH + 1) + 2 + 4);
}

static const struct limit_case {
    const char *name;
    void (*write)(hid_t), (*check)(hid_t);
} limit_cases[] = {{"deep", write_deep_hierarchy, check_deep_hierarchy},
                   {"names", write_many_hard_links, check_many_hard_links},
                   {"wide", write_many_datasets, check_many_datasets},
                   {"external", write_many_external_links, check_many_external_links},
                   {"odd", write_long_names, check_long_names}},
  *selected_case = limit_cases;

static void write_file(void)
{
    hid_t file = create_file("limit.h5", DEFAULT);
    selected_case->write(file);
    CHECK_OK(H5Fclose(file));
}

static void *check_file(UNUSED void *data)
{
    hid_t file = H5Fopen("limit.h5", H5F_ACC_RDONLY, DEFAULT);
    selected_case->check(file);
    CHECK_OK(H5Fclose(file));
    return NULL;
}

void run_test(void)
{
    const char *case_name = getenv("LIMIT");
    while (!case_name || !STRINGS_EQUAL(selected_case->name, case_name))
        CHECK(++selected_case < limit_cases + sizeof limit_cases / sizeof *limit_cases);
    for (int n = 0; n < LONG_NAME_LENGTH; n++)
        long_name[n] = "%n\xfe"[n % 3];
    CHECK(run_in_child_process(write_file) == 0);

    pthread_attr_t thread_attributes;
    pthread_t thread;
    struct rusage usage;
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}));
    CHECK(pthread_attr_init(&thread_attributes) == 0 &&
          pthread_attr_setstacksize(&thread_attributes, 1 << 20) == 0);
    clock_t start_time = clock();
    CHECK(pthread_create(&thread, &thread_attributes, check_file, NULL) == 0 &&
          pthread_join(thread, NULL) == 0);
    CHECK_OK(getrusage(RUSAGE_SELF, &usage));
    printf("measured: %.2f s, %ld MB\n", (double)(clock() - start_time) / CLOCKS_PER_SEC,
           usage.ru_maxrss * 1024 / 1000000);
}
