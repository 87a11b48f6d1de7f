/* Assertions and helpers that the C tests share. Each test runs in an empty directory. */
#ifndef CHECK_H
#define CHECK_H

#include <h5trav.h>
#include <h5trav_tools.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail_test(__FILE__, __LINE__, #condition))
#define STRINGS_EQUAL(a, b) (strcmp(a, b) == 0)
#define CHECK_OK(call) CHECK((call) >= 0)
#define IS_TOKEN_UNDEFINED(token) (memcmp(&(token), &H5O_TOKEN_UNDEF_g, sizeof(H5O_token_t)) == 0)
#define UNUSED __attribute__((unused))
#define DEFAULT H5P_DEFAULT

/* These declare an object callback for either ABI. FIRST_SEEN_PATH is the path at which the object was first
 * visited, or NULL on the first visit. */
#if H5TRAV_ABI == 2
#define SEEN_PARAMETERS UNUSED bool already_visited, UNUSED const trav_seen_t *seen
#define FIRST_SEEN_PATH (already_visited && seen ? seen->path : NULL)
#define NOT_SEEN_ARGUMENTS false, NULL
#else
#define SEEN_PARAMETERS UNUSED const char *first_seen
#define FIRST_SEEN_PATH first_seen
#define NOT_SEEN_ARGUMENTS NULL
#endif
#define OBJECT_CALLBACK(name)                                                                                \
    static herr_t name(UNUSED const char *path, UNUSED const H5O_info2_t *oinfo, SEEN_PARAMETERS,            \
                       UNUSED void *udata)
#define LINK_CALLBACK(name)                                                                                  \
    static herr_t name(UNUSED const char *path, UNUSED const H5L_info2_t *linfo, UNUSED void *udata)

void h5tools_init(void);
void h5tools_str_close(h5tools_str_t *str);

__attribute__((noreturn)) void fail_test(const char *file, int line, const char *condition);

/* Each test program defines this. main() in check.c calls it, and then checks for leaked identifiers. */
void run_test(void);

/* Checks that every property list created since the last reset_property_list_baseline() is closed. main()
 * sets the first baseline. */
void check_property_lists_closed(void);
void reset_property_list_baseline(void);

hid_t create_file(const char *name, hid_t fapl);
hid_t create_group(hid_t parent, const char *name);
hid_t create_latest_format_fapl(void);
void add_group(hid_t parent, const char *name);
void add_dataset(hid_t parent, const char *name, hid_t datatype);
void add_hard_link(hid_t parent, const char *name, const char *target);
/* Adds `count` datasets named d0000000, d0000001 and so on. */
void add_datasets(hid_t parent, int count);

/* Creates a file with /a, /a/d, /a/up (a hard link to the root), /b (a hard link to /a/d), /ext, /soft and
 * /type. `sample_trace` is its expected trace. */
hid_t create_sample_file(const char *name, hid_t fapl);
extern const char sample_trace[];

/* The callbacks of a traversal as text: "path;" for an object, "path=first path;" for an object that was
 * already visited, and "path@;" for a link. */
typedef struct {
    char text[4096];
} trace_t;
herr_t trace_object(const char *path, const H5O_info2_t *oinfo, SEEN_PARAMETERS, void *trace);
herr_t trace_link(const char *path, const H5L_info2_t *linfo, void *trace);
/* Returns the trace of a recursive traversal from `start`, which must succeed. The string is valid until the
 * next call. */
const char *trace_traversal(hid_t location, const char *start);
/* Returns the number of object callbacks in a recursive traversal, which must succeed. */
size_t count_objects(hid_t file);

void free_symlink_list(symlink_trav_t *list);
/* Runs `body` in a child process. Returns its exit status, or the negated number of the terminating
 * signal. */
int run_in_child_process(void (*body)(void));

#endif
