/* Prints the results of each traversal function on seeded random link graphs. run.sh compares the output of
 * both builds. */
#include "../check.h"

enum { MAX_OBJECTS = 400, USER_LINK_TYPE = 187 };

static unsigned long long random_state;

static unsigned random_below(unsigned limit)
{
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (unsigned)(random_state >> 33) % limit;
}

static const char *generate_name(unsigned serial_number)
{
    static const char *const prefixes[] = {"a",        "A",  "a.b", "a b", "%n%s", "\xff\xfe",
                                           "\xc3\xa9", "..", "-",   "\n",  "z"};
    static char name[32];
    snprintf(name, sizeof name, "%s%u", prefixes[random_below(sizeof prefixes / sizeof *prefixes)],
             serial_number * 7919 % 10007);
    return name;
}

static hid_t create_random_group(hid_t parent, const char *name)
{
    static const unsigned creation_order_flags[] = {0, H5P_CRT_ORDER_TRACKED,
                                                    H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED};
    hid_t gcpl = H5Pcreate(H5P_GROUP_CREATE);
    CHECK_OK(H5Pset_link_creation_order(gcpl, creation_order_flags[random_below(3)]) |
             H5Pset_attr_creation_order(gcpl, creation_order_flags[random_below(3)]));
    hid_t group = H5Gcreate2(parent, name, DEFAULT, gcpl, DEFAULT), dataspace = H5Screate(H5S_SCALAR);
    for (unsigned n = random_below(3); n > 0; n--)
        CHECK_OK(H5Aclose(H5Acreate2(group, generate_name(n), H5T_NATIVE_INT, dataspace, DEFAULT, DEFAULT)));
    CHECK_OK(H5Sclose(dataspace) | H5Pclose(gcpl));
    return group;
}

static hid_t fail_link_traversal(UNUSED const char *name, UNUSED hid_t group, UNUSED const void *data,
                                 UNUSED size_t size, UNUSED hid_t lapl, UNUSED hid_t dxpl)
{
    return H5I_INVALID_HID;
}

static void write_graph(unsigned link_count)
{
    hid_t fapl = random_below(2) ? create_latest_format_fapl() : H5Pcreate(H5P_FILE_ACCESS),
          file = create_file("graph.h5", fapl);
    hid_t objects[MAX_OBJECTS], datatype = H5T_NATIVE_INT;
    unsigned object_count = 0;
    const H5L_class_t user_link_class = {
        .version = H5L_LINK_CLASS_T_VERS, .id = (H5L_type_t)USER_LINK_TYPE, .trav_func = fail_link_traversal};

    CHECK_OK(H5Lregister(&user_link_class));
    objects[object_count++] = H5Gopen2(file, "/", DEFAULT);
    for (unsigned serial_number = 0; serial_number < link_count; serial_number++) {
        /* The first objects get most of the links, so that some groups are large. */
        hid_t parent =
            objects[random_below(random_below(3) ? (object_count < 2 ? object_count : 2) : object_count)];
        parent = H5Iget_type(parent) == H5I_GROUP ? parent : objects[0];
        char name[32];
        strcpy(name, generate_name(serial_number));
        switch (random_below(12)) {
        case 0 ... 2:
            objects[object_count++] = create_random_group(parent, name);
            break;
        case 3 ... 5:
            add_dataset(parent, name, random_below(2) ? datatype : H5T_NATIVE_INT);
            objects[object_count++] = H5Oopen(parent, name, DEFAULT);
            break;
        case 6:
            datatype = objects[object_count++] = H5Tcopy(H5T_NATIVE_SHORT);
            CHECK_OK(random_below(2) ? H5Tcommit2(parent, name, datatype, DEFAULT, DEFAULT, DEFAULT)
                                     : H5Tcommit_anon(file, datatype, DEFAULT, DEFAULT));
            break;
        case 7 ... 9:
            CHECK_OK(H5Olink(objects[random_below(object_count)], parent, name, DEFAULT, DEFAULT));
            break;
        case 10:
            CHECK_OK(random_below(2) ? H5Lcreate_soft(generate_name(0), parent, name, DEFAULT, DEFAULT)
                                     : H5Lcreate_external("no %s.h5", "/x", parent, name, DEFAULT, DEFAULT));
            break;
        default:
            CHECK_OK(H5Lcreate_ud(parent, name, user_link_class.id, NULL, 0, DEFAULT, DEFAULT));
        }
    }
    while (object_count > 0)
        CHECK_OK(H5Oclose(objects[--object_count]));
    CHECK_OK(H5Lunregister(user_link_class.id) | H5Fclose(file) | H5Pclose(fapl));
}

