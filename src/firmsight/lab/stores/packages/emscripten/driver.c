/* Runs the SQL on standard input, one statement or group to a line, in a fresh database file. */
#include <stdio.h>

#include "sqlite3.h"

int main(void)
{
    static char line[4096];
    sqlite3 *db;
    int failed = 0;
    remove("workload.db");
    sqlite3_open("workload.db", &db);
    while (fgets(line, sizeof line, stdin))
        if (sqlite3_exec(db, line, NULL, NULL, NULL)) {
            fprintf(stderr, "%s: %s", sqlite3_errmsg(db), line);
            failed = 1;
        }
    sqlite3_close(db);
    return failed;
}
