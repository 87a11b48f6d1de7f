#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

const char sample_trace[] = "/;/a;/a/d;/a/up=/;/b=/a/d;/ext@;/soft@;/type;";

_Noreturn void fail_test(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    _exit(99);
}

hid_t create_file(const char *name, hid_t fapl)
{
    hid_t file = H5Fcreate(name, H5F_ACC_TRUNC, DEFAULT, fapl);
    CHECK_OK(file);
    return file;
}

hid_t create_group(hid_t parent, const char *name)
{
    hid_t group = H5Gcreate2(parent, name, DEFAULT, DEFAULT, DEFAULT);
    CHECK_OK(group);
    return group;
}

hid_t create_latest_format_fapl(void)
{
    hid_t fapl = H5Pcreate(H5P_FILE_ACCESS);
    CHECK_OK(H5Pset_libver_bounds(fapl, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST));
    return fapl;
}

void add_group(hid_t parent, const char *name)
{
    CHECK_OK(H5Gclose(create_group(parent, name)));
}

void add_dataset(hid_t parent, const char *name, hid_t datatype)
{
    hid_t dataspace = H5Screate_simple(1, (hsize_t[]){4}, NULL);
    CHECK_OK(H5Dclose(H5Dcreate2(parent, name, datatype, dataspace, DEFAULT, DEFAULT, DEFAULT)));
    CHECK_OK(H5Sclose(dataspace));
}

void add_hard_link(hid_t parent, const char *name, const char *target)
{
    CHECK_OK(H5Lcreate_hard(parent, target, parent, name, DEFAULT, DEFAULT));
}

void add_datasets(hid_t parent, int count)
{
    for (int n = 0; n < count; n++) {
        char name[16];
        snprintf(name, sizeof name, "d%07d", n);
        add_dataset(parent, name, H5T_NATIVE_INT);
    }
}

hid_t create_sample_file(const char *name, hid_t fapl)
{
    hid_t file = create_file(name, fapl), datatype = H5Tcopy(H5T_NATIVE_INT);
    CHECK_OK(H5Tcommit2(file, "type", datatype, DEFAULT, DEFAULT, DEFAULT));
    add_group(file, "a");
    add_dataset(file, "a/d", datatype);
    add_hard_link(file, "a/up", "/");
    add_hard_link(file, "b", "a/d");
    CHECK_OK(H5Lcreate_external("other.h5", "/x", file, "ext", DEFAULT, DEFAULT));
    CHECK_OK(H5Lcreate_soft("/a", file, "soft", DEFAULT, DEFAULT));
    CHECK_OK(H5Tclose(datatype));
    return file;
}

static herr_t append_trace_entry(trace_t *trace, const char *path, const char *marker, const char *first_path)
{
    size_t length = strlen(trace->text), remaining_bytes = sizeof trace->text - length;
    CHECK((size_t)snprintf(trace->text + length, remaining_bytes, "%s%s%s;", path, marker, first_path) <
          remaining_bytes);
    return 0;
}

herr_t trace_object(const char *path, UNUSED const H5O_info2_t *oinfo, SEEN_PARAMETERS, void *trace)
{
    const char *first_path = FIRST_SEEN_PATH;
    return first_path ? append_trace_entry(trace, path, "=", first_path)
                      : append_trace_entry(trace, path, "", "");
}

herr_t trace_link(const char *path, UNUSED const H5L_info2_t *linfo, void *trace)
{
    return append_trace_entry(trace, path, "@", "");
}

const char *trace_traversal(hid_t location, const char *start)
{
    static _Thread_local trace_t trace;
    trace.text[0] = '\0';
    CHECK_OK(h5trav_visit(location, start, true, true, trace_object, trace_link, &trace, H5O_INFO_BASIC));
    return trace.text;
}

OBJECT_CALLBACK(increment_object_count)
{
    ++*(size_t *)udata;
    return 0;
}

size_t count_objects(hid_t file)
{
    size_t object_count = 0;
    CHECK_OK(
        h5trav_visit(file, "/", true, true, increment_object_count, NULL, &object_count, H5O_INFO_BASIC));
    return object_count;
}

void free_symlink_list(symlink_trav_t *list)
{
    for (size_t n = 0; n < list->nused; n++) {
        free(list->objs[n].file);
        free(list->objs[n].path);
    }
    free(list->objs);
    *list = (symlink_trav_t){0};
}

int run_in_child_process(void (*body)(void))
{
    int status;
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        body();
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* libhdf5 has no count of open property lists, but it assigns their identifiers in increasing order. */
static hid_t baseline_property_list;

static hid_t get_next_property_list_id(void)
{
    hid_t property_list = H5Pcreate(H5P_FILE_ACCESS);
    CHECK_OK(H5Pclose(property_list));
    return property_list;
}

void reset_property_list_baseline(void)
{
    baseline_property_list = get_next_property_list_id();
}

void check_property_lists_closed(void)
{
    for (hid_t property_list = get_next_property_list_id(); property_list > baseline_property_list;
         property_list--)
        CHECK(H5Iis_valid(property_list) == 0);
}

int main(void)
{
    reset_property_list_baseline();
    CHECK_OK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    run_test();

    CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL) == 0);
    check_property_lists_closed();
    return 0;
}