static void print_token(const H5O_token_t *token)
{
    for (size_t n = 0; n < sizeof *token; n++)
        printf("%02x", token->__data[n]);
    putchar('\n');
}

/* Each build writes its own file, so the timestamps are compared with libhdf5's instead of being printed. */
OBJECT_CALLBACK(print_object)
{
    H5O_info2_t expected;
    CHECK_OK(H5Oget_info_by_name3(*(hid_t *)udata, path, &expected, H5O_INFO_ALL, DEFAULT));
    CHECK(oinfo->fileno == expected.fileno && oinfo->atime == expected.atime &&
          oinfo->mtime == expected.mtime && oinfo->ctime == expected.ctime && oinfo->btime == expected.btime);
    printf("%s = %s %d %u %u ", path, FIRST_SEEN_PATH ? FIRST_SEEN_PATH : "new", oinfo->type, oinfo->rc,
           (unsigned)oinfo->num_attrs);
#if H5TRAV_ABI == 2
    if (seen)
        printf("seen %s %d ", seen->path, memcmp(&seen->token, &oinfo->token, sizeof seen->token));
#endif
    print_token(&oinfo->token);
    return 0;
}

LINK_CALLBACK(print_link)
{
    printf("%s link %d %d %d %d %zu\n", path, linfo->type, linfo->corder_valid, (int)linfo->corder,
           linfo->cset, linfo->u.val_size);
    return 0;
}

static void print_lists(hid_t file)
{
    trav_table_t *table;
    trav_info_t *info;
    trav_table_init(file, &table);
    trav_info_init("graph.h5", file, &info);
    CHECK_OK(h5trav_gettable(file, table) | h5trav_getinfo(file, info));
    for (const trav_obj_t *row = table->objs; row < table->objs + table->nobjs; row++) {
        printf("%s %d %zu ", row->name, row->type, row->sizelinks);
        for (size_t n = 0; n < row->nlinks; n++)
            printf("%s ", row->links[n].new_name);
        print_token(&row->obj_token);
    }
    for (const trav_path_t *row = info->paths; row < info->paths + info->nused; row++) {
        printf("%s %d %zd %d ", row->path, row->type, h5trav_getindex(info, row->path + 1),
               h5trav_getindext(row->path, table));
        print_token(&row->obj_token);
    }
    trav_table_free(table);
    trav_info_free(info);
}

/* Calls the functions in the same order as h5dump -n. */
static void print_dump_tables(hid_t file)
{
    find_objs_t object_tables;
    table_t *tables[3];
    CHECK_OK(init_objs(file, &object_tables, &tables[0], &tables[1], &tables[2]));
    h5trav_set_verbose((int)random_below(2));
    CHECK_OK(h5trav_print(file));
    for (int n = 0; n < 3; n++) {
        for (obj_t *row = tables[n]->objs; row < tables[n]->objs + tables[n]->nobjs; row++) {
            CHECK(search_obj(tables[n], &row->obj_token) == row);
            printf("%d %s %d ", n, row->objname, row->recorded);
            print_token(&row->obj_token);
        }
        free_table(tables[n]);
    }
    CHECK_OK(h5trav_print(file));
}

void run_test(void)
{
    for (int seed = 0; seed < atoi(getenv("GRAPH_COUNT")); seed++) {
        random_state = (unsigned)seed;
        write_graph(seed % 25 == 24 ? MAX_OBJECTS - 1 : random_below(60));
        hid_t file = H5Fopen("graph.h5", H5F_ACC_RDONLY, DEFAULT);
        char connector[32];
        CHECK_OK(H5VLget_connector_name(file, connector, sizeof connector));
        printf("connector %s\n", connector);
        for (H5_index_t index = H5_INDEX_NAME; index < H5_INDEX_N; index++)
            for (H5_iter_order_t order = H5_ITER_INC; order < H5_ITER_N; order++) {
                printf("seed %d, index %d, order %d\n", seed, index, order);
                h5trav_set_index(index, order);
                CHECK_OK(h5trav_visit(file, seed % 2 ? "/" : ".", true, true, print_object, print_link, &file,
                                      H5O_INFO_ALL));
                printf("%d\n",
                       h5trav_visit(file, "/", false, false, print_object, print_link, &file, H5O_INFO_ALL));
                print_lists(file);
                print_dump_tables(file);
            }
        CHECK_OK(H5Fclose(file));
    }
}
