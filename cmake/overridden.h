/* Force-included into the upstream files that stay in the build, with H5TRAV_RS_FUNCTIONS generated from
 * exports.txt. It makes those functions weak, so ours override them, even for calls within the same file. */
#define H5TRAV_RS_PRAGMA(text) _Pragma(#text)
#define H5TRAV_RS_REPLACE(name) H5TRAV_RS_PRAGMA(weak name)
/* Also gives upstream's definition an alias that ours calls. Clang drops an alias made with a pragma. */
#define H5TRAV_RS_WRAP(name)                                                                                 \
    H5TRAV_RS_PRAGMA(weak name)                                                                              \
    __asm__(".globl h5trav_rs_upstream_" #name "\n.set h5trav_rs_upstream_" #name ", " #name);

H5TRAV_RS_FUNCTIONS
