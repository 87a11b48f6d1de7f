/* Tests h5trav_visit and h5trav_set_index. */
#include "../check.h"

static hid_t file;

/* Returns the trace of h5trav_visit, which must return `expected_status`. */
static const char *trace_visit(const char *start, bool visit_start, bool recurse, int expected_status)
{
    static trace_t trace;
    trace.text[0] = '\0';
    CHECK(h5trav_visit(file, start, visit_start, recurse, trace_object, trace_link, &trace, H5O_INFO_BASIC) ==
          expected_status);
    return trace.text;
}

/* Returns udata[0], and counts its calls in udata[1]. */
OBJECT_CALLBACK(count_and_return_status)
{
    ((int *)udata)[1]++;
    return ((int *)udata)[0];
}

LINK_CALLBACK(fail_on_link)
{
    return -1;
}

LINK_CALLBACK(traverse_again)
{
    CHECK(STRINGS_EQUAL(trace_traversal(file, "/"), sample_trace));
    return trace_link(path, linfo, udata);
}

static void check_start_paths(void)
{
    CHECK(STRINGS_EQUAL(trace_traversal(file, "/"), sample_trace));
    CHECK(STRINGS_EQUAL(trace_visit("/", false, false, 0), "/a;/b;/ext@;/soft@;/type;"));
    CHECK(STRINGS_EQUAL(trace_visit("/a/", true, false, 0), "/a/;/a/d;/a/up;"));
    CHECK(STRINGS_EQUAL(trace_visit("a", true, false, 0), "a;d;up;"));
    CHECK(STRINGS_EQUAL(trace_visit("/soft", true, false, 0), "/soft;/soft/d;/soft/up;"));
    CHECK(STRINGS_EQUAL(trace_traversal(file, "/b"), "/b;"));
    CHECK(STRINGS_EQUAL(trace_visit("/missing", true, true, -1), ""));
    CHECK(h5trav_visit(H5I_INVALID_HID, "/", true, true, NULL, NULL, NULL, H5O_INFO_BASIC) == -1);
}

static void check_callback_results(void)
{
    int positive[] = {1, 0}, negative[] = {-1, 0};
    trace_t trace = {""};
    CHECK_OK(h5trav_visit(file, "/", true, true, NULL, NULL, NULL, H5O_INFO_BASIC));
    CHECK(h5trav_visit(file, "/", true, true, count_and_return_status, NULL, positive, H5O_INFO_BASIC) == 0 &&
          positive[1] == 6);
    /* The callback's return value for the start object is ignored. */
    CHECK(h5trav_visit(file, "/", true, true, count_and_return_status, NULL, negative, H5O_INFO_BASIC) ==
              -1 &&
          negative[1] == 2);
    CHECK(h5trav_visit(file, "/", true, true, NULL, fail_on_link, NULL, H5O_INFO_BASIC) == -1);
    CHECK_OK(h5trav_visit(file, "/", true, true, trace_object, traverse_again, &trace, H5O_INFO_BASIC));
    CHECK(STRINGS_EQUAL(trace.text, sample_trace));
}

static void check_iteration_orders(void)
{
    h5trav_set_index(H5_INDEX_NAME, H5_ITER_DEC);
    CHECK(STRINGS_EQUAL(trace_traversal(file, "/"), "/;/type;/soft@;/ext@;/b;/a;/a/up=/;/a/d=/b;"));
    /* This file does not track creation order. */
    h5trav_set_index(H5_INDEX_CRT_ORDER, H5_ITER_INC);
    CHECK(STRINGS_EQUAL(trace_traversal(file, "/"), sample_trace));
    CHECK(STRINGS_EQUAL(trace_visit("/", true, false, -1), "/;"));
    h5trav_set_index(H5_INDEX_N, H5_ITER_INC);
    CHECK(STRINGS_EQUAL(trace_visit("/", true, true, -1), "/;"));
    h5trav_set_index(H5_INDEX_NAME, H5_ITER_INC);
}

void run_test(void)
{
    file = create_sample_file("sample.h5", DEFAULT);
    check_start_paths();
    check_callback_results();
    check_iteration_orders();
    CHECK_OK(H5Fclose(file));
}
