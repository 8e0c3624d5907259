/* The few parts of the Check framework that the unit tests use. A test runs as it is added. */
#include <stdio.h>
#include <stdlib.h>

typedef void (*TFun)(int);
typedef void (*SFun)(void);
typedef struct { SFun setup, teardown; } TCase;
typedef void Suite, SRunner;

#define START_TEST(name) static void name(int _i)
#define END_TEST
#define fail(...) (printf("%s:%d failed\n", __FILE__, __LINE__), exit(1))
#define fail_unless(condition, ...) ((condition) ? (void)0 : fail())
#define fail_if(condition, ...) fail_unless(!(condition))

#define suite_create(name) NULL
#define suite_add_tcase(suite, tcase) free(tcase)
#define tcase_create(name) calloc(1, sizeof(TCase))
#define tcase_add_checked_fixture(tcase, before, after) (*(tcase) = (TCase){before, after})
#define _tcase_add_test(tcase, test, ...) \
    do { \
        if ((tcase)->setup) (tcase)->setup(); \
        (test)(0); \
        if ((tcase)->teardown) (tcase)->teardown(); \
    } while (0)

#define srunner_create(suite) (suite)
#define srunner_add_suite(runner, suite) (suite)
#define srunner_set_xml(...)
#define srunner_run_all(...)
#define srunner_free(...)
#define srunner_ntests_failed(runner) 0
