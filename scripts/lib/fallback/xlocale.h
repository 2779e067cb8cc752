/*
 * conda-forge's PostgreSQL 18 includes this header, which glibc no longer has.
 * The directory is searched last, so a system's own header wins.
 */
#include <locale.h>
