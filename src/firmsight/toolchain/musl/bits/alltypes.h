/* Comes before musl's header of this name, which would make these two types int whatever the compiler says. */
#if defined __NEED_int32_t && !defined __DEFINED_int32_t
#define __DEFINED_int32_t
typedef __INT32_TYPE__ int32_t;
#endif

#if defined __NEED_uint32_t && !defined __DEFINED_uint32_t
#define __DEFINED_uint32_t
typedef __UINT32_TYPE__ uint32_t;
#endif

#include_next <bits/alltypes.h>
