/* If libhdf5 runs out of memory, the traversal reports that and stops. It does not treat it as corruption. */
#include "check.h"

#include <errno.h>

void *__libc_malloc(size_t size);
static size_t max_allocation_size = SIZE_MAX;

void *malloc(size_t size)
{
    return size > max_allocation_size ? (errno = ENOMEM, NULL) : __libc_malloc(size);
}

void run_test(void)
{
    static char name[400000];
    char line[200] = "";
    hid_t file = create_file("heap.h5", DEFAULT), group = create_group(file, "a");
    add_group(group, memset(name, 'n', sizeof name - 1));
    add_group(file, "b");
    CHECK_OK(H5Gclose(group) | H5Fclose(file));

    trace_t trace = {""};
    file = H5Fopen("heap.h5", H5F_ACC_RDONLY, DEFAULT);
    CHECK(freopen("messages", "w+", stderr));
    max_allocation_size = sizeof name / 2;
    CHECK(h5trav_visit(file, "/", true, true, trace_object, NULL, &trace, H5O_INFO_BASIC) == -1);
    max_allocation_size = SIZE_MAX;
    rewind(stderr);
    CHECK(fgets(line, sizeof line, stderr) && STRINGS_EQUAL(trace.text, "/;/a;"));
    CHECK(STRINGS_EQUAL(line, "h5trav-rs: cannot read \"/a\" in \"heap.h5\": out of memory\n"));
    CHECK_OK(H5Fclose(file));
}
