/* Makes each of the library's allocations fail in turn. Link with libh5trav.a and --wrap. */
#include "check.h"

#include <unistd.h>

void *__real_malloc(size_t size);
void *__real_realloc(void *pointer, size_t size);

enum { FAILURE_NOT_REACHED = 77, VALGRIND_ERROR = 98 };
static long allocations_until_failure;
static hid_t file;
static int (*scenario)(void);

void *__wrap_malloc(size_t size)
{
    return --allocations_until_failure == 0 ? NULL : __real_malloc(size);
}

void *__wrap_realloc(void *pointer, size_t size)
{
    return --allocations_until_failure == 0 ? NULL : __real_realloc(pointer, size);
}

/* Each scenario returns -1, exits, or checks that its result is complete. */
static int get_table(void)
{
    trav_table_t *table;
    trav_table_init(file, &table);
    int status = h5trav_gettable(file, table);
    CHECK(status == -1 ||
          (table->nobjs == 6 && table->objs[0].nlinks == 1 && h5trav_getindext("/b", table) == 2));
    size_t row_count = table->nobjs;
    trav_table_addflags((unsigned[]){1, 1}, (char[]){"/added"}, H5TRAV_TYPE_GROUP, table);
    CHECK(table->nobjs == row_count + 1);
    trav_table_free(table);
    return status;
}

static int get_info(void)
{
    trav_info_t *info;
    trav_info_init("sample.h5", file, &info);
    int status = h5trav_getinfo(file, info);
    CHECK(status == -1 || (info->nused == 8 && h5trav_getindex(info, "/type") == 7));
    trav_info_free(info);
    return status;
}

/* Like h5diff's link callback, this one ignores the return values. */
LINK_CALLBACK(record_link_ignoring_errors)
{
    trav_info_visit_lnk(path, linfo, udata);
    symlink_visit_add(&((trav_info_t *)udata)->symlink_visited, linfo->type, "other.h5",
                      linfo->type == H5L_TYPE_SOFT ? "/a" : "/x");
    return 0;
}

static int visit_ignoring_errors(void)
{
    trav_info_t *info;
    trav_info_init("sample.h5", file, &info);
    int status = h5trav_visit(file, "/", true, true, trav_info_visit_obj, record_link_ignoring_errors, info,
                              H5O_INFO_BASIC);
    CHECK(status == -1 || (info->nused == 8 && info->symlink_visited.nused == 2));
    trav_info_free(info);
    return status;
}

static int get_dump_tables(void)
{
    find_objs_t object_tables;
    table_t *groups, *datasets, *datatypes;
    int status = init_objs(file, &object_tables, &groups, &datasets, &datatypes);
    CHECK(status == -1 ? !groups
                       : groups->nobjs == 2 && datasets->nobjs == 1 &&
                             STRINGS_EQUAL(datatypes->objs[0].objname, "/type"));
    free_table(groups);
    free_table(datasets);
    free_table(datatypes);
    return status;
}

static long failing_allocation;

static void run_scenario(void)
{
    CHECK(freopen("messages", "w", stderr));
    allocations_until_failure = failing_allocation;
    int status = scenario();
    CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL) == 1);
    _exit(allocations_until_failure > 0 ? FAILURE_NOT_REACHED : status == -1);
}

static bool is_out_of_memory_reported(int status)
{
    char line[200] = "";
    FILE *messages = fopen("messages", "r");
    CHECK(messages);
    bool has_message =
        fgets(line, sizeof line, messages) && strstr(line, "h5trav-rs: ") && strstr(line, "out of memory");
    fclose(messages);
    /* After this message the process exits in the middle of a call, so valgrind may report a leak. */
    return has_message &&
           (status == 1 || (status == VALGRIND_ERROR && STRINGS_EQUAL(line, "h5trav-rs: out of memory\n")));
}

void run_test(void)
{
    int (*const scenarios[])(void) = {get_table, get_info, visit_ignoring_errors, get_dump_tables};
    CHECK_OK(H5Fclose(create_sample_file("sample.h5", DEFAULT)));
    file = H5Fopen("sample.h5", H5F_ACC_RDONLY, DEFAULT);
    for (size_t n = 0; n < sizeof scenarios / sizeof *scenarios; n++) {
        int status;
        scenario = scenarios[n];
        for (failing_allocation = 1; (status = run_in_child_process(run_scenario)) != FAILURE_NOT_REACHED;
             failing_allocation++)
            if (status != 0 && !is_out_of_memory_reported(status)) {
                fprintf(stderr, "scenario %zu, allocation %ld: status %d\n", n, failing_allocation, status);
                fail_test(__FILE__, __LINE__,
                          "a failed allocation must print \"out of memory\" and return an error");
            }
        printf("scenario %zu: %ld allocations\n", n, failing_allocation - 1);
        CHECK(failing_allocation > 10);
    }
    CHECK_OK(H5Fclose(file));
}
